"""The objects that a kustomization or a chart makes, each placed in the file that it comes from."""

import posixpath
from functools import reduce
from typing import Protocol

from gitopsmith.base.place import File, Place
from gitopsmith.base.trees import Map, merged
from gitopsmith.base.yaml.nodes import as_go, texts_at, with_data
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.scanning.reader import RepoReader, join
from gitopsmith.engines.scanning.root import Root
from gitopsmith.kube.chart import by_template
from gitopsmith.kube.kustomization import KUSTOMIZATIONS
from gitopsmith.kube.object import MANIFEST_SUFFIXES, objects
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.memo import Memo
from gitopsmith.problems.problem import GitopsmithError, Problems, error, suggest
from gitopsmith.resolve.folders import LocalChart, LocalKustomization, RepoFolders
from gitopsmith.system.source import with_unix_newlines


class Programs(Protocol):
    """They run offline, and raise GitopsmithError."""

    def kustomize(self, kustomization: LocalKustomization, more: Map) -> bytes:
        """`more` joins its kustomization.yaml. What would have to be fetched is left out."""

    def helm(self, chart: LocalChart, values: Map, release: str, namespace: str) -> bytes: ...


class _AsTheyAre(RepoFolders):
    """Nothing is copied into a spec here, so an encrypted file does no harm."""

    def _read(self, path: str, place: Place) -> bytes:
        return with_unix_newlines(self._source.read(path, place))


class Builds:
    """Each is made once, so that all who ask get the same nodes."""

    def __init__(self, reader: RepoReader, root: Root, programs: Programs | None) -> None:
        self._reader, self._root, self._programs, self._once = reader, root, programs, Memo()
        self._folders = _AsTheyAre(reader.source, Problems())

    def inputs(self, folder: str) -> LocalKustomization:
        return self._once(
            ("inputs", folder), self._folders.kustomization, folder, Place(File(folder))
        )

    def kustomization(self, folder: str, more: Map | None = None) -> list[Node]:
        return self._once((folder, repr(more or {})), self._kustomization, folder, more or {})

    def chart(self, folder: str, values: Map, release: str, namespace: str) -> list[Node]:
        key = folder, repr(values), release, namespace
        return self._once(key, self._chart, folder, values, release, namespace)

    def at_root(self) -> list[Node]:
        """The objects of `--root`."""
        reader, root = self._reader, self._root
        path = join(".", root.path)
        if not reader.kind(path):
            folder, name = posixpath.split(path)
            help = suggest(name, reader.entries(folder or ".")) or "it starts at the repo's top"
            raise error(f"--root {root.path} is not in the repo", help=help)
        if posixpath.basename(path) in (*KUSTOMIZATIONS, "Chart.yaml"):
            path = posixpath.dirname(path) or "."
        if reader.kind(join(path, "Chart.yaml")):
            values: Map = reduce(merged, map(self._values, root.values), {})
            return self.chart(path, values, posixpath.basename(path).strip(".") or "root", "argocd")
        if root.values:
            raise error(f"--values goes with a chart, and {root.path} has no Chart.yaml")
        if reader.entries(path).keys() & KUSTOMIZATIONS:
            return self.kustomization(path)
        if reader.kind(path) == "file":
            return list(objects(self._whole(path)))
        return self.written(
            [each for each in reader.files(path) if each.endswith(MANIFEST_SUFFIXES)]
        )

    def written(self, paths: list[str]) -> list[Node]:
        return list(objects(node for path in paths for node in self._reader.parse(path).documents))

    def _whole(self, path: str) -> list[Node]:
        parsed = self._reader.parse(join(".", path))
        if parsed.failure:
            raise error(parsed.failure.message, parsed.failure.place, parsed.failure.help)
        return parsed.documents

    def _values(self, path: str) -> Map:
        return reduce(merged, map(as_go, self._whole(path)), {})

    def _run(self) -> Programs:
        if self._programs is None:
            raise error("it is not built here")
        return self._programs

    def _kustomization(self, folder: str, more: Map) -> list[Node]:
        inputs = self.inputs(folder)
        output = self._run().kustomize(inputs, more)
        paths = [each for each in inputs.files if each.endswith(MANIFEST_SUFFIXES)]
        by_name: dict[tuple[str, ...], list[Node]] = {}
        for node in self.written(paths):
            by_name.setdefault(_identity(node), []).append(node)
        home = self._reader.parse(self._kustomization_file(folder)).file
        built = []
        for node in objects(read_documents(output, f"the build of {folder}", Problems())):
            # Its patches have its name too, and are smaller.
            origin = max(by_name.get(_identity(node), ()), key=_size, default=Node(None, home))
            built.append(_grafted(node, origin))
        return built

    def _kustomization_file(self, folder: str) -> str:
        return next(filter(self._reader.kind, (join(folder, each) for each in KUSTOMIZATIONS)))

    def _chart(self, folder: str, values: Map, release: str, namespace: str) -> list[Node]:
        chart = self._folders.chart(folder, Place(File(folder)))
        output = self._run().helm(chart, values, release, namespace)
        documents = ((name.partition("/")[2], text) for name, text in by_template(output))
        return [
            _grafted(node, Node(None, File(join(folder, name))))
            for name, text in documents
            for node in objects(_documents(name, text))
        ]


def _documents(template: str, output: bytes) -> list[Node]:
    """One that is beyond our reader is passed over, unless it may hold an engine's object."""
    try:
        return read_documents(output, f"the output of {template}", Problems())
    except GitopsmithError:
        if b"argoproj.io/" in output or b"fleet.cattle.io/" in output:
            raise
        return []


def _identity(node: Node) -> tuple[str, ...]:
    return tuple(texts_at(node, "kind", "metadata.name"))


def _size(node: Node) -> int:
    return len(repr(node.plain()))


def _grafted(built: Node, origin: Node) -> Node:
    """The built data, each part at the place of its counterpart, or of the nearest one above."""
    if isinstance(built.data, dict):
        known = origin.data if isinstance(origin.data, dict) else {}
        absent = with_data(origin, None, {})
        order = [*filter(built.data.__contains__, known), *built.data]  # kustomize sorts keys
        data = {
            key: _grafted(built.data[key], known.get(key, absent)) for key in dict.fromkeys(order)
        }
        keys = {key: _grafted(built.keys[key], origin.keys.get(key, absent)) for key in data}
        return with_data(origin, data, keys)
    if isinstance(built.data, list):
        listed = origin.data if isinstance(origin.data, list) else []
        places = [*listed, *[with_data(origin, None, {})] * len(built.data)]
        return with_data(origin, list(map(_grafted, built.data, places)), {})
    if repr(built.data) == repr(origin.data) and origin.text:
        return origin
    node = with_data(origin, built.data, {})
    node.text, node.bare = built.text, built.bare
    return node
