"""Show that a long run is getting on: a bar on a terminal, and a line now and then in CI."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from gitopsmith.cli.terminal import say

SECONDS_BETWEEN_LINES = 10.0


@contextmanager
def progress(label: str, length: int) -> Iterator[Callable[[], None]]:
    """Gives the function that counts one step."""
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

    def report() -> None:
        while not is_done.wait(SECONDS_BETWEEN_LINES / 2):
            say(f"{stage}, after {time.monotonic() - start:.0f} s")

    Thread(target=report, daemon=True).start()
    try:
        yield begin
    finally:
        is_done.set()
