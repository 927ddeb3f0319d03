"""The files that a kustomization reads. Fleet builds it over the bundle's files alone."""

import posixpath
from typing import NamedTuple

from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.scan.model import BundleFolder
from gitopsmith.engines.scanning.reader import RepoReader
from gitopsmith.kube.kustomization import BASE_FIELDS, Kustomization, NamedPath


class Build(NamedTuple):
    used: list[str]  # names in the bundle
    lacking: list[NamedPath]  # what it needs and the bundle lacks


class _BundleFiles:
    """The files that a bundle carries, by their names in it."""

    def __init__(self, reader: RepoReader, folder: BundleFolder) -> None:
        self._reader = reader
        self._paths = folder.files

    def is_file(self, path: str) -> bool:
        return path in self._paths

    def real(self, path: str) -> str:
        return path

    def content(self, path: str) -> bytes:
        return self._reader.content(self._paths[path]) if self.is_file(path) else b""

    def documents(self, path: str) -> list[Node]:
        return self._reader.documents(self._paths[path]) if self.is_file(path) else []


def files_of_build(reader: RepoReader, folder: BundleFolder, start: str) -> Build:
    """What the build of the kustomization file `start` uses of the bundle, and what it lacks."""
    files = _BundleFiles(reader, folder)
    used, lacking = {start}, []
    root = Kustomization.load(files, posixpath.dirname(start) or ".")
    for kustomization in root.with_bases(BASE_FIELDS) if root else []:
        used.add(kustomization.path)
        used.update(path for _, path in kustomization.possible_paths() if files.is_file(path))
        for required in kustomization.required_paths():
            if not files.is_file(required.path) and not kustomization.base(required):
                lacking.append(required)
    return Build(sorted(used), lacking)
