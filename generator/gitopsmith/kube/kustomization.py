"""A kustomization, and what it reads: resources, bases, components, patches and other files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gitopsmith.base.yaml.nodes import list_at, map_at, scalars
from gitopsmith.base.yaml.read import Node
from gitopsmith.problems.documents import readable_documents

KUSTOMIZATION = "kustomization.yaml"
KUSTOMIZATIONS = (KUSTOMIZATION, "kustomization.yml", "Kustomization")

# The fields whose entries each name a file, a folder with a kustomization, or a remote base.
RESOURCE_FIELDS = ("resources", "bases")
OBJECT_FIELDS = (*RESOURCE_FIELDS, "components")
PLUGIN_FIELDS = ("generators", "transformers", "validators")
BASE_FIELDS = (*OBJECT_FIELDS, *PLUGIN_FIELDS)

PATCH_FIELDS = ("patches", "patchesStrategicMerge", "patchesJson6902")
# A kustomization with this text may drop any of its objects.
DELETING_PATCH = re.compile(rb"""\$patch["']?: *["']?delete""")

_REMOTE = re.compile(
    r"[\w+]+://|git::|[A-Za-z][\w-]*@[\w.-]+(:|\.[a-z]{2,}/)|(github|gitlab)\.com[:/]"
)
_NEVER_PATHS = ("namespace", "namePrefix", "nameSuffix", "name", "kind", "apiVersion", "literals")


def is_remote(address: str) -> bool:
    """Whether kustomize fetches an entry: a URL, `user@host:path`, or a path on a known forge."""
    return bool(_REMOTE.match(address))


class YamlFiles(Protocol):
    """The files that a kustomization can read. Nothing here raises."""

    def is_file(self, path: str) -> bool: ...

    def real(self, path: str) -> str:
        """The path with its symlinks resolved."""

    def content(self, path: str) -> bytes:
        """A file's bytes, or none if it cannot be read."""

    def documents(self, path: str) -> list[Node]:
        """A file's YAML documents, or none if it cannot be read."""


class FilesInMemory:
    """`YamlFiles` for contents that have been read already, by path."""

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self._contents = contents
        self._documents: dict[str, list[Node]] = {}

    def is_file(self, path: str) -> bool:
        return path in self._contents

    def real(self, path: str) -> str:
        return path

    def content(self, path: str) -> bytes:
        return self._contents.get(path, b"")

    def documents(self, path: str) -> list[Node]:
        if path not in self._contents:
            return []
        if path not in self._documents:
            self._documents[path] = readable_documents(self.content(path), path)
        return self._documents[path]


class NamedPath(NamedTuple):
    """A scalar of a kustomization, with the path that it names from the top of the files."""

    node: Node
    path: str


class KustomizePatch(NamedTuple):
    entry: Node
    path: str  # empty if the patch is written inline
    content: bytes


@dataclass(frozen=True, eq=False)
class Kustomization:
    """One kustomization file. Its bases are loaded from the same files when they are asked for."""

    files: YamlFiles
    path: str
    document: Node

    @classmethod
    def load(cls, files: YamlFiles, folder: str) -> Kustomization | None:
        """The kustomization in a folder, or None if there is none that can be read."""
        for name in KUSTOMIZATIONS:
            path = posixpath.normpath(f"{folder}/{name}")
            if files.is_file(path) and (documents := files.documents(path)):
                return cls(files, path, documents[0])
        return None

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path) or "."

    def locate(self, name: str) -> str:
        """The path, from the top of the files, of a name that this kustomization uses."""
        return posixpath.normpath(posixpath.join(self.folder, name))

    def listed(self, *fields: str) -> list[Node]:
        """The items of some of its lists. Kustomize reads a field's name in any case."""
        keys = map_at(self.document)
        spellings = [key for field in fields for key in keys if key.casefold() == field.casefold()]
        return [item for key in spellings for item in list_at(self.document, key)]

    def entries(self, *fields: str) -> list[NamedPath]:
        """The paths in some of its `BASE_FIELDS`. A plugin that is written inline is no path."""
        items = self.listed(*fields)
        return [self._named(item) for item in items if item.text and "\n" not in item.text]

    def base(self, entry: NamedPath) -> Kustomization | None:
        """The kustomization in the folder that an entry names, if it names one."""
        return Kustomization.load(self.files, self.files.real(entry.path))

    def walk(self, fields: Collection[str] = OBJECT_FIELDS) -> Iterator[NamedPath]:
        """Each entry at any depth, once for each real path, in the order of a build.

        A folder is looked into only after its entry has been yielded.
        """
        seen = {self.files.real(self.folder)}
        pending = self.entries(*fields)[::-1]
        while pending:
            entry = pending.pop()
            if (real := self.files.real(entry.path)) not in seen:
                seen.add(real)
                yield entry
                if base := self.base(entry):
                    pending += base.entries(*fields)[::-1]

    def with_bases(self, fields: Collection[str] = OBJECT_FIELDS) -> list[Kustomization]:
        """The kustomization itself, and each one that it builds on at any depth."""
        return [self, *filter(None, map(self.base, self.walk(fields)))]

    def resource_files(self) -> list[str]:
        """The files of objects that it lists, directly or through its bases and components."""
        return [entry.path for entry in self.walk() if self.files.is_file(entry.path)]

    def patches(self) -> list[KustomizePatch]:
        """The kustomization's own patches of every kind, from files or inline."""
        patches = []
        for entry in self.listed(*PATCH_FIELDS):
            written = entry.get("patch") or entry.get("path") or entry
            if entry.get("patch") or "\n" in written.text or written.text.startswith("{"):
                patches.append(KustomizePatch(entry, "", written.text.encode()))
            else:
                path = self.locate(written.text)
                patches.append(KustomizePatch(entry, path, self.files.content(path)))
        return patches

    def generator_files(self, generator: Node) -> list[NamedPath]:
        """The files that one item of `configMapGenerator` or `secretGenerator` reads."""
        sources = [*list_at(generator, "envs"), *list_at(generator, "files")]
        if single := generator.get("env"):
            sources.append(single)
        return list(map(self._named_after_key, sources))

    def required_paths(self) -> list[NamedPath]:
        """The files and folders that it names itself, and without which its build fails."""
        required = self.entries(*OBJECT_FIELDS)
        required += [
            self._named(path) for patch in self.listed("patches") if (path := patch.get("path"))
        ]
        for generator in self.listed("configMapGenerator", "secretGenerator"):
            required += self.generator_files(generator)
        return [named for named in required if not is_remote(named.node.text)]

    def possible_paths(self) -> list[NamedPath]:
        """Each text that could name a file, here or in a plugin's file: plugins have any fields."""
        documents = [self.document]
        for plugin in self.entries(*PLUGIN_FIELDS):
            documents += self.files.documents(plugin.path)
        return [
            self._named_after_key(node) if key == "files" else self._named(node)
            for document in documents
            for key, node in scalars(document)
            if node.text and key not in _NEVER_PATHS
        ]

    def _named(self, node: Node) -> NamedPath:
        return NamedPath(node, self.locate(node.text))

    def _named_after_key(self, node: Node) -> NamedPath:
        """The path in a generator's `KEY=PATH`, or in its plain `PATH`."""
        return NamedPath(node, self.locate(node.text.rpartition("=")[2]))


def kustomizations_among(files: YamlFiles, paths: Collection[str]) -> list[Kustomization]:
    """The kustomization of each folder in which some of the paths name one."""
    folders = (posixpath.dirname(path) or "." for path in paths if is_kustomization_file(path))
    loaded = (Kustomization.load(files, folder) for folder in dict.fromkeys(folders))
    return list(filter(None, loaded))


def is_kustomization_file(path: str) -> bool:
    return posixpath.basename(path) in KUSTOMIZATIONS
