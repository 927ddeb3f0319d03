"""Read a repo that may be broken."""

import json
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache

from gitopsmith.base.place import File
from gitopsmith.base.yaml.read import Node
from gitopsmith.kube.chart import Chart, HelmIgnore
from gitopsmith.kube.chart_template import ChartTemplate
from gitopsmith.kube.kustomization import Kustomization
from gitopsmith.kube.object import MANIFEST_SUFFIXES
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems
from gitopsmith.problems.secrecy.finder import hidden_message
from gitopsmith.system.source import Kind, Source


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


class RepoReader:
    """A repo for a scanner. Nothing here raises, and each manifest is read and parsed once."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.kind = cache(self._kind)
        self.entries = cache(self._entries)
        self.files = cache(self._files)
        self.mentioning = cache(self._mentioning)
        self.template = cache(self._template)
        self.real = cache(self._real)
        self._manifest = cache(source.read)
        self._parsed = cache(self._parse)

    def _kind(self, path: str) -> Kind | None:
        """Whether a path is a file or a folder. None if it is neither, or outside the repo."""
        with suppress(GitopsmithError):
            return self.source.kind(path)
        return None

    def _real(self, path: str) -> str:
        """The path with its symlinks resolved."""
        with suppress(GitopsmithError):
            return self.source.real(path)
        return path

    def _entries(self, folder: str) -> dict[str, Kind | None]:
        """What lies directly in a folder, sorted by name."""
        with suppress(GitopsmithError):
            return {name: self.kind(join(folder, name)) for name in self.source.names(folder)}
        return {}

    def is_file(self, path: str) -> bool:
        return self.kind(path) == "file"

    def documents(self, path: str) -> list[Node]:
        return self.parse(path).documents

    def kustomization(self, folder: str) -> Kustomization | None:
        return Kustomization.load(self, folder)

    def chart(self, folder: str) -> Chart:
        """A chart's Chart.yaml and values.yaml. For its other files, see `templates`."""
        names = ("Chart.yaml", "values.yaml")
        return Chart(folder, {name: self.content(join(folder, name)) for name in names})

    def templates(self, chart_folder: str) -> list[ChartTemplate]:
        """The files in a chart's templates/, less those that the `helm` program ignores."""
        ignore = HelmIgnore(self.content(join(chart_folder, ".helmignore")))
        templates = []
        for path in self.files(join(chart_folder, "templates")):
            name = posixpath.relpath(path, chart_folder)
            if "/." not in name and not ignore.covers(name):
                templates.append(self.template(path))
        return templates

    def _template(self, path: str) -> ChartTemplate:
        return ChartTemplate(File.decode(self.real(path), self.content(path)))

    def children(self, folder: str, kind: Kind) -> list[str]:
        entries = self.entries(folder)
        return [join(folder, name) for name in entries if entries[name] == kind]

    def _files(self, folder: str = ".") -> list[str]:
        """Every file below a folder. As in Go's walk, a symlink to a folder is not followed."""
        real = self.real(folder)
        paths = []
        for name, kind in self.entries(folder).items():
            path = join(folder, name)
            if kind == "file":
                paths.append(path)
            elif kind and self.real(path) == join(real, name):
                paths += self.files(path)
        return paths

    def _mentioning(self, mark: bytes) -> list[str]:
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
        return self._manifest(path) if path.endswith(MANIFEST_SUFFIXES) else self.source.read(path)

    def parse(self, path: str) -> Parsed:
        """A YAML file. Places name the real file, so a fault behind symlinks is one finding."""
        return self._parsed(self.real(path))

    def parse_objects(self, path: str) -> Parsed:
        """A manifest with its last line ended, as the engines do. A block of text shows that."""
        is_ended = self.content(path)[-1:] in (b"\n", b"")
        return self.parse(path) if is_ended else self._parsed(self.real(path), b"\n")

    def _parse(self, path: str, ending: bytes = b"") -> Parsed:
        problems = Problems()
        file = File(path)
        try:
            content = self._read(path) + ending
            file = File.decode(path, content)
            documents = read_documents(content, path, problems)
        except GitopsmithError as failure:
            first = failure.problems[0]
            first.message = hidden_message(first.message, first.place)  # inspect prints it alone
            return Parsed(file, [], first)
        return Parsed(file, documents, None, tuple(problems))


@lru_cache(maxsize=256)  # Applications share most of their paths
def join(*parts: str) -> str:
    """A path, as Go's filepath.Join makes it: a part that starts with / does not start afresh."""
    return posixpath.normpath("/".join(filter(None, parts)))
