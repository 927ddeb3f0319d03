"""What earlier runs have left: in the generated folder, and in git's commits."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gitopsmith import git, limits
from gitopsmith.errors import GitopsmithError
from gitopsmith.output.allowed import Allowed
from gitopsmith.output.folder import Folder
from gitopsmith.output.lock import LOCK, PIECES, Lock, pins_in
from gitopsmith.output.repo import Repo
from gitopsmith.source import Source, WorkTree, with_unix_newlines
from gitopsmith.spec.model import Project

# Lists the files that a run is about to write, so that the next run knows them after a kill.
JOURNAL = ".gitopsmith.pending"
_BOOTSTRAP = "bootstrap"


@dataclass
class Snapshot:
    """The lock and the bootstrap files of a generated folder, by their paths in it."""

    folder: str
    pieces: dict[str, bytes]
    bootstrap: dict[str, bytes]

    @classmethod
    def of(cls, folder: Folder | _Within) -> Snapshot:
        def read(paths: list[str]) -> dict[str, bytes]:
            found = ((path, folder.read(path)) for path in paths)
            return {path: with_unix_newlines(text) for path, text in found if text is not None}

        pieces = [f"{PIECES}/{name}" for name in folder.names(PIECES) if name.endswith(".lock")]
        bootstrap = [f"{_BOOTSTRAP}/{name}" for name in folder.names(_BOOTSTRAP)]
        return cls(folder.name, read([LOCK, *pieces]), read(bootstrap))

    @classmethod
    def within(cls, source: Source, folder: str) -> Snapshot:
        return cls.of(_Within(source, folder))

    @cached_property
    def lock(self) -> Lock:
        return Lock.parse(self.pieces, self.folder)

    @property
    def identities(self) -> set[tuple[str, ...]]:
        return {each.identity for each in self.lock.installed}

    @property
    def pins(self) -> dict[str, str]:
        return pins_in(self.pieces.get(LOCK, b""))


@dataclass
class _Within:
    """A folder of a Source, read as a Folder is."""

    source: Source
    name: str

    def names(self, folder: str) -> list[str]:
        path = f"{self.name}/{folder}"
        return self.source.names(path) if self.source.kind(path) == "folder" else []

    def read(self, path: str) -> bytes | None:
        path = f"{self.name}/{path}"
        is_file = self.source.kind(path) == "file"
        return self.source.read(path, most=limits.OUTPUT_SIZE) if is_file else None


class Past:
    def __init__(self, repo: Repo, folder: Folder, project: Project) -> None:
        self.repo, self.folder, self._project = repo, folder, project
        self.local = Snapshot.of(folder)
        self.journal = folder.read(JOURNAL)
        self._commits: dict[str, list[Snapshot]] = {}

    @property
    def pins(self) -> dict[str, str]:
        if LOCK in self.local.pieces:
            return self.local.pins
        if self.journal:
            return pins_in(self.journal)
        return self.earlier[0].pins if self.earlier else {}

    @cached_property
    def earlier(self) -> list[Snapshot]:
        """The folder as last committed: during a merge, on both sides. It may have moved since."""
        if not self.repo.top:
            return [] if self.local.pieces else self._beside()
        found: list[Snapshot] = []
        with self.repo.asking_git():
            found += self._committed("HEAD")
            if self._is_under_way("MERGE_HEAD"):
                found += self._committed("MERGE_HEAD")
            if not found:
                for deletion in self._last_changes(LOCK, "-1", "HEAD"):
                    found += self._committed(f"{deletion}^")
        return found

    @cached_property
    def allowed(self) -> Allowed | None:
        return Allowed(self._git_folder, self._path) if self._git_folder else None

    def installs_as_committed(self) -> bool:
        """A quick test, for which git reads only the pieces of the lock that have changed."""
        if not self._git_folder:
            return True
        if self._is_under_way("MERGE_HEAD"):
            return False
        paths = [f":(literal){self._path}/{each}" for each in (LOCK, PIECES)]
        search = "--name-only", "--text", "--no-renames", "-G^(install|rank) "
        try:
            return not self._ask("diff-index", *search, "HEAD", "--", *paths)
        except GitopsmithError:
            return False  # there is no commit yet

    def removed_by_merge(self) -> set[tuple[str, ...]]:
        """What a side of the merge, rebase or cherry-pick under way has uninstalled."""
        steps = []
        with self.repo.asking_git():
            if self._is_under_way("MERGE_HEAD"):
                for base in self._ask("merge-base", "HEAD", "MERGE_HEAD").split():
                    steps += [(base, "HEAD"), (base, "MERGE_HEAD")]
            elif self._is_under_way("CHERRY_PICK_HEAD"):
                steps.append(("CHERRY_PICK_HEAD^", "CHERRY_PICK_HEAD"))
            elif self._is_under_way("REBASE_HEAD") and self._is_under_way("rebase-merge"):
                steps.append(("REBASE_HEAD^", "REBASE_HEAD"))
            sides = [(self._committed(old), self._committed(new)) for old, new in steps]
            return {
                identity
                for old, new in sides
                if old and new
                for identity in old[0].identities - new[0].identities
            }
        return set()

    @property
    def left_behind(self) -> str | None:
        """The folder that this one replaces, if it is still there."""
        old = self.earlier[0].folder if self.earlier else self._path
        if old == self._path or not ((self.repo.top or self.repo.root) / old / LOCK).exists():
            return None
        return posixpath.relpath(old, self.repo.from_top or ".")

    def history(self, path: str | None) -> Iterator[Snapshot]:
        """The commits read so far, then those that last changed a file, here or on any branch."""
        yield from self.earlier
        yield from [each for found in self._commits.values() for each in found]
        if path and self.repo.top:
            with self.repo.asking_git():
                for limit in ("-1", "HEAD"), ("-3", "--all"):
                    for commit in self._last_changes(path, *limit):
                        yield from self._committed(commit)

    def _last_changes(self, path: str, *limit: str) -> list[str]:
        named = f":(literal){self._path}/{path}"
        return self._ask("rev-list", "--ignore-missing", *limit, "--", named).split()

    @cached_property
    def _git_folder(self) -> Path | None:
        if self.repo.top:
            with self.repo.asking_git():
                return Path(self._ask("rev-parse", "--absolute-git-dir").rstrip("\n"))
        return None

    def _is_under_way(self, name: str) -> bool:
        return bool(self._git_folder and (self._git_folder / name).exists())

    @property
    def _path(self) -> str:
        return self.repo.from_top + self.folder.name

    def _ask(self, *arguments: str) -> str:
        assert self.repo.top
        return git.ask(self.repo.top, *arguments)

    def _committed(self, commit: str) -> list[Snapshot]:
        if commit not in self._commits:
            self._commits[commit] = self._read_commit(commit)
        return self._commits[commit]

    def _read_commit(self, commit: str) -> list[Snapshot]:
        from gitopsmith.revision import at_revision

        assert self.repo.top
        with at_revision(self.repo.top, commit) as source:
            if (same := Snapshot.within(source, self._path)).pieces:
                return [same]
            if not source.names("."):
                return []
            paths = self._ask("ls-tree", "-r", "-z", "--name-only", commit).split("\0")
            others = (posixpath.dirname(path) for path in paths if path.endswith(f"/{LOCK}"))
            return [each for each in _snapshots(source, others) if self._has_moved_here(each)][:1]

    def _has_moved_here(self, old: Snapshot) -> bool:
        """Other projects may have their folders in this repo. So two signs must agree."""
        assert self.repo.top
        is_gone = not (self.repo.top / old.folder / LOCK).exists()
        return sum([is_gone, self._is_beside(old), self._has_our_name(old)]) >= 2

    def _beside(self) -> list[Snapshot]:
        """Outside git, the folder of an earlier `project.path` may still be there."""
        folders = sorted(path.parent.name for path in self.repo.root.glob(f"*/{LOCK}"))
        found = _snapshots(WorkTree(self.repo.root), folders)
        return [each for each in found if self._is_beside(each) and self._has_our_name(each)][:1]

    def _is_beside(self, old: Snapshot) -> bool:
        """Whether a `project.path` of this spec could have led there."""
        if not old.folder.startswith(self.repo.from_top):
            return False
        path = old.folder.removeprefix(self.repo.from_top)
        spellings = {f" {prefix}{path}/".encode() for prefix in ("", self.repo.prefix)}
        return any(each in text for each in spellings for text in old.bootstrap.values())

    def _has_our_name(self, old: Snapshot) -> bool:
        roots = (each.name for each in old.lock.installed if each.service == "-")
        project = self._project
        return not {project.root_name, project.name, f"{project.name}-root"}.isdisjoint(roots)


def _snapshots(source: Source, folders: Iterable[str]) -> Iterator[Snapshot]:
    """Another project's lock need not be one that this release can read."""
    for folder in folders:
        with suppress(GitopsmithError):
            if (snapshot := Snapshot.within(source, folder)).lock.installed:
                yield snapshot
