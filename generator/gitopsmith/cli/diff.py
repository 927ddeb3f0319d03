"""`gitopsmith diff`, and `gitopsmith comment`, which posts its result."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import click

from gitopsmith.cli.options import by_service_labels, output_format, reads_spec
from gitopsmith.cli.terminal import paint, print_json, progress, report, say
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import GitopsmithError, Problems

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
@output_format("markdown", "json")
@click.option("--manifests", is_flag=True, help="Compare the rendered Kubernetes objects.")
@by_service_labels
def diff(
    spec: Path | None,
    engine: str | None,
    revision: str,
    form: str,
    manifests: bool,
    service_labels: Selector | None,
) -> None:
    """Show what changes on which cluster, against a git revision (default: HEAD)."""
    from gitopsmith import pipeline
    from gitopsmith.analysis.compare import text
    from gitopsmith.analysis.compare.estates import compare, narrowed, sides
    from gitopsmith.system.revision import at_revision
    from gitopsmith.system.source import WorkTree

    path = pipeline.find_spec(spec)
    problems = Problems()
    problems.tolerate_secrets()  # they are hidden in what is printed
    with at_revision(path.parent, revision) as past:
        old, new = sides(past, WorkTree(path.parent), path.name, revision, problems, engine)
    changes = compare(old, new)
    if service_labels:
        changes = narrowed(changes, service_labels)
    if manifests:
        from gitopsmith.commands.views.diff_objects import renders_needed, with_objects

        with progress("Rendering", renders_needed(changes)) as advance:
            changes = with_objects(changes, revision, advance)
    report([*problems, *changes.warnings])
    if old is None:
        say(f"note: {revision} has no {path.name} in this folder, so everything is new")
    if form == "json":
        print_json([difference.as_data() for difference in changes.differences])
    elif form == "markdown":
        click.echo(text.as_markdown(changes, revision))
    else:
        lines = text.as_text(changes, revision)
        painted = (paint(line, **_STYLES[kind]) if kind else line for kind, line in lines)
        click.echo("\n".join(painted))


@click.command()
@click.argument("file", type=click.File(encoding="utf-8-sig", errors="replace"))
def comment(file: TextIO) -> None:
    """In CI: keep FILE as our one comment on the pull or merge request.

    It also goes to the job's summary, or else its log. So the exit code is 0 without a comment too.
    """
    from gitopsmith.system.forge import keep_comment

    text = file.read()
    with click.open_file(os.environ.get("GITHUB_STEP_SUMMARY") or "-", "a", "utf-8") as summary:
        summary.write(text)
    try:
        say(keep_comment(text))
    except GitopsmithError as failure:
        (problem,) = failure.problems
        message = f"only the job has the report, and no comment does: {problem.message}"
        report([replace(problem, message=message, severity="warning")])
