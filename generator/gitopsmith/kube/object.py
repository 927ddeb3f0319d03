"""A Kubernetes object, and what tells it from the others on its cluster."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gitopsmith.base.trees import Map, find
from gitopsmith.base.yaml.nodes import text_map, text_of

CRD = "CustomResourceDefinition"
CLUSTER_SCOPED = re.compile(
    "Namespace|Node|PersistentVolume|CustomResourceDefinition|APIService|CSIDriver"
    "|(Storage|Priority|Ingress|Runtime|Gateway|VolumeSnapshot)Class|PodSecurityPolicy|FlowSchema"
    "|(Mutating|Validating)(WebhookConfiguration|AdmissionPolicy(Binding)?)"
    "|Cluster(Role|RoleBinding|Issuer|SecretStore|ExternalSecret|Policy)"
)


class ObjectId(NamedTuple):
    group: str
    kind: str
    namespace: str  # empty if the kind has none
    name: str


@dataclass(frozen=True, eq=False)
class KubeObject:
    """Deployments share these, so `body` must not be changed."""

    body: Map

    def __str__(self) -> str:
        return f"{self.kind} {self.name or self.text('metadata', 'generateName')}".strip()

    def text(self, *path: str) -> str:
        return text_of(find(self.body, path))

    def id_in(self, default_namespace: str) -> ObjectId:
        """The object's identity, once a release in that namespace has installed it."""
        if CLUSTER_SCOPED.fullmatch(self.kind):
            return ObjectId(self.group, self.kind, "", self.name)
        return ObjectId(self.group, self.kind, self.namespace or default_namespace, self.name)

    @cached_property
    def kind(self) -> str:
        return self.text("kind")

    @cached_property
    def api_version(self) -> str:
        return self.text("apiVersion")

    @cached_property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @cached_property
    def name(self) -> str:
        return self.text("metadata", "name")

    @cached_property
    def namespace(self) -> str:
        return self.text("metadata", "namespace")

    @cached_property
    def annotations(self) -> dict[str, str]:
        return text_map(find(self.body, ("metadata", "annotations")))

    def annotation_items(self, key: str) -> set[str]:
        """The items of an annotation that is a list with commas, such as a hook's events."""
        items = self.annotations.get(key, "").split(",")
        return {item.strip() for item in items} - {""}

    @property
    def is_in_crds(self) -> bool:
        """Whether it comes from a chart's crds/, where Helm never changes or deletes anything."""
        return False
