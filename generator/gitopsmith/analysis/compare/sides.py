"""The two sides of a diff: the spec as it is, and as a commit holds it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from gitopsmith import engines, pipeline
from gitopsmith.engines.tree import Tree
from gitopsmith.output.lock import LOCK, blocks_of
from gitopsmith.output.migrate import predates_prefixes
from gitopsmith.output.past import Snapshot
from gitopsmith.output.repo import Destination
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.narrowing import may_differ
from gitopsmith.spec.model import Spec
from gitopsmith.system.source import Source, WorkTree


class Side(NamedTuple):
    """An estate, what its engine makes of it, and what is stored beside it, if anything."""

    estate: Estate
    tree: Tree
    stored: Snapshot

    @property
    def is_stale(self) -> bool:
        """Whether the stored lock is not the tree's. Services that are left out do not count."""
        stored, made, estate = self.stored.blocks, blocks_of(self.tree), self.estate
        if not estate.left_out:
            return bool(self.stored.lock_files) and stored != made
        services = (x for x in estate.spec.services.values() if x.name not in estate.left_out)
        return any(stored.get(x.installed_as) != made.get(x.installed_as) for x in services)


def sides(
    past: Source,
    present: Source,
    file_name: str,
    revision: str,
    problems: Problems,
    engine: str | None,
) -> tuple[Side | None, Side]:
    """The old side is None where the revision has no spec. Its warnings are history.

    It leaves out the services that are sure to be the same.
    """
    estate = pipeline.resolve(present, file_name, problems, engine)
    prefix = _prefix(present, estate.spec.project.path)

    def old_side(choose: pipeline.ServiceChoice | None = None) -> Side:
        with blamed_on(revision):
            earlier = pipeline.resolve(past, file_name, Problems(), engine, choose)
            return _side(earlier, Problems(), prefix, {})

    has_past, old = past.kind(file_name), None
    if has_past and not present.kind(f"{estate.spec.project.path}/{LOCK}"):
        old = old_side()  # its naming_choices stand in for those of the lock
    new = _side(estate, problems, prefix, old.tree.naming_choices if old else {})
    problems.raise_errors()
    if has_past and not old:
        old = old_side(lambda spec: _changed(spec, new))
        if old.estate.left_out and old.is_stale:
            old = old_side()
    return old, new


def _changed(old: Spec, new: Side) -> set[str] | None:
    """The definitions that differ in the spec, or in what was generated. None for all."""
    before, after = Snapshot.within(old.source, old.project.path).blocks, blocks_of(new.tree)
    owners = {owner for owner in before | after if before.get(owner) != after.get(owner)}
    definitions = {x.installed_as: x.definition for x in new.estate.spec.services.values()}
    typed = may_differ(old, new.estate)
    if typed is None or not owners <= definitions.keys():
        return None
    return typed | {definitions[owner] for owner in owners}


def _prefix(present: Source, path: str) -> str:
    """The way from the repo's top to the spec. None is used if `generate -o .` wrote the folder."""
    prefix = Destination(present.root, None).prefix if isinstance(present, WorkTree) else ""
    if not prefix:
        return ""
    stored = Snapshot.within(present, path)
    is_bare = stored.reads_below(path) and not predates_prefixes(stored.lock_files)
    return "" if is_bare else prefix


def _side(estate: Estate, problems: Problems, prefix: str, old_choices: dict[str, str]) -> Side:
    """Names may depend on what the lock remembers. With `generate -o`, that lies elsewhere."""
    stored = Snapshot.within(estate.spec.source, estate.spec.project.path)
    naming_choices = stored.naming_choices if stored.lock_files else old_choices
    return Side(estate, engines.build(estate, problems, naming_choices, prefix), stored)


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
