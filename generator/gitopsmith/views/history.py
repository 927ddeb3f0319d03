"""The two sides of a diff: the spec as it is, and as a commit holds it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from gitopsmith import engines, pipeline
from gitopsmith.engines.tree import Tree
from gitopsmith.errors import GitopsmithError, Problem, Problems
from gitopsmith.output.lock import lock_files
from gitopsmith.output.past import Snapshot
from gitopsmith.output.repo import Repo
from gitopsmith.resolve.estate import Estate
from gitopsmith.source import Source, WorkTree


class Side(NamedTuple):
    """An estate, what its engine makes of it, and what is stored beside it, if anything."""

    estate: Estate
    tree: Tree
    stored: Snapshot

    @property
    def is_stale(self) -> bool:
        return bool(self.stored.pieces) and self.stored.pieces != lock_files(self.tree)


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
    prefix = _prefix(present, estate.spec.project.path, problems)
    if past.kind(file_name):
        with blamed_on(revision):
            old_estate = pipeline.resolve(past, file_name, Problems(), engine)
            old = _side(old_estate, Problems(), prefix, {})
    new = _side(estate, problems, prefix, old.tree.pins if old else {})
    problems.raise_errors()
    return old, new


def _prefix(present: Source, path: str, problems: Problems) -> str:
    """There is none if `generate -o .` has written the folder. Format 1 never had one."""
    prefix = Repo(present.root, None, problems).prefix if isinstance(present, WorkTree) else ""
    if not prefix:
        return ""
    stored = Snapshot.within(present, path)
    is_bare = any(f" {path}/".encode() in text for text in stored.bootstrap.values())
    return "" if is_bare and 1 not in stored.lock.versions else prefix


def _side(estate: Estate, problems: Problems, prefix: str, old_pins: dict[str, str]) -> Side:
    """Names may depend on what the lock remembers. With `generate -o`, that lies elsewhere."""
    stored = Snapshot.within(estate.spec.source, estate.spec.project.path)
    pins = stored.pins if stored.pieces else old_pins
    return Side(estate, engines.build(estate, problems, pins, prefix), stored)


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
