"""The lock: what was generated, and what it installs. docs/reference/lock-file.md has the format.

It is laid out so that git merges it wherever it merges the files: a piece for each service, and
in that a block for each cluster entry.
"""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gitopsmith import engines, limits
from gitopsmith.engines.paragraphs import paragraph_digests
from gitopsmith.engines.tree import PROJECT, Installed, Tree
from gitopsmith.errors import error
from gitopsmith.places import File, Place
from gitopsmith.resolve.estate import Estate
from gitopsmith.source import with_unix_newlines
from gitopsmith.yaml.write import Owner

LOCK = ".gitopsmith.lock"
PIECES = ".locks"
VERSION = 3
IN_PARAGRAPHS = "paragraphs"  # in place of the digest of a file that has several owners

_HEADER = "# What gitopsmith generated. Commit it; after a conflict, run generate.\n"
_CONFLICT = re.compile(r"<{7}|={7}|>{7}|\|{7}")
# Nothing in a lock file may lead out of the generated folder, whoever wrote it.
_UNSAFE_PATH = re.compile(r"(^|/)(\.{0,2}|\.git)(/|$)|[\\\x00-\x1f]|^[a-z]:", re.IGNORECASE)
_DEEPEST = 3 * limits.NESTING  # a chart's folder, the charts that it holds, and their files
_MOST_DIGESTS = 100


def digest(content: bytes) -> str:
    return hashlib.sha256(with_unix_newlines(content)).hexdigest()[:16]


def _paragraphs_in(path: str, content: bytes) -> set[str]:
    text = with_unix_newlines(content).decode(errors="replace").removesuffix("\n")
    return set(paragraph_digests(path, text))


def pins_in(content: bytes) -> dict[str, str]:
    """All that an engine needs of a lock file. After a conflict, the first side counts."""
    text = content.decode(errors="replace")
    pins = dict(reversed(re.findall(r"\nlane (\S+) (\S+)", text)))
    if re.search(r"\nversion 1\s", text):
        for engine in engines.every().values():
            pins |= engine.pins_in_first_lock(text) | pins
    return pins


def rendered_in(content: bytes) -> set[str]:
    """The services of a piece whose own charts or kustomizations can hold data."""
    return {name.decode() for name in re.findall(rb"\nrendered ([a-z0-9-]+)", content)}


def ranks_of(tree: Tree) -> dict[str, int]:
    """Without a selector, no entry can take a cluster from another."""
    ranks = {each.name: each.rank for each in tree.entries}
    return ranks if any(ranks.values()) else {}


def lock_files(tree: Tree) -> dict[str, bytes]:
    """Each piece by its path, and the main file last."""
    blocks: dict[Owner, list[str]] = defaultdict(list)
    for owner, line in _lines(tree):
        blocks[owner].append(line)
    for owner, digests in tree.paragraphs.items():
        blocks[owner].append(f"paragraphs {' '.join(digests)}")
    pieces: dict[str, list[str]] = defaultdict(list)
    for (piece, title), lines in sorted(blocks.items()):
        lines.sort()
        pieces[piece].append("\n".join([f"# {title or 'in common'}", *lines]))
    main = _text(pieces.pop("", []))
    return {piece_of(name): _text(each) for name, each in pieces.items()} | {LOCK: main}


class Generated(NamedTuple):
    """An estate, the tree that its engine makes of it, and the pieces of that tree's lock."""

    estate: Estate
    tree: Tree
    pieces: dict[str, bytes]


def piece_of(owner: str) -> str:
    return f"{PIECES}/{owner}.lock"


def _lines(tree: Tree) -> Iterator[tuple[Owner, str]]:
    for path, content in tree.files.items():
        found = IN_PARAGRAPHS if path in tree.in_sections else digest(content)
        yield tree.owners[path], f"file {path} {found}"
    for service, entry, protected, engine, name, namespace, release, where in tree.installed:
        kind = "protected" if protected else "removable"
        line = f"install {service} {entry} {kind} {engine} {name} {namespace} {release} {where}"
        yield PROJECT if service == "-" else (service, entry), line
    for service in tree.rendered:
        yield (service, ""), f"rendered {service}"
    for entry, pin in tree.pins.items():
        yield ("", entry), f"lane {entry} {pin}"
    for entry, rank in ranks_of(tree).items():
        yield ("", entry), f"rank {entry} {rank}"


def _text(blocks: Iterable[str]) -> bytes:
    return "\n\n".join([f"{_HEADER}version {VERSION}", *blocks, "# end\n"]).encode()


@dataclass
class Lock:
    """A file has several digests after a conflict or an interrupted run: any of them is ours."""

    files: dict[str, tuple[str, ...]] = field(default_factory=dict)
    paragraphs: set[str] = field(default_factory=set)
    installed: list[Installed] = field(default_factory=list)
    ranks: dict[str, int] = field(default_factory=dict)
    versions: set[int] = field(default_factory=set)
    carried: dict[str, str] = field(default_factory=dict)  # hand edits that `eject` has kept
    conflict: Place | None = None

    @classmethod
    def parse(cls, pieces: Mapping[str, bytes], folder: str) -> Lock:
        """Both sides of a merge conflict are read."""
        lock = cls()
        for name, content in pieces.items():
            lock._read(File(f"{folder}/{name}", content.decode("utf-8-sig", errors="replace")))
        return lock

    def vouches_for(self, path: str, found: bytes, generated: bytes | None = None) -> bool:
        """Whether a file holds no edit. A merge may join the paragraphs of several runs."""
        known = self.files.get(path, ())
        if digest(found) in known:
            return True
        if IN_PARAGRAPHS not in known:
            return False
        present = _paragraphs_in(path, found)
        wanted = _paragraphs_in(path, generated) if generated else set()
        is_cut = not (wanted - present).isdisjoint(self.paragraphs) and not self.conflict
        return not is_cut and present - wanted <= self.paragraphs

    def _read(self, file: File) -> None:
        for number, line in enumerate(file.text.splitlines(), 1):
            kind, _, rest = line.partition(" ")
            if kind in ("#", "") or self._add(kind, rest):
                continue
            if kind == "version":
                message = f"this lock file has format version {rest}: upgrade gitopsmith"
                raise error(message, Place(file, number))
            if not _CONFLICT.match(line):
                help = "restore the file from git"
                raise error("this line of the lock file is not valid", Place(file, number), help)
            self.conflict = self.conflict or Place(file, number)

    def _add(self, kind: str, rest: str) -> bool:
        if kind == "paragraphs":
            self.paragraphs.update(rest.split())
        elif kind == "install" and len(words := rest.split(" ", 7)) == 8:
            service, entry, protection, *identity = words
            self.installed.append(Installed(service, entry, protection == "protected", *identity))
        elif kind in ("file", "carried"):
            path, _, found = rest.rpartition(" ")
            if _UNSAFE_PATH.search(path) or path.count("/") > _DEEPEST:
                return False
            if kind == "carried":
                self.carried[path] = found
            else:
                self.files[path] = (*self.files.get(path, ())[-_MOST_DIGESTS:], found)
        elif kind == "rank" and (ranked := re.fullmatch(r"(\S+) (\d{1,9})", rest)):
            self.ranks.setdefault(ranked[1], int(ranked[2]))
        elif kind == "version" and rest in ("1", "2", "3"):
            self.versions.add(int(rest))
        else:
            return (kind, rest.count(" ")) in (("lane", 1), ("rendered", 0))
        return True
