"""The objects that an Application is sure to deploy as they are written.

Nothing is built, since that takes a process for each folder. So an object that a kustomization
may change is left out, and of a chart only `crds/` is known.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from gitopsmith.base.yaml.nodes import at, is_true, list_at, map_at, scalars, text_at, texts_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.scan import Application, AppSource, ArgoScan
from gitopsmith.engines.scanning.reader import MANIFEST_SUFFIXES, join
from gitopsmith.resolve.folders import KUSTOMIZATIONS

_PATCHES = ("patches", "patchesStrategicMerge", "patchesJson6902")
_CHANGE_ANYTHING = ("components", "transformers", "replacements", "namePrefix", "nameSuffix")
_HOOKS = {"argocd.argoproj.io/hook", "helm.sh/hook"}
_KIND = re.compile(r"""^["']?kind["']?: *["']?(\w+)""", re.MULTILINE)


class Deployed(NamedTuple):
    node: Node
    group: str
    kind: str
    name: str
    namespace: str  # empty for the Application's

    @property
    def is_hook(self) -> bool:
        return not _HOOKS.isdisjoint(map_at(self.node, "metadata.annotations"))

    def __str__(self) -> str:
        return f"the {self.kind} {self.name}"


@dataclass(eq=False)
class ObjectSource:
    """The objects of one file or folder. Applications share it, so it serves as a cache key."""

    objects: list[Deployed]
    is_kustomized: bool = False


class ApplicationContents:
    def __init__(self, scan: ArgoScan) -> None:
        self._reader = scan.reader
        self._file, self._crds = cache(self._read_file), cache(self._read_crds)
        self._folders: dict[str, ObjectSource] = {}
        self._with_options: dict[tuple[str, str], ObjectSource] = {}
        sure = (each for each in scan.applications if not each.kustomized_by and not each.blocked)
        self.parts: dict[Application, list[ObjectSource]] = {
            each: [part for source in each.sources for part in self.of(source) if part.objects]
            for each in sure
        }

    def of(self, source: AppSource) -> Iterator[ObjectSource]:
        folder = source.path or "."
        if not source.local or source.faults:
            return
        if source.kind == "directory":
            yield from map(self._file, source.files)
        elif source.kind == "helm" and not is_true(source.node, "helm.skipCrds"):
            yield from self._crds(folder)
        elif source.kind == "kustomize":
            key = folder, repr(source.options)
            if key not in self._with_options:
                objects = self._kustomization(folder).objects
                spared = self._spared(objects, at(source.node, "kustomize"), folder)
                self._with_options[key] = ObjectSource(spared, is_kustomized=True)
            yield self._with_options[key]

    def kustomization_in(self, folder: str) -> Node | None:
        names = (name for name in KUSTOMIZATIONS if name in self._reader.entries(folder))
        documents = (x for name in names for x in self._reader.parse(join(folder, name)).documents)
        return next(documents, None)

    def _read_file(self, path: str) -> ObjectSource:
        objects = []
        for node in self._reader.builds.written([path]) if not path.endswith(".jsonnet") else ():
            version, kind = texts_at(node, "apiVersion", "kind")
            name, namespace = texts_at(node, "metadata.name", "metadata.namespace")
            marks = map_at(node, "metadata.annotations")
            if version and kind and "config.kubernetes.io/local-config" not in marks:
                objects.append(Deployed(node, version.rpartition("/")[0], kind, name, namespace))
        return ObjectSource(objects)

    def _read_crds(self, chart: str) -> list[ObjectSource]:
        paths = self._reader.files(join(chart, "crds"))
        return [self._file(path) for path in paths if path.endswith(MANIFEST_SUFFIXES)]

    def _kustomization(self, folder: str) -> ObjectSource:
        folder = self._reader.real(folder)
        if folder not in self._folders:
            self._folders[folder] = ObjectSource([])  # what a cycle gets
            node, objects = self.kustomization_in(folder), []
            for entry in list_at(node, "resources") + list_at(node, "bases"):
                path = join(folder, entry.text)
                if kind := self._reader.kind(path):
                    objects += (self._file if kind == "file" else self._kustomization)(path).objects
            once = list({each.node: each for each in objects}.values())
            self._folders[folder] = ObjectSource(self._spared(once, node, folder))
        return self._folders[folder]

    def _spared(self, objects: list[Deployed], changes: Node | None, folder: str) -> list[Deployed]:
        """Those that a kustomization, or a source's `kustomize`, changes in no way that counts."""
        marks = map_at(changes, "commonAnnotations")
        if any(each.data for key in _CHANGE_ANYTHING if (each := at(changes, key))):
            return []
        if any("hook" in key or key.endswith("-options") for key in marks):
            return []
        patches = [patch for key in _PATCHES for patch in list_at(changes, key)]
        kinds = {kind for patch in patches for kind in self._patched_kinds(patch, folder)}
        if not all(map(str.isalnum, kinds)):
            return []
        namespace = text_at(changes, "namespace")
        if namespace:
            kinds.add("Namespace")  # which is renamed
        spared = (each for each in objects if each.kind not in kinds)
        return [each._replace(namespace=namespace or each.namespace) for each in spared]

    def _patched_kinds(self, patch: Node, folder: str) -> list[str]:
        """An empty one stands for any."""
        if at(patch, "target"):
            return [text_at(patch, "target.kind")]
        texts = [
            node.text if "\n" in node.text else self._text(join(folder, node.text))
            for _, node in scalars(patch)
        ]
        return _KIND.findall("\n".join(texts)) or [""]

    def _text(self, path: str) -> str:
        return self._reader.content(path).decode(errors="replace")
