"""Notice when a file that a run has used changes, appears or goes.

It polls, which needs no library, and works alike on network and container mounts.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gitopsmith.errors import GitopsmithError
from gitopsmith.source import Kind, WorkTree

_INTERVAL = 0.2  # seconds


class Watched(WorkTree):
    """Remembers each answer from before it was used, so a save in mid-run is not missed."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._stamps: dict[str, Any] = {}
        self._searches: dict[tuple[str, ...], Any] = {}
        self._is_searching = False

    def _kind(self, path: str) -> Kind | None:
        if not self._is_searching and path not in self._stamps:
            self._stamps[path] = _stamp(self.root / path)
        return super()._kind(path)

    def glob(self, pattern: str, place: Any = None) -> list[str]:
        return self._search("glob", pattern, place)

    def walk(self, folder: str, place: Any = None) -> list[str]:
        return self._search("walk", folder, place)

    def _search(self, how: str, where: str, place: Any) -> list[str]:
        """Only the result counts: a search may pass by generated files and editors' backups."""
        self._searches[how, where], self._is_searching = None, True
        try:
            found: list[str] = getattr(WorkTree, how)(self, where, place)
        finally:
            self._is_searching = False
        self._searches[how, where] = _without_backups(found)
        return found

    def state(self) -> list[Any]:
        """The same questions, asked again."""
        stamps = [_stamp(self.root / path) for path in self._stamps]
        return [*stamps, *(self._repeat(*search) for search in self._searches)]

    def _repeat(self, how: str, where: str) -> list[str] | None:
        try:
            return _without_backups(getattr(WorkTree(self.root), how)(where))
        except GitopsmithError:
            return None

    def wait(self) -> None:
        """Return once something has changed and then held still, as a save takes several steps."""
        used = last = [*self._stamps.values(), *self._searches.values()]
        while True:
            started = time.monotonic()
            state = self.state()
            if state == last != used:
                return
            last = state
            # On a large repo, spend at most a tenth of the time looking.
            time.sleep(max(_INTERVAL, 9 * (time.monotonic() - started)))


def runs(root: Path) -> Iterator[WorkTree]:
    """A source for a run now, and one for another after each change to what that run has used."""
    while True:
        source = Watched(root)
        yield source
        source.wait()


def _stamp(path: Path) -> Any:
    try:
        found = os.stat(path)
    except OSError:
        return None
    if stat.S_ISDIR(found.st_mode):
        return "folder"
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _without_backups(paths: list[str]) -> list[str]:
    return [path for path in paths if not path.endswith(("~", ".swp", ".swx"))]
