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


class DiffSide(NamedTuple):
    """An estate, what its engine makes of it, and what is stored beside it, if anything."""

    estate: Estate
    tree: Tree
    stored: Snapshot

    @property
    def is_stale(self) -> bool:
        """Whether the stored lock is not the tree's. Services that are left out do not count."""
        stored = self.stored.blocks
        made = blocks_of(self.tree)
        if not self.estate.left_out:
            return bool(self.stored.lock_files) and stored != made
        return any(
            stored.get(service.installed_as) != made.get(service.installed_as)
            for service in self.estate.spec.services.values()
            if service.name not in self.estate.left_out
        )


def sides(
    past: Source,
    present: Source,
    file_name: str,
    revision: str,
    problems: Problems,
    engine: str | None,
) -> tuple[DiffSide | None, DiffSide]:
    """The old and the new side of a diff. The old is None where the revision has no spec.

    It leaves out the services that are sure to be the same, and its warnings are history.
    """
    estate = pipeline.resolve(present, file_name, problems, engine)
    prefix = _path_prefix(present, estate.spec.project.path)

    def old_side(choose: pipeline.ServiceChoice | None = None) -> DiffSide:
        with blamed_on(revision):
            earlier = pipeline.resolve(past, file_name, Problems(), engine, choose)
            return _build_side(earlier, Problems(), prefix, {})

    has_past = past.kind(file_name)
    old = None
    if has_past and not present.kind(f"{estate.spec.project.path}/{LOCK}"):
        old = old_side()  # its naming_choices stand in for those of the lock
    new = _build_side(estate, problems, prefix, old.tree.naming_choices if old else {})
    problems.raise_errors()
    if has_past and not old:
        old = old_side(lambda spec: _changed_definitions(spec, new))
        if old.estate.left_out and old.is_stale:
            old = old_side()
    return old, new


def _changed_definitions(old: Spec, new: DiffSide) -> set[str] | None:
    """The definitions that differ in the spec, or in what was generated. None for all."""
    before = Snapshot.within(old.source, old.project.path).blocks
    after = blocks_of(new.tree)
    owners = {owner for owner in before | after if before.get(owner) != after.get(owner)}
    services = new.estate.spec.services.values()
    definitions = {service.installed_as: service.definition for service in services}
    edited = may_differ(old, new.estate)
    if edited is None or not owners <= definitions.keys():
        return None
    return edited | {definitions[owner] for owner in owners}


def _path_prefix(present: Source, path: str) -> str:
    """The way from the repo's top to the spec, or nothing if `generate -o .` wrote the folder."""
    prefix = Destination(present.root, None).prefix if isinstance(present, WorkTree) else ""
    if not prefix:
        return ""
    stored = Snapshot.within(present, path)
    is_bare = stored.reads_below(path) and not predates_prefixes(stored.lock_files)
    return "" if is_bare else prefix


def _build_side(
    estate: Estate, problems: Problems, prefix: str, old_choices: dict[str, str]
) -> DiffSide:
    """An estate's side. `old_choices` stand in for a lock that `generate -o` has put elsewhere."""
    stored = Snapshot.within(estate.spec.source, estate.spec.project.path)
    naming_choices = stored.naming_choices if stored.lock_files else old_choices
    return DiffSide(estate, engines.build(estate, problems, naming_choices, prefix), stored)


@contextmanager
def blamed_on(revision: str) -> Iterator[None]:
    """Mark a block's errors with a revision, so that nobody looks for them in today's files."""
    try:
        yield
    except GitopsmithError as failure:
        errors = (problem for problem in failure.problems if problem.severity == "error")
        marked = (replace(error, message=f"at {revision}: {error.message}") for error in errors)
        help = "name a commit without these errors"
        summary = Problem(f"cannot compare with {revision}", help=help)
        raise GitopsmithError(*marked, summary) from None
