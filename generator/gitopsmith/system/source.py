"""Every read of a user's file goes through a Source, which keeps it inside the repo."""

from __future__ import annotations

import errno
import os
import posixpath
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Literal, TypeVar

from gitopsmith.base import globs, limits, meter
from gitopsmith.base.place import Place, repo_top
from gitopsmith.problems.problem import GitopsmithError, error, nearest

T = TypeVar("T")
Kind = Literal["file", "folder"]

_MARK_OF_GENERATED = ".gitopsmith.lock"


def inside(path: str, place: Place | None = None) -> str:
    """The normal form of a path that is relative to the repo's root and stays below it."""
    if "\\" in path or not path.isprintable():
        raise error(f"{path!r} is not a portable path", place, "separate folders with /")
    normal = posixpath.normpath(path)
    steps = normal.lower().split("/")
    if steps[0] in ("", "..") or ".git" in steps or re.match("[a-z]:", steps[0]):
        help = "paths are relative to the spec's folder and stay inside it, out of .git"
        raise error(f"{path} is outside the repo", place, help)
    if len(steps) > limits.NESTING:
        raise error(f"{path[:80]}… is nested past the limit of {limits.NESTING} folders", place)
    if len(path) > limits.SETTING_LENGTH:
        limit = f"{limits.SETTING_LENGTH:,} characters"
        raise error(f"the path {path[:80]}… is over the limit of {limit}", place)
    # Every visit to a file starts here, and looks at each folder on the way.
    meter.charge(25 + len(steps) * (8 + len(steps) // 8) + len(path) // 16, place)
    return normal


def is_glob(path: str) -> bool:
    return any(wildcard in path for wildcard in "*?[")


def with_unix_newlines(content: bytes) -> bytes:
    """Undo a CRLF checkout. A file that has a NUL byte or is not UTF-8 is binary, and stays."""
    if b"\r\n" not in content or b"\0" in content:
        return content
    try:
        content.decode()
    except UnicodeDecodeError:
        return content
    return content.replace(b"\r\n", b"\n")


def with_final_newline(content: bytes) -> bytes:
    """The content with a line break at its end, which a block of text there would else lose."""
    return content if content.endswith(b"\n") else content + b"\n"


class Source(ABC):
    """A tree of files. Paths are relative to its root, with `/`; `place` is who asked."""

    @abstractmethod
    def _kind(self, path: str) -> Kind | None: ...

    @abstractmethod
    def _read(self, path: str, most: int) -> bytes: ...

    @abstractmethod
    def _list(self, folder: str) -> list[str]: ...

    def _real(self, path: str) -> str:
        return path

    @property
    def checkout(self) -> Path | None:
        """The folder on disk that it stands for, through which git's history is reached."""
        return None

    @property
    def is_past(self) -> bool:
        """Whether it is a commit, which nobody can mend, and not files that a user is editing."""
        return False

    @cached_property
    def files_read(self) -> dict[str, bytes]:
        """The content of each file that has been read so far, by its path."""
        return {}

    def is_ignored(self, path: str) -> bool:
        """Whether git ignores a file, or the one that it links to."""
        return False

    def is_ignored_whole(self, folder: str) -> bool:
        """Whether git ignores a file in this folder, whatever its name."""
        return False

    def is_filtered(self, path: str) -> bool:
        """Whether git stores a file, or the one that it links to, through a filter. LFS is none."""
        return False

    def absent_submodules(self) -> list[str]:
        """The submodules that are not checked out, and so look like empty folders."""
        return []

    def real(self, path: str, place: Place | None = None) -> str:
        """The path with its symlinks resolved."""
        return _attempt(self._real, path, place)

    def kind(self, path: str, place: Place | None = None) -> Kind | None:
        return _attempt(self._kind, path, place)

    def names(self, folder: str, place: Place | None = None) -> list[str]:
        """What lies directly in a folder, sorted."""
        names = _attempt(self._list, folder, place)
        meter.charge(4 * len(names))
        return sorted(name for name in names if name != ".git")

    def read(self, path: str, place: Place | None = None, most: int = limits.FILE_SIZE) -> bytes:
        kind = self.kind(path, place)
        if kind != "file":
            raise error(f"{path} is not a file", place) if kind else self.missing(path, place)
        content = _attempt(partial(self._read, most=most + 1), path, place)
        if len(content) > most:
            message = f"{path} is over the limit of {limits.spell(most)} for a file"
            raise error(message, place, "split it into several files")
        meter.charge(len(content) // 16)
        self.files_read[inside(path)] = content
        return content

    def walk(self, folder: str, place: Place | None = None) -> list[str]:
        """Every file and dangling symlink below a folder, sorted."""
        files: list[str] = []
        pending = [inside(folder, place)]
        seen = 0
        while pending:
            parent = pending.pop()
            for name in self.names(parent, place):
                path = posixpath.normpath(f"{parent}/{name}")
                (pending if self.kind(path, place) == "folder" else files).append(path)
                if (seen := seen + 1) > limits.FOLDER_FILES:
                    raise error(f"{folder} is over the limit of {seen - 1:,} files", place)
        return sorted(files)

    def glob(self, pattern: str, place: Place | None = None, generated: str = "") -> list[str]:
        """The files and dangling symlinks that match, sorted.

        `**` crosses folders, and wildcards skip hidden names. Nothing is found in the folder
        `generated`, nor in one that another run has generated.
        """
        steps = re.sub(r"(\*\*/)+", "**/", inside(pattern, place)).split("/")
        meter.charge(10 * len(pattern))
        return sorted(set(self._matches(".", steps, place, generated)))

    def _matches(
        self, at: str, steps: list[str], place: Place | None, generated: str
    ) -> Iterator[str]:
        kind = self.kind(at, place)
        if not steps or kind != "folder":
            yield from [at] if kind != "folder" and steps in ([], ["**"]) else []
            return
        names = self.names(at, place)
        if at == generated or _MARK_OF_GENERATED in names:
            return
        step, *rest = steps
        if step == "**":
            yield from self._matches(at, rest, place, generated)
            rest = steps
        for name in names:
            if globs.as_shell(step, name) and (step[0] == "." or name[0] != "."):
                path = posixpath.normpath(f"{at}/{name}")
                yield from self._matches(path, rest, place, generated)

    def missing(self, path: str, place: Place | None) -> GitopsmithError:
        folder, name = posixpath.split(inside(path))
        siblings = self.names(folder or ".") if self.kind(folder or ".") == "folder" else []
        help = "paths start at the spec's folder"
        if name in siblings:
            help = "it is a dangling symlink, or a special file"
        elif match := nearest(name, siblings):
            help = f"did you mean {posixpath.join(folder, match)}?"
        return error(f"{path} does not exist", place, help)


def _attempt(operation: Callable[[str], T], path: str, place: Place | None) -> T:
    """Do something with a path that is inside the repo. The system's errors become ours."""
    try:
        return operation(inside(path, place))
    except OSError as failure:
        raise error(f"cannot read {path}: {failure.strerror}", place) from None


class WorkTree(Source):
    """A folder on disk."""

    def __init__(self, root: Path) -> None:
        from gitopsmith.system.git import Ignores  # --help never needs it

        self.root = Path(os.path.realpath(root))
        self._ignores = Ignores(self.root)
        self._is_direct = cache(self._leads_through_no_link)

    @property
    def checkout(self) -> Path:
        return self.root

    def is_ignored(self, path: str) -> bool:
        return self._ignores.covers(path) or self._ignores.covers(self.real(path))

    def is_ignored_whole(self, folder: str) -> bool:
        return self._ignores.covers(folder) or self._ignores.covers_all_in(self.real(folder))

    def is_filtered(self, path: str) -> bool:
        return self._ignores.is_filtered(self.real(path))

    def absent_submodules(self) -> list[str]:
        return self._absent_submodules

    @cached_property
    def _absent_submodules(self) -> list[str]:
        top = repo_top(self.root) or self.root
        listing = top / ".gitmodules"
        text = listing.read_text(errors="replace") if listing.is_file() else ""
        folders = (top / path for path in re.findall(r'(?m)^\s*path\s*=\s*"?(.*?)"?\s*$', text))
        return [
            folder.relative_to(self.root).as_posix()
            for folder in folders
            if folder.is_relative_to(self.root) and folder.is_dir() and not os.listdir(folder)
        ]

    def _leads_through_no_link(self, folder: str) -> bool:
        given = str(self.root / folder)
        return os.path.realpath(given) == given

    def _locate(self, path: str) -> str:
        """Where it is on disk."""
        return f"{self.root}/{self._real(path)}"

    def _real(self, path: str) -> str:
        if self._is_direct(posixpath.dirname(path)) and not os.path.islink(f"{self.root}/{path}"):
            return path
        given = self.root / path
        real = Path(os.path.realpath(given))
        meter.charge(100 + 40 * path.count("/"))
        steps = real.parts[len(self.root.parts) :]
        if not real.is_relative_to(self.root) or ".git" in map(str.lower, steps):
            raise PermissionError(0, "a symlink leads outside the repo")
        parent = os.path.realpath(given.parent)
        if path != "." and Path(parent).is_relative_to(real):
            raise PermissionError(0, "a symlink leads back to a folder above it")
        return real.relative_to(self.root).as_posix()

    def _kind(self, path: str) -> Kind | None:
        try:
            mode = os.stat(self._locate(path)).st_mode
        except OSError as failure:
            if failure.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise
            return None
        return "file" if stat.S_ISREG(mode) else "folder" if stat.S_ISDIR(mode) else None

    def _read(self, path: str, most: int) -> bytes:
        with open(self._locate(path), "rb") as file:
            return file.read(min(most, os.fstat(file.fileno()).st_size))

    def _list(self, folder: str) -> list[str]:
        return os.listdir(self._locate(folder))


class Memory(Source):
    """Files held in memory, over another source if there is one."""

    def __init__(
        self,
        files: Mapping[str, bytes],
        beneath: Source | None = None,
        checkout: Path | None = None,
    ) -> None:
        self._files, self._beneath, self._checkout = files, beneath, checkout
        self._folders: dict[str, set[str]] = {".": set()}
        for path in files:
            while path:
                path, name = posixpath.split(path)
                self._folders.setdefault(path or ".", set()).add(name)

    @property
    def checkout(self) -> Path | None:
        return self._beneath.checkout if self._beneath else self._checkout

    @property
    def is_past(self) -> bool:
        return self._beneath is not None and self._beneath.is_past

    def is_ignored(self, path: str) -> bool:
        return self._beneath is not None and self._beneath.is_ignored(path)

    def is_ignored_whole(self, folder: str) -> bool:
        return self._beneath is not None and self._beneath.is_ignored_whole(folder)

    def is_filtered(self, path: str) -> bool:
        return self._beneath is not None and self._beneath.is_filtered(path)

    def absent_submodules(self) -> list[str]:
        return self._beneath.absent_submodules() if self._beneath else []

    def _kind(self, path: str) -> Kind | None:
        if path in self._files:
            return "file"
        if path in self._folders:
            return "folder"
        return self._beneath._kind(path) if self._beneath else None

    def _real(self, path: str) -> str:
        return self._beneath._real(path) if self._beneath and path not in self._files else path

    def _read(self, path: str, most: int) -> bytes:
        if self._beneath and path not in self._files:
            return self._beneath._read(path, most)
        return self._files[path][:most]

    def _list(self, folder: str) -> list[str]:
        names = set(self._folders.get(folder, ()))
        if self._beneath and self._beneath._kind(folder) == "folder":
            names.update(self._beneath._list(folder))
        return list(names)
