"""A Kubernetes object, with where it came from."""

import re
from dataclasses import dataclass

from gitopsmith.kube.object import KubeObject
from gitopsmith.resolve.value import Value

_IN_CRDS = re.compile(r"([^/]+/(charts/[^/]+/)*)?crds/")


@dataclass(frozen=True, eq=False)
class RenderedObject(KubeObject):
    template: str = ""  # the chart's file, as Helm names it
    manifest: Value | None = None

    @property
    def is_in_crds(self) -> bool:
        return bool(_IN_CRDS.match(self.template)) and "/templates/" not in self.template
