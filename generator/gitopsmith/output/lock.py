"""The lock file: what was generated, in one sorted line per entry, so that it merges in git."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field

from gitopsmith import limits
from gitopsmith.engines.tree import Installed, Tree
from gitopsmith.errors import File, Place, error
from gitopsmith.source import with_unix_newlines

LOCK = ".gitopsmith.lock"
VERSION = 1

_HEADER = "# What gitopsmith generated. Commit it; after a conflict, run generate --force.\n"
_CONFLICT = re.compile(r"<{7}|={7}|>{7}|\|{7}")
# Nothing in a lock file may lead out of the generated folder, whoever wrote it.
_UNSAFE_PATH = re.compile(r"(^|/)(\.{0,2}|\.git)(/|$)|[\\\x00-\x1f]|^[a-z]:", re.IGNORECASE)
_DEEPEST = 3 * limits.NESTING  # a chart's folder, the charts that it holds, and their files
_MOST_DIGESTS = 100


def digest(content: bytes) -> str:
    return hashlib.sha256(with_unix_newlines(content)).hexdigest()[:16]


def pins_in(content: bytes) -> dict[str, str]:
    """All that an engine needs of a lock file. After a conflict, the first side counts."""
    lanes = re.findall(r"\nlane (\S+) (\S+)", content.decode(errors="replace"))
    return dict(reversed(lanes))


@dataclass
class Lock:
    """A file has several digests after a conflict or an interrupted run: any of them is ours."""

    files: dict[str, tuple[str, ...]] = field(default_factory=dict)
    installed: list[Installed] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)
    ranks: dict[str, int] = field(default_factory=dict)
    conflict: Place | None = None

    @classmethod
    def of(cls, tree: Tree) -> Lock:
        files = {path: (digest(content),) for path, content in tree.files.items()}
        ranks = {each.name: each.rank for each in tree.entries}
        # Without a selector, no entry can take a cluster from another.
        return cls(dict(files), tree.installed, tree.pins, ranks if any(ranks.values()) else {})

    def own_also(self, other: Lock) -> None:
        for path, digests in other.files.items():
            self.files[path] = tuple(dict.fromkeys(self.files.get(path, ()) + digests))

    def text(self) -> bytes:
        lines = [f"file {path} {each}" for path, known in self.files.items() for each in known]
        for service, entry, protected, *identity in self.installed:
            kind = "protected" if protected else "removable"
            lines.append(f"install {service} {entry} {kind} {' '.join(identity)}")
        lines += [f"lane {entry} {lane}" for entry, lane in self.pins.items()]
        lines += [f"rank {entry} {rank}" for entry, rank in self.ranks.items()]
        return "\n".join([f"{_HEADER}version {VERSION}", *sorted(lines), ""]).encode()

    @classmethod
    def parse(cls, content: bytes, name: str) -> Lock:
        """Both sides of a merge conflict are read."""
        lock = cls(pins=pins_in(content))
        file = File(name, content.decode("utf-8-sig", errors="replace"))
        for number, line in enumerate(file.lines, 1):
            kind, _, rest = line.partition(" ")
            if kind == "version" and rest != str(VERSION):
                message = f"this lock file has format version {rest}: upgrade gitopsmith"
                raise error(message, Place(file, number))
            if kind in ("version", "#", "") or lock._add(kind, rest):
                continue
            if not _CONFLICT.match(line):
                help = "restore the file from git"
                raise error("this line of the lock file is not valid", Place(file, number), help)
            lock.conflict = lock.conflict or Place(file, number)
        return lock

    def _add(self, kind: str, rest: str) -> bool:
        if kind == "file":
            path, _, found = rest.rpartition(" ")
            if _UNSAFE_PATH.search(path) or path.count("/") > _DEEPEST:
                return False
            self.files[path] = (*self.files.get(path, ())[-_MOST_DIGESTS:], found)
        elif kind == "install" and len(words := rest.split(" ", 7)) == 8:
            service, entry, protection, *identity = words
            self.installed.append(Installed(service, entry, protection == "protected", *identity))
        elif kind == "rank" and (ranked := re.fullmatch(r"(\S+) (\d{1,9})", rest)):
            self.ranks.setdefault(ranked[1], int(ranked[2]))
        else:
            return kind == "lane" and rest.count(" ") == 1
        return True
