"""`gitopsmith diff`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gitopsmith.cli.options import reads_spec
from gitopsmith.cli.terminal import paint, print_json, report, say
from gitopsmith.errors import Problems

if TYPE_CHECKING:
    from gitopsmith.views.diff import Diff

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
@click.option("--format", "form", type=click.Choice(["text", "markdown", "json"]), default="text")
@click.option("--manifests", is_flag=True, help="Compare the rendered Kubernetes objects.")
def diff(spec: Path | None, engine: str | None, revision: str, form: str, manifests: bool) -> None:
    """Show what changes on which cluster, against a git revision (default: HEAD)."""
    from gitopsmith import pipeline
    from gitopsmith.revision import at_revision
    from gitopsmith.source import WorkTree
    from gitopsmith.views import diff_text, history
    from gitopsmith.views.diff import compare

    path, problems = pipeline.find_spec(spec), Problems()
    with at_revision(path.parent, revision) as source:
        new = history.new_side(WorkTree(path.parent), path.name, problems, engine)
        old = history.old_side(source, path.name, revision, engine)
    found = compare(old, new)
    if manifests:
        found = _rendered(found, revision, problems)
    report(problems)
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


def _rendered(found: Diff, revision: str, problems: Problems) -> Diff:
    from gitopsmith.views.diff_objects import to_render, with_objects

    length, hidden = sum(map(len, to_render(found))), not sys.stderr.isatty()
    with click.progressbar(length=length, label="Rendering", file=sys.stderr, hidden=hidden) as bar:
        return with_objects(found, revision, problems, lambda: bar.update(1))
