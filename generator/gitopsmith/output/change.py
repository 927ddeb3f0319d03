"""Compare what is generated with what is on disk, refuse what would lose work, and then write."""

from __future__ import annotations

from dataclasses import dataclass, field

from gitopsmith.engines.tree import Tree
from gitopsmith.errors import File, Place, Problem
from gitopsmith.output.folder import Folder
from gitopsmith.output.lock import LOCK, Lock, digest
from gitopsmith.output.removals import refusal, removed
from gitopsmith.output.takeovers import takeovers
from gitopsmith.source import with_unix_newlines

# Lists the files that a run is about to write, so that the next run knows them after a kill.
_JOURNAL = ".gitopsmith.pending"


def _read_lock(folder: Folder) -> Lock:
    lock = Lock.parse(folder.read(LOCK) or b"", f"{folder.name}/{LOCK}")
    if journal := folder.read(_JOURNAL):
        pending = Lock.parse(journal, f"{folder.name}/{_JOURNAL}")
        lock.own_also(pending)
        lock.own_also(Lock(dict.fromkeys(pending.files, (digest(b""),))))  # made, but not filled
    return lock


@dataclass
class Change:
    """Paths are relative to the generated folder. `in_the_way` is what only --force overwrites."""

    folder: Folder
    tree: Tree
    spared: frozenset[str] = frozenset()  # not in the tree, and yet to stay
    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    in_the_way: list[Problem] = field(default_factory=list)
    removals: list[str] = field(default_factory=list)
    possible_removals: list[Problem] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._after = Lock.of(self.tree)
        self._lock_text = self._after.text()
        self.lock_is_current = (
            with_unix_newlines(self.folder.read(LOCK) or b"") == self._lock_text
            and self.folder.read(_JOURNAL) is None
        )
        self.before = self._after if self.lock_is_current else _read_lock(self.folder)
        for path, digests in self._after.files.items():
            found = self.folder.read(path)
            if found is None:
                self.added.append(path)
            elif found != self.tree.files[path] and digest(found) not in digests:
                self.updated.append(path)
                self._check_is_ours(path, found)
        for path in sorted(self.before.files.keys() - self._after.files.keys() - self.spared):
            if (found := self.folder.read(path)) is not None:
                self.stale.append(path)
                self._check_is_ours(path, found)
        if self.before.conflict:
            help = "generate --force mends it, and every generated file"
            self.in_the_way.append(Problem("this is a merge conflict", self.before.conflict, help))
        if self.before.installed and not self.lock_is_current:
            self._find_removals()

    @property
    def is_empty(self) -> bool:
        return self.lock_is_current and not (self.added or self.updated or self.stale)

    def listing(self) -> list[tuple[str, str]]:
        """What happens to each file, with its path from the repo's root."""
        lock = [] if self.lock_is_current else [LOCK]
        kinds = {"add": self.added, "update": self.updated + lock, "remove": self.stale}
        pairs = [(kind, f"{self.folder.name}/{path}") for kind in kinds for path in kinds[kind]]
        return sorted(pairs, key=lambda pair: pair[1])

    def _find_removals(self) -> None:
        self.removals = removed(self.before.installed, self.tree.installed)
        for each in takeovers(self.before, self.tree):
            if each.is_sure:
                self.removals.append(each.removal())
            else:
                self.possible_removals.append(each.warning())

    def _check_is_ours(self, path: str, found: bytes) -> None:
        if digest(found) in self.before.files.get(path, ()):
            return
        place = Place(File(f"{self.folder.name}/{path}"))
        if path not in self.before.files:
            message = "this file is in the way, and the lock file does not list it"
            help = "move it, or overwrite it with --force"
        elif b"\n<<<<<<< " in b"\n" + found:
            message, help = "this generated file has a merge conflict", "generate --force mends it"
        elif path in self.tree.files:
            message = "this generated file was edited by hand"
            help = f"the edit belongs in {self.tree.origins[path]}; --force overwrites it"
        else:
            message = "this file is no longer generated, but it was edited by hand"
            help = "move the edit into the spec; --force deletes the file"
        self.in_the_way.append(Problem(message, place, help))

    def refusals(self, force: bool, allow_removal: bool) -> list[Problem]:
        problems = [] if force else list(self.in_the_way)
        if self.removals and not allow_removal:
            problems.append(refusal(self.removals))
        return problems

    def apply(self) -> None:
        """The lock file comes last: until then, the old one and the journal cover every file."""
        if self.is_empty:
            return
        changed = self.added + self.updated
        journal = Lock({path: self._after.files[path] for path in changed})
        if self.folder.read(_JOURNAL):
            journal.own_also(self.before)
        self.folder.write([(_JOURNAL, journal.text())])
        self.folder.remove(self.stale)
        self.folder.write(((path, self.tree.files[path]) for path in self.added), are_new=True)
        self.folder.write((path, self.tree.files[path]) for path in self.updated)
        if with_unix_newlines(self.folder.read(LOCK) or b"") != self._lock_text:
            self.folder.write([(LOCK, self._lock_text)])
        self.folder.remove([_JOURNAL])
