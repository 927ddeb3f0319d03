"""Count the work of a run, and end the run at the limit.

Inputs that are each within their limits can still multiply: a large map merged on every cluster,
a glob through symlinks, one mistake on thousands of deployments. So whatever repeats under a
spec's control is charged here. A step stands for about half a microsecond, or 16 bytes that are
kept. Steps are counted, not timed, so a spec passes or fails alike on every machine.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Protocol

from gitopsmith.base import limits
from gitopsmith.base.place import Place

# Shows a user how work gets on. Given a label and a number of tasks, it gives what counts one.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


class _Placed(Protocol):
    @property
    def place(self) -> Place: ...


class _Meter:
    __slots__ = ("at", "left", "limit")

    def __init__(self) -> None:
        self.left = self.limit = limits.WORK
        self.at: Place | _Placed | None = None


class Overrun(Exception):
    """A message, a place and help. No GitopsmithError, since the stages note those and carry on."""


_current: ContextVar[_Meter | None] = ContextVar("meter", default=None)


@contextmanager
def running() -> Iterator[None]:
    """Meter a block, as part of the block around it if there is one."""
    token = _current.set(_current.get() or _Meter())
    try:
        yield
    finally:
        _current.reset(token)


def set_limit(steps: int) -> None:
    """Change the metered block's limit, once its estate's size is known. Spent stays spent."""
    if meter := _current.get():
        meter.left += steps - meter.limit
        meter.limit = steps


def charge(steps: int, at: Place | _Placed | None = None) -> None:
    """Count some steps of work. `at` is what asks for them, and where an overrun is reported."""
    if meter := _current.get():
        meter.left -= steps
        if at is not None:
            meter.at = at
        if meter.left < 0:
            help = "look for something large that repeats, or use `selector` entries"
            limit = f"{meter.limit:,} steps of work, plus {limits.WORK_PER_DEPLOYMENT} a deployment"
            stop(f"this spec is over the limit of {limit}", help)


def stop(message: str, help: str) -> None:
    """End the metered block, if there is one, with an error."""
    if meter := _current.get():
        raise Overrun(message, getattr(meter.at, "place", meter.at), help)
