"""Reading a repo that may be broken, and the checks that both engines share."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from gitopsmith.documents import read_documents
from gitopsmith.engines.scanning import rules
from gitopsmith.engines.scanning.rules import Finding
from gitopsmith.errors import GitopsmithError, Problem, Problems, nearest
from gitopsmith.places import File, Place
from gitopsmith.secrecy.files import hidden_message
from gitopsmith.source import Kind, Source
from gitopsmith.yaml.nodes import scalars
from gitopsmith.yaml.read import Node
from gitopsmith.yaml.scalars import loses_spelling, spell
from gitopsmith.yaml.write import double_quoted

RULES = (
    rules.INVALID_YAML,
    rules.DUPLICATE_KEY,
    rules.UNKNOWN_KEY,
    rules.MISPLACED_KEY,
    rules.WRONG_TYPE,
    rules.IGNORED_OPTION,
    rules.RETYPED_SCALAR,
    rules.NAME_TOO_LONG,
    rules.UNPINNED_CHART,
    rules.MISSING_PATH,
    rules.UNKNOWN_CLUSTER,
)
MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
RELEASE_LIMIT = 53
LABEL_LIMIT = 63

_EXACT_VERSION = re.compile(r"=?\s*v?\d+\.\d+\.\d+(-[\w.-]+)?([+_][\w.-]+)?|.*sha256:\w+")
_MEANT_AS_TYPED = re.compile(
    r"""(?i:yes|no|on|off)
    | 0[oO]?[0-7]{3,4} | 0[xX]\w+                # modes and masks
    | -?\d+\.0+ | [-+]?0?\.\d+                  # 1.0, 0.50 and .5, but not 1.10
    | \d(\.\d+)?[eE][-+]?\d\d? | \d+(_\d{3})+   # 1e9 and 1_000, but not the hash 1234e56
    """,
    re.VERBOSE,
)
_HOLDS_TEXT = re.compile(r"(?i).*(tag|version|country|region|locale|lang(uage)?|password)|.*\bid")


@dataclass(frozen=True)
class Parsed:
    """A YAML file: its documents, or else the `failure` that makes it unreadable."""

    file: File
    documents: list[Node]
    failure: Problem | None = None
    duplicates: tuple[Problem, ...] = ()

    @property
    def is_beyond_us(self) -> bool:
        """Whether the failure is our reader's alone: a tag, a limit, or JSON that is not YAML."""
        if not self.failure:
            return False
        with suppress(ValueError, RecursionError):
            json.loads(self.file.text)
            return True
        return bool(re.search("YAML tag|the limit of", self.failure.message))


class Reader:
    """A repo for a scanner. Nothing here raises, and each manifest is read and parsed once."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._parsed: dict[str, Parsed] = {}
        self._kinds: dict[str, Kind | None] = {}
        self._real: dict[str, str] = {}
        self._entries: dict[str, dict[str, Kind | None]] = {}
        self._manifests: dict[str, bytes] = {}

    @classmethod
    def of(cls, source: Source | Reader) -> Reader:
        """Scans that are given one Reader share what it has read."""
        return source if isinstance(source, Reader) else cls(source)

    def kind(self, path: str) -> Kind | None:
        """None also for what lies outside the repo."""
        if path not in self._kinds:
            self._kinds[path] = None
            with suppress(GitopsmithError):
                self._kinds[path] = self.source.kind(path)
        return self._kinds[path]

    def real(self, path: str) -> str:
        """The path with its symlinks resolved."""
        if path not in self._real:
            self._real[path] = path
            with suppress(GitopsmithError):
                self._real[path] = self.source.real(path)
        return self._real[path]

    def entries(self, folder: str) -> dict[str, Kind | None]:
        """What lies directly in a folder, sorted by name."""
        if folder not in self._entries:
            try:
                names = self.source.names(folder)
            except GitopsmithError:
                names = []
            self._entries[folder] = {name: self.kind(join(folder, name)) for name in names}
        return self._entries[folder]

    def files(self, folder: str = ".") -> Iterator[str]:
        """Every file below a folder. As in Go's walk, a symlink to a folder is not followed."""
        real = self.real(folder)
        for name, kind in self.entries(folder).items():
            path = join(folder, name)
            if kind == "file":
                yield path
            elif kind and self.real(path) == join(real, name):
                yield from self.files(path)

    def mentioning(self, mark: bytes) -> list[str]:
        """The real paths of the YAML and JSON files that hold some text."""
        paths = (path for path in self.files() if path.endswith(MANIFEST_SUFFIXES))
        return list(dict.fromkeys(self.real(path) for path in paths if mark in self.content(path)))

    def content(self, path: str) -> bytes:
        """A file's bytes; none if it cannot be read."""
        try:
            return self._read(path)
        except GitopsmithError:
            return b""

    def _read(self, path: str) -> bytes:
        if not path.endswith(MANIFEST_SUFFIXES):
            return self.source.read(path)
        if path not in self._manifests:
            self._manifests[path] = self.source.read(path)
        return self._manifests[path]

    def parse(self, path: str) -> Parsed:
        """Places name the real file, so that one fault behind many symlinks is one finding."""
        path = self.real(path)
        if path not in self._parsed:
            self._parsed[path] = self._parse(path)
        return self._parsed[path]

    def _parse(self, path: str) -> Parsed:
        problems, file = Problems(), File(path)
        try:
            content = self._read(path)
            file = File(path, content.decode("utf-8-sig", "replace"))
            documents = read_documents(content, path, problems)
        except GitopsmithError as failure:
            first = failure.problems[0]
            first.message = hidden_message(first.message, first.place)  # inspect prints it alone
            return Parsed(file, [], first)
        return Parsed(file, documents, None, tuple(problems))


def join(*parts: str) -> str:
    """As Go's filepath.Join: a later part that starts with a slash does not start afresh."""
    return posixpath.normpath("/".join(filter(None, parts)))


def yaml_faults(parsed: Parsed) -> Iterator[Finding]:
    """For a file that the engine reads: that it is not YAML, or its duplicate keys."""
    whole = Place(parsed.file)
    if failure := parsed.failure:
        yield rules.INVALID_YAML.at(failure.place or whole, failure.message, failure.help)
    for each in parsed.duplicates:
        message = f"{each.message}: the earlier value is dropped"
        yield rules.DUPLICATE_KEY.at(each.place or whole, message, each.help)


def retyped_scalars(values: Node | None) -> Iterator[Finding]:
    """Values that reach a chart as something other than what was typed.

    `enabled: yes`, `mode: 0644` and `ratio: 1.0` mean what their authors meant, so such forms
    count only under a key that holds text.
    """
    yield from _boolean_keys(values)
    for key, node in scalars(values):
        if not node.bare or not loses_spelling(node.text, node.data):
            continue
        if _HOLDS_TEXT.fullmatch(key) or not _MEANT_AS_TYPED.fullmatch(node.text):
            yield retyped(node)


def _boolean_keys(node: Node | None) -> Iterator[Finding]:
    if node and isinstance(node.data, dict | list):
        for key in node.keys.values():
            if isinstance(key.data, bool) and loses_spelling(key.text, key.data):
                yield retyped(key)
        for child in node.data.values() if isinstance(node.data, dict) else node.data:
            yield from _boolean_keys(child)


def retyped(node: Node) -> Finding:
    message = f"{node.text} is read as {spell(node.data)}"
    mend = f"if it is text, write {double_quoted(node.text)}"
    return rules.RETYPED_SCALAR.at(node.place, message, mend)


def unpinned_chart(chart: str, version: str, place: Place) -> Iterator[Finding]:
    """For a chart from a Helm or OCI repository."""
    if not _EXACT_VERSION.fullmatch(version.strip()):
        has = f"the version range {version}" if version else "no version"
        message = f"chart {chart} has {has}, so it can be upgraded with no change to it in git"
        yield rules.UNPINNED_CHART.at(place, message, "name one exact version, such as 1.2.3")


def long_name(what: str, name: str, limit: int, place: Place) -> Iterator[Finding]:
    """`what` is a noun, such as "release name"."""
    if len(name) > limit:
        message = f"the {what} {name} has {len(name)} characters, and is refused above {limit}"
        yield rules.NAME_TOO_LONG.at(place, message, "shorten it")


def unknown_cluster(
    what: str, name: Node, known: Collection[str], outcome: str
) -> Iterator[Finding]:
    """`what` is a noun, such as "group"."""
    if name.text and name.text not in known:
        message = f"the export holds no {what} {name.text}, so {outcome}"
        match = nearest(name.text, known)
        mend = f"did you mean {match}?" if match else "correct it, or export all your clusters"
        yield rules.UNKNOWN_CLUSTER.at(name.place, message, mend)


def installation(place: Place) -> str:
    """One repo may serve several installations of an engine. A folder is taken to serve one."""
    return posixpath.dirname(place.file.name)


def exported_installations(reaching: Iterable[tuple[Place, bool]]) -> set[str]:
    """Given objects and whether each reaches an exported cluster: which do, or the only one."""
    found = {(installation(place), reaches) for place, reaches in reaching}
    every = {name for name, _ in found}
    return every if len(every) == 1 else {name for name, reaches in found if reaches}
