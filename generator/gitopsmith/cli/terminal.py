"""What commands print: results to stdout and all else to stderr, in colour only on a terminal."""

from __future__ import annotations

import io
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from gitopsmith.problems.problem import Problem

if TYPE_CHECKING:
    from gitopsmith.problems.rule import Finding

_COLOURS = {"error": "red", "warning": "yellow"}
_LONGEST_INDENTED = 100_000
SECONDS_BETWEEN_LINES = 10.0


def use_utf8() -> None:
    """Make stdout UTF-8, as YAML and JSON are, also where a pipe would be cp1252."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def paint(text: str, **style: Any) -> str:
    """Styled text. `click.echo` strips the style again where there is no terminal."""
    return text if os.environ.get("NO_COLOR") else click.style(text, **style)


def say(text: str) -> None:
    click.echo(text, err=True)


def highlighted(problem: Problem) -> str:
    label = f"{problem.severity}:"
    return str(problem).replace(label, paint(label, fg=_COLOURS[problem.severity], bold=True), 1)


def print_findings(findings: Iterable[Finding]) -> None:
    """Print each finding as text, with its place in the manual."""
    from gitopsmith.problems import formats

    for finding in findings:
        click.echo(highlighted(formats.as_problem(finding)))
        click.echo(f"  {formats.manual_line(finding)}\n")


def report(problems: Iterable[Problem]) -> None:
    for problem in problems:
        say(highlighted(problem))
        say("")


def print_table(lines: list[str]) -> None:
    head, *rows = lines
    click.echo("\n".join([paint(head, bold=True), *rows]))


def table_width() -> int:
    from shutil import get_terminal_size

    return get_terminal_size((120, 0)).columns


def print_json(data: object) -> None:
    """Print data as JSON. What is too long to read is not indented: before 3.14 that is slow."""
    import json

    text = json.dumps(data, separators=(",", ":"), check_circular=False)
    print(json.dumps(data, indent=2) if len(text) < _LONGEST_INDENTED else text, flush=True)


@contextmanager
def progress(label: str, length: int) -> Iterator[Callable[[], None]]:
    """Gives the function that counts one step: on a bar or, in CI, on a line now and then."""
    if sys.stderr.isatty():
        with click.progressbar(length=length, label=label, file=sys.stderr) as bar:
            yield lambda: bar.update(1)
            bar.update(length - bar.pos)
        return
    done = 0
    said = time.monotonic()

    def advance() -> None:
        nonlocal done, said
        done += 1
        if time.monotonic() - said >= SECONDS_BETWEEN_LINES:
            say(f"{label}: {done:,} of {length:,}")
            said = time.monotonic()

    yield advance


@contextmanager
def stages() -> Iterator[Callable[[str], None]]:
    """Gives the function that says which stage has begun, for work that cannot be counted."""
    from threading import Event, Thread

    stage = "Starting"
    start = time.monotonic()
    is_done = Event()

    def begin(name: str) -> None:
        nonlocal stage
        stage = name

    def keep_saying() -> None:
        while not is_done.wait(SECONDS_BETWEEN_LINES / 2):
            say(f"{stage}, after {time.monotonic() - start:.0f} s")

    Thread(target=keep_saying, daemon=True).start()
    try:
        yield begin
    finally:
        is_done.set()
