"""Where deployments keep data, as far as that shows without running Helm or kustomize."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from io import BytesIO

from gitopsmith.base import limits
from gitopsmith.base.trees import children, entries
from gitopsmith.base.yaml.nodes import list_at
from gitopsmith.engines.parts import objects_of
from gitopsmith.kube.data import DataKinds
from gitopsmith.kube.object import KubeObject
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import LocalChart, LocalKustomization
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Project

_TEMPLATE = re.compile(r"(^|/)templates/(.*/)?[^_/][^/]*\.ya?ml$")
_FIXED_KIND = re.compile(rb"^kind: *[\"']?\w", re.MULTILINE)
_NAMESPACE = re.compile(rb"kind[\"']? *: *[\"']?Namespace\b")
_RECREATING = re.compile(rb"/hook\b|Replace=true")


def data_kinds(project: Project) -> DataKinds:
    def listed(key: str) -> frozenset[str]:
        return frozenset(item.text for item in list_at(project.node, f"data.{key}"))

    return DataKinds(listed("kinds"), listed("except"))


class Holders:
    """Many deployments share a chart or a manifest, so each is read once."""

    def __init__(self, kinds: DataKinds) -> None:
        self.kinds = kinds
        self._holder = cache(self._read_holder)
        self._texts_with_data = cache(self._find_texts_with_data)
        self._passes_objects_on = cache(_passes_objects_on)
        self._mentions = cache(self._find_mention)
        self._has_holder = cache(self._find_holder)

    def in_manifests(self, deployment: Deployment, part: str) -> list[KubeObject]:
        """The objects that hold data, in a part whose objects the spec has."""
        holders = (self._holder(manifest.body) for manifest in objects_of(deployment, part))
        return [holder for holder in holders if holder]

    def may_render(self, deployment: Deployment) -> bool:
        """Whether a chart or kustomization of this repo may give an object that holds data."""
        chart, kustomization = deployment.settings.local_chart, deployment.settings.kustomization
        if kustomization and self._texts_with_data(kustomization):
            return True
        if chart is None:
            return False
        if self._texts_with_data(chart):
            return True
        return self._passes_objects_on(chart) and self._has_holder(deployment.values)

    def may_recreate(self, deployment: Deployment) -> bool:
        """Whether such an object may be a hook, or be replaced by force."""
        return self._mentions(_RECREATING, deployment.settings)

    def may_render_namespace(self, deployment: Deployment) -> bool:
        chart = deployment.settings.local_chart
        may_be_in_values = chart is not None and self._passes_objects_on(chart)
        if may_be_in_values and self._has_holder(deployment.values):
            return True
        return self._mentions(_NAMESPACE, deployment.settings)

    def _find_mention(self, pattern: re.Pattern[bytes], settings: Settings) -> bool:
        folders = filter(None, [settings.local_chart, settings.kustomization])
        texts = (text for folder in folders for text in self._texts_with_data(folder))
        return any(map(pattern.search, texts))

    def _read_holder(self, body: Value) -> KubeObject | None:
        group = str(body.at("apiVersion").data).rpartition("/")[0]
        if not self.kinds.may_hold(group, str(body.at("kind").data)):
            return None
        kube_object = KubeObject(body.plain())
        return kube_object if self.kinds.stores_in(kube_object) else None

    def _find_texts_with_data(self, folder: LocalChart | LocalKustomization) -> list[bytes]:
        return [text for text in _texts(folder) if self.kinds.may_come_from(text)]

    def _find_holder(self, value: Value) -> bool:
        """Whether some values have an object that holds data, as data or as text."""
        if isinstance(value.data, str):
            return "kind" in value.data and self.kinds.may_come_from(value.data.encode())
        if "kind" in entries(value) and self._holder(value):
            return True
        return any(map(self._has_holder, children(value).values()))


def _texts(folder: LocalChart | LocalKustomization) -> Iterator[bytes]:
    for name, content in folder.files.items():
        if name.endswith(".tgz"):
            with suppress(OSError, EOFError, zlib.error):  # Helm will say what is wrong with it
                yield gzip.GzipFile(fileobj=BytesIO(content)).read(limits.OUTPUT_SIZE)
        elif not name.endswith((".md", "NOTES.txt")):
            yield content


def _passes_objects_on(chart: LocalChart) -> bool:
    """Whether a template names no kind, like one that prints the list `extraObjects`."""
    templates = (content for name, content in chart.files.items() if _TEMPLATE.search(name))
    return not all(map(_FIXED_KIND.search, templates))
