"""Notice when a file that a run has used changes, appears or goes.

It polls, which needs no library, and works alike on network and container mounts.
"""

import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from gitopsmith.base.place import Place
from gitopsmith.problems.problem import GitopsmithError
from gitopsmith.system.source import Kind, WorkTree

_INTERVAL = 0.2  # seconds
_BACKUP = re.compile(r"(~|\.sw[px])$|/\.#")

Search = Callable[[WorkTree], list[str]]


class Watched(WorkTree):
    """Remembers each answer from before it was used, so a save in mid-run is not missed."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._stamps: dict[str, object] = {}
        self._searches: dict[str, tuple[Search, list[str] | None]] = {}
        self._ignored: dict[str, bool] = {}

    def _kind(self, path: str) -> Kind | None:
        if path not in self._stamps:
            self._stamps[path] = _stamp(self.root / path)
        return super()._kind(path)

    def is_ignored(self, path: str) -> bool:
        return self._ignored.setdefault(path, super().is_ignored(path))

    def glob(self, pattern: str, place: Place | None = None, generated: str = "") -> list[str]:
        return self._search(lambda tree: tree.glob(pattern, place, generated), pattern)

    def walk(self, folder: str, place: Place | None = None) -> list[str]:
        return self._search(lambda tree: tree.walk(folder, place), folder)

    def _search(self, search: Search, where: str) -> list[str]:
        """Run a search and remember only its result: it may pass other files, and backups."""
        self._searches[where] = search, None  # in case it fails
        paths = search(WorkTree(self.root))
        self._searches[where] = search, _without_backups(paths)
        return paths

    def _search_again(self, search: Search) -> list[str] | None:
        try:
            return _without_backups(search(WorkTree(self.root)))
        except GitopsmithError:
            return None

    def changes(self) -> dict[str, object]:
        """The paths and patterns that now have another answer, each with that answer."""
        answers = {}
        for path, stamp in self._stamps.items():
            if (now := _stamp(self.root / path)) != stamp:
                answers[path] = now
        for where, (search, paths) in self._searches.items():
            if (now := self._search_again(search)) != paths:
                answers[where] = now
        # A new rule or `git add --force` changes what is used, and touches none of these files.
        tree = WorkTree(self.root)
        with suppress(GitopsmithError):
            for path, was_ignored in self._ignored.items():
                if tree.is_ignored(path) != was_ignored:
                    answers.setdefault(path, not was_ignored)
        return answers

    def wait(self) -> None:
        """Return once something has changed and then held still, as a save takes several steps."""
        last = None
        while True:
            started = time.monotonic()
            changes = self.changes()
            if changes and changes == last:
                return
            last = changes
            # On a large repo, spend at most a tenth of the time looking.
            time.sleep(max(_INTERVAL, 9 * (time.monotonic() - started)))


def runs(root: Path) -> Iterator[WorkTree]:
    """A source for a run now, and one for another after each change to what that run has used."""
    while True:
        source = Watched(root)
        yield source
        source.wait()


def _stamp(path: Path) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return "folder"
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _without_backups(paths: list[str]) -> list[str]:
    return [path for path in paths if not _BACKUP.search(path)]
