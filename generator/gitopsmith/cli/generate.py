"""`gitopsmith generate`."""

from __future__ import annotations

import gc
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gitopsmith.cli.options import by_installation, reads_spec, writes_repo
from gitopsmith.cli.terminal import paint, report, say
from gitopsmith.problems.problem import GitopsmithError, Problems

if TYPE_CHECKING:
    from gitopsmith.output.change import Change
    from gitopsmith.output.folder_change import FolderChange
    from gitopsmith.spec.model import Project
    from gitopsmith.system.source import WorkTree

_COLOURS = {"add": "green", "update": "yellow", "remove": "red"}
_MOST_LISTED = 20


@click.command()
@reads_spec
@writes_repo
@by_installation
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if anything is out of date.")
@click.option("--watch", is_flag=True, help="Keep running, and regenerate on every change.")
def generate(spec: Path | None, output: Path | None, watch: bool, **options: object) -> None:
    """Write the GitOps repo that the spec describes."""
    from gitopsmith.pipeline import find_spec
    from gitopsmith.system.source import WorkTree

    if watch and options["check"]:
        raise click.UsageError("--watch writes and --check does not: choose one")
    path = find_spec(spec)
    if watch:
        _watch(path, output, options)
    else:
        _run(WorkTree(path.parent), path, output, options)


def _run(source: WorkTree, spec: Path, output: Path | None, options: dict[str, Any]) -> None:
    from gitopsmith import pipeline

    problems = Problems()
    change = pipeline.generate(source, spec.name, output, problems, **options)
    report(problems)
    refusals = change.refusals(options["force"], options["allow_removal"])
    if options["check"] and (refusals or not change.is_empty):
        _list_files(change, most=None)
        report(refusals)
        for folder in change.folders:
            if folder.verdict.refusals or not folder.is_empty:
                say(f"{_folder_name(folder, output)}/ is out of date: run gitopsmith generate")
        raise SystemExit(1)
    print_change(change, spec, output)


def _watch(spec: Path, output: Path | None, options: dict[str, object]) -> None:
    from gitopsmith.system.watch import runs

    with suppress(KeyboardInterrupt):
        for source in runs(spec.parent):
            try:
                _run(source, spec, output, options)
            except GitopsmithError as failure:
                report(failure.problems)
            gc.collect()  # the collector's thresholds are set for a single run
            say(paint(f"{time.strftime('%X')} watching for changes; Ctrl-C stops", dim=True))


def print_change(change: Change, spec: Path, output: Path | None, listed: bool = True) -> None:
    """Print what a run has written, and then the manual steps that it needs."""
    from gitopsmith.pipeline import REPORT_NAME

    for folder in change.folders:
        _print_folder(folder, output, listed)
    verdict = change.verdict
    for step in verdict.steps_before_push:
        say(paint(f"BEFORE you push, or all is uninstalled, run: {step}", fg="red", bold=True))
    if verdict.steps_for_dropped:
        say("For what is no longer generated, these steps are left:")
        say("\n".join(f"  - {step}" for step in verdict.steps_for_dropped))
    lines = [line for folder in change.folders for line in _lines_after_push(folder)]
    if lines and spec.with_name(REPORT_NAME).is_file():
        say(f"Before you push, follow the steps in {spec.with_name(REPORT_NAME)}")
        return
    for line in lines:
        say(line)


def after_push(project: Project, step: str) -> str:
    """The line that asks for a manual step. Without a `context`, the command does not say where."""
    where = f" on {project.installation}" if project.installation and not project.context else ""
    return f"After you push, run{where}: {step}"


def _print_folder(change: FolderChange, output: Path | None, listed: bool) -> None:
    name = _folder_name(change, output)
    if change.is_empty and not change.verdict.removals:
        say(f"{name}/ is up to date")
        return
    if listed and change.past.local.lock_files:
        _list_files(change, _MOST_LISTED)
    for line in change.verdict.removals:
        say(f"{paint('uninstalls', fg='red', bold=True)} {line}")
    counts = len(change.added), len(change.updated), len(change.stale)
    say("{}/: {:,} added, {:,} updated, {:,} removed".format(name, *counts))


def _lines_after_push(change: FolderChange) -> list[str]:
    changed = change.added + change.updated
    return [
        after_push(change.tree.spec.project, step)
        for start, step in change.tree.manual_steps.items()
        if any(path.startswith(start) for path in changed)
    ]


def _folder_name(change: FolderChange, output: Path | None) -> str:
    return Path(output or "", change.folder.name).as_posix()


def _list_files(change: Change | FolderChange, most: int | None) -> None:
    listing = change.listing()
    lines = [f"{paint(f'{kind:6}', fg=_COLOURS[kind])} {path}" for kind, path in listing[:most]]
    if rest := len(listing) - len(lines):
        lines.append(f"       and {rest:,} more")
    click.echo("\n".join(lines))
