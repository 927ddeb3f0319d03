"""The objects in each part of a service, as far as the repo shows them."""

from dataclasses import replace
from functools import cache

from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.engines.parts import objects_of
from gitopsmith.kube.kustomization import DELETING_PATCH
from gitopsmith.kube.object import HELM_HOOK, ParsedObject, WrittenObject
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import LocalChart, LocalKustomization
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

    def of(self, deployment: Deployment, part: str) -> list[WrittenObject]:
        if part != "chart":
            return [self._in_manifest(body) for _, body in objects_of(deployment, part)]
        chart, kustomization = deployment.settings.local_chart, deployment.settings.kustomization
        found = self._in_chart(chart) if chart else []
        if not kustomization:
            return found
        built, may_drop_any = self._in_kustomization(kustomization)
        return [] if may_drop_any else [*found, *built]


def _mentions(folder: LocalChart | LocalKustomization, kind: str) -> bool:
    return any(kind.encode() in content for content in folder.files.values())


def _in_manifest(body: Value) -> WrittenObject:
    member = ParsedObject.of(body.as_node())
    is_hook = HELM_HOOK in member.annotations  # it is no part of the release
    return replace(member, is_certain=not is_hook)


def _in_chart(chart: LocalChart) -> list[WrittenObject]:
    return [member for template in chart.templates.values() for member in template.objects()]


def in_kustomization(kustomization: LocalKustomization) -> tuple[list[ParsedObject], bool]:
    """Its resources, and whether a patch may delete some."""
    root = kustomization.root
    documents = (node for path in root.resource_files() for node in root.files.documents(path))
    members = [ParsedObject.of(node) for node in documents if text_at(node, "kind")]
    return members, any(map(DELETING_PATCH.search, kustomization.files.values()))
