"""`gitopsmith generate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gitopsmith.cli.options import reads_spec
from gitopsmith.cli.terminal import paint, report, say
from gitopsmith.errors import Problems

if TYPE_CHECKING:
    from gitopsmith.output.change import Change

_COLOURS = {"add": "green", "update": "yellow", "remove": "red"}
_LISTED = 20


@click.command()
@reads_spec
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The GitOps repo's root. Default: the spec's folder.",
)
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if anything is out of date.")
@click.option("--force", is_flag=True, help="Overwrite generated files that were edited by hand.")
@click.option("--allow-removal", is_flag=True, help="Accept a change that uninstalls something.")
def generate(
    spec: Path | None,
    engine: str | None,
    output: Path | None,
    check: bool,
    force: bool,
    allow_removal: bool,
) -> None:
    """Write the GitOps repo that the spec describes."""
    from gitopsmith import pipeline
    from gitopsmith.source import WorkTree

    path, problems = pipeline.find_spec(spec), Problems()
    change = pipeline.generate(
        WorkTree(path.parent),
        path.name,
        output or path.parent,
        problems,
        engine=engine,
        check=check,
        force=force,
        allow_removal=allow_removal,
    )
    report(problems)
    if check and not change.is_empty:
        _list(change, most=None)
        report(change.refusals(force, allow_removal))
        say(f"{change.folder.name}/ is out of date: run gitopsmith generate")
        raise SystemExit(1)
    print_change(change)


def print_change(change: Change) -> None:
    """What a run has written, and the manual step if it needs one."""
    name = change.folder.name
    if change.is_empty:
        say(f"{name}/ is up to date")
        return
    if change.before.files:
        _list(change, _LISTED)
    for line in change.removals:
        say(f"{paint('uninstalls', fg='red', bold=True)} {line}")
    counts = len(change.added), len(change.updated), len(change.stale)
    say("{}/: {:,} added, {:,} updated, {:,} removed".format(name, *counts))
    changed = change.added + change.updated
    for path, step in change.tree.manual_steps.items():
        if any(each.startswith(path) for each in changed):
            say(f"After you push, run: {step}")


def _list(change: Change, most: int | None) -> None:
    listing = change.listing()
    lines = [f"{paint(f'{kind:6}', fg=_COLOURS[kind])} {path}" for kind, path in listing[:most]]
    rest = len(listing) - len(lines)
    click.echo("\n".join(lines + [f"       and {rest:,} more"] * bool(rest)))
