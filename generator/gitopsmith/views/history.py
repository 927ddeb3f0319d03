"""The two sides of a diff: the spec as it is, and as a commit holds it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from gitopsmith import engines, limits, pipeline
from gitopsmith.engines.tree import Tree
from gitopsmith.errors import GitopsmithError, Problem, Problems
from gitopsmith.output.lock import LOCK, Lock, pins_in
from gitopsmith.resolve.estate import Estate
from gitopsmith.source import Source, with_unix_newlines


class Side(NamedTuple):
    """An estate, what its engine makes of it, and the lock file beside it, if there is one."""

    estate: Estate
    tree: Tree
    lock: bytes | None

    @property
    def is_stale(self) -> bool:
        return bool(self.lock and with_unix_newlines(self.lock) != Lock.of(self.tree).text())


def sides(
    past: Source,
    present: Source,
    file_name: str,
    revision: str,
    problems: Problems,
    engine: str | None,
) -> tuple[Side | None, Side]:
    """The old side is None where the revision has no spec. Its warnings are history."""
    estate, old = pipeline.resolve(present, file_name, problems, engine), None
    if past.kind(file_name):
        with blamed_on(revision):
            old = _side(pipeline.resolve(past, file_name, Problems(), engine), Problems(), {})
    # With `generate -o`, the lock file lies elsewhere, and holds the pins of the old side.
    new = _side(estate, problems, old.tree.pins if old and old.lock is None else {})
    problems.raise_errors()
    return old, new


def _side(estate: Estate, problems: Problems, pins_without_lock: dict[str, str]) -> Side:
    """The names of bundles may depend on what the lock file remembers."""
    source, path = estate.spec.source, f"{estate.spec.project.path}/{LOCK}"
    lock = source.read(path, most=limits.OUTPUT_SIZE) if source.kind(path) else None
    pins = pins_without_lock if lock is None else pins_in(lock)
    return Side(estate, engines.build(estate, problems, pins), lock)


@contextmanager
def blamed_on(revision: str) -> Iterator[None]:
    """An error in an old file must not send anyone looking through today's."""
    try:
        yield
    except GitopsmithError as failure:
        errors = (each for each in failure.problems if each.severity == "error")
        marked = (replace(each, message=f"at {revision}: {each.message}") for each in errors)
        help = "name a commit without these errors"
        summary = Problem(f"cannot compare with {revision}", help=help)
        raise GitopsmithError(*marked, summary) from None
