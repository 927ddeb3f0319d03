"""The secrets that helm or kustomize is given."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from gitopsmith.documents import read_document
from gitopsmith.errors import GitopsmithError, Problems
from gitopsmith.places import File
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import KUSTOMIZATIONS, Kustomization, LocalChart
from gitopsmith.secrecy.files import spans_in_file
from gitopsmith.secrecy.trees import Finder
from gitopsmith.yaml.nodes import list_at
from gitopsmith.yaml.read import Node


def secrets_of(deployment: Deployment) -> frozenset[str]:
    """Those that helm or kustomize is given, and so may quote in a complaint."""
    settings, found = deployment.settings, Finder().secrets(deployment.values, "")
    for folder in settings.local_chart, settings.kustomization:
        if folder:
            found |= _secrets_in(folder)
    return found


@lru_cache(maxsize=64)
def _secrets_in(folder: LocalChart | Kustomization) -> set[str]:
    found: set[str] = set()
    inputs = generator_inputs(folder.files)
    for path, content in folder.files.items():
        text = content.decode(errors="replace")
        if path in inputs:
            found.update(line.split("=", 1)[-1] for line in text.splitlines())
        elif "\0" not in text:
            found.update(text[start:end] for start, end in spans_in_file(File(path, text)))
    return found


def generator_inputs(files: Mapping[str, bytes]) -> set[str]:
    """The files of which kustomize makes a Secret's data."""
    found = set()
    for path, content in files.items():
        folder, name = posixpath.split(path)
        if name in KUSTOMIZATIONS:
            with suppress(GitopsmithError):  # then kustomize makes nothing of it either
                for entry in _inputs(read_document(content, path, Problems())):
                    file_name = entry.text.split("=")[-1]  # it may be KEY=FILE
                    found.add(posixpath.normpath(posixpath.join(folder, file_name)))
    return found


def _inputs(kustomization: Node) -> Iterator[Node]:
    for generator in list_at(kustomization, "secretGenerator"):
        yield from list_at(generator, "envs")
        yield from list_at(generator, "files")
        if single := generator.get("env"):
            yield single
