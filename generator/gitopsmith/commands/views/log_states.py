"""The spec as each commit of a branch has it. Commits that agree on its files share one state."""

import posixpath
from collections.abc import Collection, Iterable
from pathlib import Path

from gitopsmith import pipeline
from gitopsmith.analysis.compare.sides import DiffSide, build_side, path_prefix
from gitopsmith.commands.views.log_commits import ChangedFile
from gitopsmith.output.lock import LOCK
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Service, Spec
from gitopsmith.system.revision import at_revision
from gitopsmith.system.source import Kind, Source


class SpecState:
    """A commit's spec, with just some services resolved, or with all for None.

    It has an `estate`, or a `failure`, or neither if the commit has no spec.
    """

    def __init__(
        self, spec: Path, commit: str, engine: str | None, services: Collection[str] | None
    ) -> None:
        self.commit = commit
        self.estate: Estate | None = None
        self.failure: Problem | None = None
        self._spec_path = spec
        self._services = services
        self._side: DiffSide | None = None
        with at_revision(spec.parent, commit) as files:
            self._source = _WatchedSource(files)
            try:
                if self._source.kind(spec.name):
                    self.estate = pipeline.resolve(
                        self._source, spec.name, _tolerant(), engine, self._choose
                    )
            except GitopsmithError as failure:
                self.failure = first_error(failure)
        self._paths_seen = frozenset(self._source.paths_seen)

    def _choose(self, spec: Spec) -> list[str] | None:
        if self._services is None:
            return None
        names = self._services
        return [key for key, definition in spec.definitions.items() if may_make(definition, names)]

    @property
    def generated_folders(self) -> list[str]:
        return self.estate.spec.generated_folders if self.estate else []

    def depends_on(self, files: Iterable[ChangedFile]) -> bool:
        """Whether the spec may resolve otherwise once some files have changed."""
        for file in files:
            if file.is_link or file.path in self._paths_seen:
                return True
            if file.comes_or_goes and (posixpath.dirname(file.path) or ".") in self._paths_seen:
                return True
        return False

    def built(self) -> DiffSide:
        """The estate with its generated folders. Raises if an engine refuses it."""
        assert self.estate
        if self._side is None:
            problems = _tolerant()
            with at_revision(self._spec_path.parent, self.commit) as self._source.beneath:
                side = build_side(self.estate, problems, path_prefix(self.estate.spec))
            problems.raise_errors()
            self._side = side
        return self._side

    def holds_generated_files(self) -> bool:
        with at_revision(self._spec_path.parent, self.commit) as files:
            return any(files.kind(f"{folder}/{LOCK}") for folder in self.generated_folders)


def may_make(definition: Service, names: Collection[str]) -> bool:
    """Whether a definition, or one of its instances, may have one of some names."""
    own_names = definition.name, definition.installed_as
    starts = tuple(f"{name}-" for name in own_names) if definition.makes_instances else ()
    return any(name in own_names or name.startswith(starts) for name in names)


def first_error(failure: GitopsmithError) -> Problem:
    errors = (problem for problem in failure.problems if problem.severity == "error")
    return next(errors, failure.problems[0])


def _tolerant() -> Problems:
    problems = Problems()
    problems.tolerate_secrets()  # they are hidden in what is printed
    return problems


class _WatchedSource(Source):
    """Another source, with a record of each path that was looked at, whether it exists or not."""

    def __init__(self, beneath: Source) -> None:
        self.beneath = beneath
        self.paths_seen: set[str] = set()

    @property
    def checkout(self) -> Path | None:
        return self.beneath.checkout

    @property
    def is_past(self) -> bool:
        return self.beneath.is_past

    def _real(self, path: str) -> str:
        self.paths_seen.add(path)
        real = self.beneath._real(path)
        self.paths_seen.add(real)
        return real

    def _kind(self, path: str) -> Kind | None:
        self._real(path)
        return self.beneath._kind(path)

    def _read(self, path: str, most: int) -> bytes:
        return self.beneath._read(path, most)  # `read` has asked for its kind

    def _list(self, folder: str) -> list[str]:
        self._real(folder)
        return self.beneath._list(folder)
