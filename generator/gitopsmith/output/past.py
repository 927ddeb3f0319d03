"""What earlier runs have left: in the generated folder, and in git's commits."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import cached_property

from gitopsmith.base.place import File
from gitopsmith.output import migrate
from gitopsmith.output.accepted import Accepted
from gitopsmith.output.folder import GeneratedFolder
from gitopsmith.output.lock import LOCK, Lock
from gitopsmith.output.other_folders import OtherFolders
from gitopsmith.output.snapshot import Snapshot
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Project
from gitopsmith.system import git
from gitopsmith.system.source import Source

__all__ = ["JOURNAL", "Past", "Snapshot"]

# Lists the files that a run is about to write, so that the next run knows them after a kill.
JOURNAL = ".gitopsmith.pending"

# Given a source, the spec's file name and some services as installed, it resolves at least those.
Resolve = Callable[[Source, str, Collection[str]], Estate]


class Past:
    """The earlier states of one installation's folder. `resolve` reads an earlier spec."""

    def __init__(self, others: OtherFolders, project: Project, resolve: Resolve) -> None:
        repo = others.repo
        self.repo = repo
        self.others = others
        self.commit = others.commit
        self.resolve = resolve
        self.folder = GeneratedFolder(repo.root, project.path)
        self.local = Snapshot(self.folder.name, self.folder.names, self.folder.read)
        self.journal = self.folder.read(JOURNAL)
        self.has_twin = False  # whether another spec's folder has this project's name
        self._project = project
        self._top = others.top
        self._path = repo.from_top + self.folder.name
        self._by_commit: dict[str, Snapshot | None] = {}

    @property
    def naming_choices(self) -> dict[str, str]:
        """The last run's naming choices: those on disk, else the committed or installed ones."""
        if LOCK in self.local.lock_files or self.journal:
            return self.on_disk.naming_choices
        return self.committed[0].naming_choices if self.committed else self.installed.naming_choices

    @cached_property
    def on_disk(self) -> Lock:
        """The lock in the folder. What an interrupted run meant to write is ours too."""
        if self.journal is None:
            return self.local.lock
        return self._with_journal(self.local.lock_files)

    @property
    def unfinished(self) -> Lock:
        """What an interrupted run meant to write."""
        return self._with_journal({})

    def _with_journal(self, lock_files: dict[str, str]) -> Lock:
        texts = lock_files | {JOURNAL: File.decode(JOURNAL, self.journal or b"").text}
        return Lock.parse(migrate.current_lines(texts, self.folder.name))

    @cached_property
    def deployed(self) -> Snapshot | None:
        """The folder as the deployed commit has it. It may have moved, or been deleted, since."""
        return self._last_seen(self.commit) if self.commit else None

    @cached_property
    def installed(self) -> Snapshot:
        """What the clusters are taken to have. Until a folder is deployed, that is the last run."""
        if self.repo.top or self.local.lock_files:
            return self.deployed or self.local
        # Outside git, the folder of an earlier `project.path` may still be there.
        return self._find_before_move(self.others.on_disk) or self.local

    @cached_property
    def committed(self) -> list[Snapshot]:
        """The folder as last committed: during a merge, on both sides."""
        heads = git.heads(self.repo.top) if self.repo.top else []
        return [snapshot for head in heads if (snapshot := self._last_seen(head))]

    @cached_property
    def accepted(self) -> Accepted | None:
        """The accepted losses. Without a commit none are recorded: the last run remembers them."""
        return Accepted(self.repo.root, self.folder, self.commit) if self.commit else None

    @property
    def moved_from(self) -> str | None:
        """The folder that this one replaces, from the top of the repo."""
        is_here = self.installed is self.local or self.installed.folder == self._path
        return None if is_here else self.installed.folder

    @property
    def left_behind(self) -> list[str]:
        """What is still there of the folder that this one replaces."""
        return self.others.leftovers(self.moved_from) if self.moved_from else []

    def history(self, path: str | None) -> Iterator[Snapshot]:
        """The folder in the commits read so far, then in those that last changed a file."""
        yield from self.committed
        yield from [snapshot for snapshot in self._by_commit.values() if snapshot]
        if not self.repo.top:
            yield self.installed
        elif path:
            for limit in ("-1", "HEAD"), ("-3", "--all"):  # on this branch, then on any
                yield from filter(None, map(self._at_commit, self._last_changes(path, *limit)))

    def _last_seen(self, commit: str) -> Snapshot | None:
        """The folder as a commit has it, or else as it was before an earlier one deleted it."""
        if snapshot := self._at_commit(commit):
            return snapshot
        deletions = self._last_changes(LOCK, "-1", commit)
        return self._at_commit(f"{deletions[0]}^") if deletions else None

    def _last_changes(self, path: str, *limit: str) -> list[str]:
        """The commits that last changed a file of the folder. `limit` is for `git rev-list`."""
        named = f":(literal){self._path}/{path}"
        return git.ask(self._top, "rev-list", "--ignore-missing", *limit, "--", named).split()

    def _at_commit(self, commit: str) -> Snapshot | None:
        if commit not in self._by_commit:
            self._by_commit[commit] = self._read_commit(commit)
        return self._by_commit[commit]

    def _read_commit(self, commit: str) -> Snapshot | None:
        """The folder as a commit has it, at today's path or at one from which it has moved."""
        from gitopsmith.system.revision import at_revision

        with at_revision(self._top, commit) as source:
            if (snapshot := Snapshot.within(source, self._path)).lock_files:
                return snapshot
            if not source.names("."):
                return None
            return self._find_before_move(self.others.in_commit(commit, source))

    def _find_before_move(self, folders: list[Snapshot]) -> Snapshot | None:
        self.has_twin |= self.others.has_twin(folders)
        return self.others.before_move(self._project, folders)
