"""The files that a kustomization reads. Fleet builds it over the bundle's files alone."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from gitopsmith.base.yaml.nodes import list_at, scalars
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.scan.model import BundleFolder
from gitopsmith.engines.scanning.reader import RepoReader, join
from gitopsmith.resolve.folders import KUSTOMIZATIONS

KUSTOMIZATION = "kustomization.yaml"
_REMOTE = re.compile(r".*(://|::)|[\w.-]+@|[\w-]+(\.[\w-]+)+/")
_NO_PATHS = ("namespace", "namePrefix", "nameSuffix", "name", "kind", "apiVersion", "literals")


def is_remote(address: str) -> bool:
    return bool(_REMOTE.match(address))


class Build(NamedTuple):
    used: list[str]  # names in the bundle
    lacking: list[tuple[str, Node]]  # what it needs and the bundle lacks, and where that is named


def files_of_build(reader: RepoReader, folder: BundleFolder, start: str) -> Build:
    used, lacking, pending = {start}, [], [start]
    while pending:
        name = pending.pop()
        for document in reader.parse(folder.files[name]).documents:
            needed = set(_needed(document))
            # Any text may name a file, since plugins and transformers have fields of their own.
            for key, node in scalars(document):
                if key in _NO_PATHS or not node.text:
                    continue
                text = node.text.rpartition("=")[2] if key == "files" else node.text
                named = join(".", posixpath.dirname(name), text)
                inner = (join(named, spelling) for spelling in KUSTOMIZATIONS)
                nested = next((each for each in inner if each in folder.files), None)
                if named in folder.files:
                    used.add(named)
                elif nested and nested not in used and key not in ("value", "path"):
                    used.add(nested)
                    pending.append(nested)
                elif not nested and node in needed and not is_remote(text):
                    lacking.append((named, node))
    return Build(sorted(used), lacking)


def _needed(kustomization: Node) -> Iterator[Node]:
    """The paths without which the build fails."""
    for key in ("resources", "bases", "components"):
        yield from list_at(kustomization, key)
    yield from filter(None, (patch.get("path") for patch in list_at(kustomization, "patches")))
    for key in ("configMapGenerator", "secretGenerator"):
        for generator in list_at(kustomization, key):
            yield from list_at(generator, "files") + list_at(generator, "envs")
