"""The objects that an Application is sure to deploy as they are written.

Nothing is built, since that takes a process for each folder. So an object that a kustomization
may change is left out, and of a chart only `crds/` is known.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from gitopsmith.base.yaml.nodes import (
    at,
    is_set,
    is_true,
    list_at,
    map_at,
    scalars,
    text_at,
    texts_at,
)
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.scan import Application, AppSource, ArgoScan
from gitopsmith.engines.scanning.reader import join
from gitopsmith.kube.kustomization import PATCH_FIELDS, RESOURCE_FIELDS
from gitopsmith.kube.object import MANIFEST_SUFFIXES, ParsedObject

_LOCAL_CONFIG = "config.kubernetes.io/local-config"
_CHANGE_ANYTHING = ("components", "transformers", "replacements", "namePrefix", "nameSuffix")
_KIND = re.compile(r"""^["']?kind["']?: *["']?(\w+)""", re.MULTILINE)


@dataclass(eq=False)
class ObjectSource:
    """The objects of one file or folder. Applications share it, so it serves as a cache key."""

    objects: list[ParsedObject]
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

    def _read_file(self, path: str) -> ObjectSource:
        nodes = [] if path.endswith(".jsonnet") else self._reader.builds.written([path])
        members = [ParsedObject.of(x) for x in nodes if all(texts_at(x, "apiVersion", "kind"))]
        return ObjectSource([x for x in members if _LOCAL_CONFIG not in x.annotations])

    def _read_crds(self, chart: str) -> list[ObjectSource]:
        paths = self._reader.files(join(chart, "crds"))
        return [self._file(path) for path in paths if path.endswith(MANIFEST_SUFFIXES)]

    def _kustomization(self, folder: str) -> ObjectSource:
        folder = self._reader.real(folder)
        if folder not in self._folders:
            self._folders[folder] = ObjectSource([])  # what a cycle gets
            kustomization, objects = self._reader.kustomization(folder), []
            node = kustomization.document if kustomization else None
            for _, path in kustomization.entries(*RESOURCE_FIELDS) if kustomization else []:
                if kind := self._reader.kind(path):
                    objects += (self._file if kind == "file" else self._kustomization)(path).objects
            once = list({each.node: each for each in objects}.values())
            self._folders[folder] = ObjectSource(self._spared(once, node, folder))
        return self._folders[folder]

    def _spared(
        self, objects: list[ParsedObject], changes: Node | None, folder: str
    ) -> list[ParsedObject]:
        """Those that a kustomization, or a source's `kustomize`, changes in no way that counts."""
        if _may_change_any_object(changes):
            return []
        patches = [patch for key in PATCH_FIELDS for patch in list_at(changes, key)]
        kinds = {kind for patch in patches for kind in self._patched_kinds(patch, folder)}
        if not all(map(str.isalnum, kinds)):
            return []
        namespace = text_at(changes, "namespace")
        if namespace:
            kinds.add("Namespace")  # which is renamed
        spared = (each for each in objects if each.kind not in kinds)
        return [each.in_namespace(namespace) if namespace else each for each in spared]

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


def _may_change_any_object(changes: Node | None) -> bool:
    if any(is_set(changes, key) for key in _CHANGE_ANYTHING):
        return True
    annotations = map_at(changes, "commonAnnotations")
    return any("hook" in key or key.endswith("-options") for key in annotations)
