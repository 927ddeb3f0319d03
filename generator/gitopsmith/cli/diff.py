"""`gitopsmith diff`."""

from pathlib import Path
from typing import Any

import click

from gitopsmith.cli.options import by_labels, reads_spec
from gitopsmith.cli.progress import progress
from gitopsmith.cli.terminal import paint, print_json, report, say
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import Problems

_ALARM = {"fg": "red", "bold": True}
_STYLES: dict[str, dict[str, Any]] = {
    "removed": _ALARM,
    "renamed": _ALARM,
    "uninstalls": _ALARM,
    "added": {"fg": "green", "bold": True},
    "changed": {"bold": True},
    "-": {"fg": "red"},
    "+": {"fg": "green"},
}


@click.command()
@reads_spec
@click.argument("revision", metavar="[REV]", default="HEAD")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "json"]),
    default="text",
    help="Default: text.",
)
@click.option("--manifests", is_flag=True, help="Compare the rendered Kubernetes objects.")
@by_labels
def diff(
    spec: Path | None,
    engine: str | None,
    revision: str,
    form: str,
    manifests: bool,
    selector: Selector | None,
) -> None:
    """Show what changes on which cluster, against a git revision (default: HEAD)."""
    from gitopsmith import pipeline
    from gitopsmith.analysis.compare import sides
    from gitopsmith.analysis.compare import text as diff_text
    from gitopsmith.analysis.compare.estates import compare, narrowed
    from gitopsmith.system.revision import at_revision
    from gitopsmith.system.source import WorkTree

    path, problems = pipeline.find_spec(spec), Problems()
    problems.tolerate_secrets()  # they are hidden in what is printed
    with at_revision(path.parent, revision) as past:
        old, new = sides.sides(past, WorkTree(path.parent), path.name, revision, problems, engine)
    found = compare(old, new)
    if selector:
        found = narrowed(found, selector)
    if manifests:
        from gitopsmith.commands.views.diff_objects import renders_needed, with_objects

        with progress("Rendering", renders_needed(found)) as advance:
            found = with_objects(found, revision, advance)
    report([*problems, *found.warnings])
    if old is None:
        say(f"note: {revision} has no {path.name} in this folder, so everything is new")
    if form == "json":
        print_json([each.as_data() for each in found.differences])
    elif form == "markdown":
        click.echo(diff_text.as_markdown(found, revision))
    else:
        lines = diff_text.as_text(found, revision)
        painted = (paint(line, **_STYLES[kind]) if kind else line for kind, line in lines)
        click.echo("\n".join(painted))
