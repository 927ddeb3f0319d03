"""What the commands that edit a spec share: their options, and what they print."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gitopsmith.cli.generate import print_change
from gitopsmith.cli.options import Command, complete_layer, reads_spec, writes_repo
from gitopsmith.cli.terminal import paint, report, say
from gitopsmith.problems.problem import printable, some

if TYPE_CHECKING:
    from gitopsmith.commands.edit.draft import Draft
    from gitopsmith.commands.edit.effects import Move
    from gitopsmith.output.change import Change

LAYER: dict[str, Any] = {"metavar": "GROUP_OR_CLUSTER", "shell_complete": complete_layer}

allows_partial = click.option(
    "--allow-partial", is_flag=True, help="Accept that a part of the change does not take effect."
)


def edits_spec(command: Command) -> Command:
    """Adds the arguments that `run` takes."""
    help = "Say what would change, and write nothing."
    return reads_spec(writes_repo(click.option("--dry-run", is_flag=True, help=help)(command)))


def run(
    edit: Callable[[Draft], None], spec: Path | None, output: Path | None, **options: Any
) -> None:
    from gitopsmith.commands.edit.draft import apply
    from gitopsmith.pipeline import find_spec

    path = find_spec(spec)
    draft, change = apply(edit, path, output, **options)
    report(draft.warnings)
    for move in draft.moves:
        click.echo(_describe(move))
    if draft.summary:
        click.echo("\n".join(map(printable, draft.summary.split("\n"))))
    for note in draft.notes:
        say(f"note: {note}")
    verb = "would write" if options["dry_run"] else "wrote"
    say("\n".join(f"{verb} {name}" for name in draft.files) or draft.if_unchanged)
    if options["dry_run"]:
        _print_dry_run(change)
    else:
        print_change(change, path, output, listed=False)


def _print_dry_run(change: Change) -> None:
    for line in change.verdict.removals:
        say(f"{paint('would uninstall', fg='red', bold=True)} {line}")
    counts = len(change.added), len(change.updated), len(change.stale)
    say("{}/ would have {:,} added, {:,} updated, {:,} removed".format(change.folder.name, *counts))
    say("This was a dry run: nothing was written.")


def _describe(move: Move) -> str:
    from gitopsmith.base.yaml.write import flow
    from gitopsmith.commands.edit.patch import ABSENT
    from gitopsmith.problems.secrecy.text import HIDDEN

    old, new = (
        "(not set)" if data is ABSENT else HIDDEN if data == HIDDEN else flow(data)
        for data in (move.old, move.new)
    )
    where = f"{paint(move.service, bold=True)} on {some(move.clusters)}"
    return f"{where}: {move.key}: {paint(old, fg='red')} -> {paint(new, fg='green')}"
