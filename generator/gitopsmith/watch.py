"""Notice when a file that a run has used changes, appears or goes.

It polls, which needs no library, and works alike on network and container mounts.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from gitopsmith.errors import GitopsmithError, Place
from gitopsmith.source import Kind, WorkTree

_INTERVAL = 0.2  # seconds

Search = Callable[[WorkTree, str, Place | None], list[str]]


class Watched(WorkTree):
    """Remembers each answer from before it was used, so a save in mid-run is not missed."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._stamps: dict[str, object] = {}
        self._searches: dict[tuple[Search, str], list[str] | None] = {}

    def _kind(self, path: str) -> Kind | None:
        if path not in self._stamps:
            self._stamps[path] = _stamp(self.root / path)
        return super()._kind(path)

    def glob(self, pattern: str, place: Place | None = None) -> list[str]:
        return self._search(WorkTree.glob, pattern, place)

    def walk(self, folder: str, place: Place | None = None) -> list[str]:
        return self._search(WorkTree.walk, folder, place)

    def _search(self, search: Search, where: str, place: Place | None) -> list[str]:
        """Only the result counts: a search may pass by generated files and editors' backups."""
        self._searches[search, where] = None  # in case it fails
        found = search(WorkTree(self.root), where, place)
        self._searches[search, where] = _without_backups(found)
        return found

    def _search_again(self, search: Search, where: str) -> list[str] | None:
        try:
            return _without_backups(search(WorkTree(self.root), where, None))
        except GitopsmithError:
            return None

    def changes(self) -> dict[str, object]:
        """The paths and patterns that now have another answer, each with that answer."""
        found = {}
        for path, stamp in self._stamps.items():
            if (now := _stamp(self.root / path)) != stamp:
                found[path] = now
        for (search, where), paths in self._searches.items():
            if (now := self._search_again(search, where)) != paths:
                found[where] = now
        return found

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
        found = os.stat(path)
    except OSError:
        return None
    if stat.S_ISDIR(found.st_mode):
        return "folder"
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _without_backups(paths: list[str]) -> list[str]:
    return [path for path in paths if not path.endswith(("~", ".swp", ".swx"))]
