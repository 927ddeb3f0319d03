"""Read and write the generated folder, never through a symlink, and one run at a time."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gitopsmith.errors import error

_SCRATCH = ".gitopsmith.tmp"
_BINARY = getattr(os, "O_BINARY", 0)
_ONE_WRITE = 512  # no disk takes only part of this


@contextmanager
def exclusive(root: Path) -> Iterator[None]:
    """Wait for other runs. The system drops this lock when the process ends, however it ends."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    handle = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


# These two make half the system calls of `open`, which shows at ten thousand files.
def _content(path: str) -> bytes:
    handle, chunks = os.open(path, os.O_RDONLY | _BINARY), []
    try:
        while chunk := os.read(handle, 65536):
            chunks.append(chunk)
    finally:
        os.close(handle)
    return b"".join(chunks)


def _create(path: str, content: bytes) -> None:
    handle = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY, 0o666)
    try:
        while content:
            content = content[os.write(handle, content) :]
    finally:
        os.close(handle)


class Folder:
    """Paths are relative to the generated folder, with `/`."""

    def __init__(self, root: Path, name: str) -> None:
        self.name, self._root = name, os.fspath(root)
        self._base = os.path.join(root, name)
        self._listings: dict[str, dict[str, os.DirEntry[str]]] = {}

    def read(self, path: str) -> bytes | None:
        entry = self._entry(f"{self.name}/{path}")
        if entry is None:
            return None
        if not entry.is_file():
            raise error(f"{self.name}/{path} is in the way of a generated file", help="move it")
        return _content(entry.path)

    def _entry(self, path: str) -> os.DirEntry[str] | None:
        parent, _, name = path.rpartition("/")
        if parent not in self._listings:
            entry = self._entry(parent) if parent else None
            if entry and not entry.is_dir():
                raise error(f"{parent} is in the way of a generated folder", help="move it")
            exists = entry or (not parent and os.path.isdir(self._root))
            found = list(os.scandir(os.path.join(self._root, parent))) if exists else []
            self._listings[parent] = {each.name: each for each in found}
        entry = self._listings[parent].get(name)
        if entry and entry.is_symlink():
            raise error(f"{path} is a symlink, and generated files never pass through one")
        return entry

    def write(self, files: Iterable[tuple[str, bytes]], are_new: bool = False) -> None:
        """Whenever the run is killed, each file is whole or untouched or, if `are_new`, empty."""
        scratch, made = f"{self._base}/{_SCRATCH}", set()
        self._discard(_SCRATCH)
        try:
            for path, content in files:
                target = f"{self._base}/{path}"
                if (parent := target.rpartition("/")[0]) not in made:
                    os.makedirs(parent, exist_ok=True)
                    made.add(parent)
                if are_new and len(content) <= _ONE_WRITE:
                    _create(target, content)  # a rename would cost as much again
                else:
                    _create(scratch, content)
                    os.replace(scratch, target)
        finally:
            self._discard(_SCRATCH)

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._discard(path)
            with suppress(OSError):  # it stops at the first folder that is not empty
                while path := path.rpartition("/")[0]:
                    os.rmdir(f"{self._base}/{path}")

    def _discard(self, path: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{self._base}/{path}")
