"""Read and write the generated folder, never through a symlink."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gitopsmith.output.lock import LOCK
from gitopsmith.problems.problem import error

_SCRATCH = ".gitopsmith.tmp"
_BINARY = getattr(os, "O_BINARY", 0)
_ONE_WRITE = 512  # no disk takes only part of this


# These two make half the system calls of `open`, which shows at ten thousand files.
def _read_file(path: str) -> bytes:
    handle = os.open(path, os.O_RDONLY | _BINARY)
    chunks = []
    try:
        while chunk := os.read(handle, 65536):
            chunks.append(chunk)
    finally:
        os.close(handle)
    return b"".join(chunks)


def _create_file(path: str, content: bytes) -> None:
    handle = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY, 0o666)
    try:
        while content:
            content = content[os.write(handle, content) :]
    finally:
        os.close(handle)


class GeneratedFolder:
    """The generated folder `name` below `root`. Paths are relative to that folder, with `/`."""

    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self._root = os.fspath(root)
        self._base = os.path.join(root, name)
        self._listings: dict[str, dict[str, os.DirEntry[str]]] = {}
        # For a path that `read` was asked for: what must go before a file can be written there.
        self.obstacles: dict[str, list[str]] = {}

    def read(self, path: str) -> bytes | None:
        entry = self._entry(f"{self.name}/{path}", path)
        if entry is None:
            return None
        if not entry.is_file():
            self.obstacles[path] = sorted(self.files(path)) or [path]
            return None
        return _read_file(entry.path)

    def names(self, folder: str) -> list[str]:
        return sorted(self._listing(f"{self.name}/{folder}", folder))

    def files(self, folder: str = "") -> set[str]:
        """The files below a folder, but for links and what lies in another project's folder."""
        paths = set()
        pending = [folder]
        while pending:
            parent = pending.pop()
            entries = self._listing(f"{self.name}/{parent}".rstrip("/"), parent)
            if parent and (LOCK in entries or ".git" in entries):
                continue
            for name, entry in entries.items():
                path = f"{parent}/{name}" if parent else name
                if entry.is_file(follow_symlinks=False):
                    paths.add(path)
                elif entry.is_dir(follow_symlinks=False) and name != ".git":
                    pending.append(path)
        return paths

    def _entry(self, path: str, wanted: str) -> os.DirEntry[str] | None:
        parent, _, name = path.rpartition("/")
        entry = self._listing(parent, wanted).get(name)
        if entry and entry.is_symlink():
            raise error(f"{path} is a symlink, and generated files never pass through one")
        return entry

    def _listing(self, folder: str, wanted: str) -> dict[str, os.DirEntry[str]]:
        """A folder's entries, by its path from the root. A file there is in `wanted`'s way."""
        if folder not in self._listings:
            entry = self._entry(folder, wanted) if folder else None
            if entry and not entry.is_dir():
                if not folder.startswith(f"{self.name}/"):
                    raise error(f"{folder} is in the way of a generated folder", help="move it")
                self.obstacles[wanted] = [folder.removeprefix(f"{self.name}/")]
                return {}
            exists = entry or (not folder and os.path.isdir(self._root))
            entries = list(os.scandir(os.path.join(self._root, folder))) if exists else []
            if wanted not in self.obstacles:
                self._listings[folder] = {child.name: child for child in entries}
        return self._listings.get(folder, {})

    def write(self, files: Iterable[tuple[str, bytes]], are_new: bool = False) -> None:
        """Write files so that a kill leaves each one whole, untouched or, if `are_new`, empty."""
        scratch = f"{self._base}/{_SCRATCH}"
        made_folders = set()
        Path(scratch).unlink(missing_ok=True)
        try:
            for path, content in files:
                target = f"{self._base}/{path}"
                if (parent := target.rpartition("/")[0]) not in made_folders:
                    os.makedirs(parent, exist_ok=True)
                    made_folders.add(parent)
                if are_new and len(content) <= _ONE_WRITE:
                    _create_file(target, content)  # a rename would cost as much again
                else:
                    _create_file(scratch, content)
                    os.replace(scratch, target)
        finally:
            Path(scratch).unlink(missing_ok=True)

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            Path(self._base, path).unlink(missing_ok=True)
            with suppress(OSError):  # it stops at the first folder that is not empty
                while path := path.rpartition("/")[0]:
                    os.rmdir(f"{self._base}/{path}")
