"""The objects in each part of a service, as far as the repo shows them."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from gitopsmith.base.yaml.nodes import list_at, map_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.objects import DELETING_PATCH, Object, in_document, in_template
from gitopsmith.engines.parts import objects_of
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import Kustomization, LocalChart
from gitopsmith.resolve.objects import HELM_HOOK
from gitopsmith.resolve.value import Value


class PartContents:
    """Many deployments share a chart or a manifest, so each is read once, and only on demand."""

    def __init__(self) -> None:
        self._mentions = cache(_mentions)
        self._in_manifest = cache(_in_manifest)
        self._in_chart = cache(_in_chart)
        self._in_kustomization = cache(in_kustomization)

    def may_hold(self, deployment: Deployment, kind: str) -> bool:
        """A quick test, which spares most deployments the reading."""
        chart, kustomization = deployment.settings.local_chart, deployment.settings.kustomization
        if chart and self._mentions(chart, kind):
            return True
        if kustomization and self._mentions(kustomization, kind):
            return True
        for _, body in deployment.manifests_before + deployment.manifests:
            if body.data["kind"].data == kind:
                return True
        return False

    def of(self, deployment: Deployment, part: str) -> list[Object]:
        if part != "chart":
            return [self._in_manifest(body) for _, body in objects_of(deployment, part)]
        chart, kustomization = deployment.settings.local_chart, deployment.settings.kustomization
        found = self._in_chart(chart) if chart else []
        if not kustomization:
            return found
        built, may_drop_any = self._in_kustomization(kustomization)
        return [] if may_drop_any else found + built


def _mentions(folder: LocalChart | Kustomization, kind: str) -> bool:
    return any(kind.encode() in content for content in folder.files.values())


def _in_manifest(body: Value) -> Object:
    node = body.as_node()
    is_hook = HELM_HOOK in map_at(node, "metadata.annotations")  # it is no part of the release
    return in_document(node)._replace(certain=not is_hook)


def _in_chart(chart: LocalChart) -> list[Object]:
    templates = (name for name in chart.files if name.startswith("templates/"))
    return [x for name in templates for x in in_template(f"{chart.path}/{name}", chart.files[name])]


def in_kustomization(kustomization: Kustomization) -> tuple[list[Object], bool]:
    """Its resources, and whether a patch may delete some."""
    files = kustomization.files
    documents = (node for path in _resources(kustomization) for node in _documents(files, path))
    found = [in_document(node) for node in documents if text_at(node, "kind")]
    return found, any(map(DELETING_PATCH.search, files.values()))


def _resources(kustomization: Kustomization) -> Iterator[str]:
    """The files that it lists, directly or through its bases."""
    seen, pending = {kustomization.path}, [kustomization.path]
    while pending:
        path = pending.pop()
        if path in kustomization.files:
            yield path
        for node in _documents(kustomization.files, f"{path}/kustomization.yaml"):
            for key in ("resources", "bases", "components"):
                listed = {posixpath.normpath(f"{path}/{each.text}") for each in list_at(node, key)}
                pending += sorted(listed - seen)
                seen |= listed


def _documents(files: dict[str, bytes], path: str) -> list[Node]:
    with suppress(GitopsmithError):  # kustomize will say what is wrong with it
        return read_documents(files.get(path, b""), path, Problems())
    return []
