"""What a version of Kubernetes serves, and the schemas of that, from `kubernetes-validate`."""

import json
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from gitopsmith.base.trees import Map, find
from gitopsmith.base.yaml.nodes import text_of
from gitopsmith.commands.check.schemas import Schema
from gitopsmith.commands.check.stricter import MEANINGS, tightened

_METADATA = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"
# By the minor version that no longer serves them.
_REMOVED = {
    16: {
        "extensions/v1beta1": "DaemonSet Deployment NetworkPolicy PodSecurityPolicy ReplicaSet",
        "apps/v1beta1": "Deployment StatefulSet",
        "apps/v1beta2": "DaemonSet Deployment ReplicaSet StatefulSet",
    },
    22: {
        "admissionregistration.k8s.io/v1beta1": (
            "MutatingWebhookConfiguration ValidatingWebhookConfiguration"
        ),
        "apiextensions.k8s.io/v1beta1": "CustomResourceDefinition",
        "apiregistration.k8s.io/v1beta1": "APIService",
        "certificates.k8s.io/v1beta1": "CertificateSigningRequest",
        "coordination.k8s.io/v1beta1": "Lease",
        "extensions/v1beta1": "Ingress",
        "networking.k8s.io/v1beta1": "Ingress IngressClass",
        "rbac.authorization.k8s.io/v1beta1": "ClusterRole ClusterRoleBinding Role RoleBinding",
        "scheduling.k8s.io/v1beta1": "PriorityClass",
        "storage.k8s.io/v1beta1": "CSIDriver CSINode StorageClass VolumeAttachment",
    },
    25: {
        "autoscaling/v2beta1": "HorizontalPodAutoscaler",
        "batch/v1beta1": "CronJob",
        "discovery.k8s.io/v1beta1": "EndpointSlice",
        "events.k8s.io/v1beta1": "Event",
        "node.k8s.io/v1beta1": "RuntimeClass",
        "policy/v1beta1": "PodDisruptionBudget PodSecurityPolicy",
    },
    26: {
        "autoscaling/v2beta2": "HorizontalPodAutoscaler",
        "flowcontrol.apiserver.k8s.io/v1beta1": "FlowSchema PriorityLevelConfiguration",
    },
    27: {"storage.k8s.io/v1beta1": "CSIStorageCapacity"},
    29: {"flowcontrol.apiserver.k8s.io/v1beta2": "FlowSchema PriorityLevelConfiguration"},
    32: {"flowcontrol.apiserver.k8s.io/v1beta3": "FlowSchema PriorityLevelConfiguration"},
}
REMOVED_IN = {
    (api_version, kind): minor
    for minor, versions in _REMOVED.items()
    for api_version, kinds in versions.items()
    for kind in kinds.split()
}


@cache
def _folders() -> dict[int, Path]:
    """By minor version. Only the package's data is used, and importing it would be slow."""
    package = find_spec("kubernetes_validate")
    assert package and package.origin
    folders = Path(package.origin).parent.glob("kubernetes-json-schema/v1.*-local-strict")
    return {int(each.name.split(".")[1]): each for each in folders}


def newest_version() -> str:
    return f"1.{max(_folders())}"


class Api:
    """Beyond the versions that have schemas, the nearest ones stand in."""

    def __init__(self, minor: int) -> None:
        self.minor = minor
        self.schemas_minor = min(_folders(), key=lambda each: abs(each - minor))
        file = _folders()[self.schemas_minor] / "_definitions.json"
        self._definitions: Map = json.loads(file.read_bytes())["$defs"]
        self._names = {
            (f"{each['group']}/{each['version']}".removeprefix("/"), each["kind"]): name
            for name, definition in self._definitions.items()
            if _is_an_object(definition)
            for each in definition.get("x-kubernetes-group-version-kind", ())
        }
        self.served = {*self._names, *(pair for pair, gone in REMOVED_IN.items() if minor < gone)}
        self.groups = {version.rpartition("/")[0] for version, _ in (*self.served, *REMOVED_IN)}
        stable = (x for x in self.served if x in REMOVED_IN or re.search(r"v\d+$", x[0]))
        # Helm knows the versions by itself, but not their kinds.
        self.capabilities = ",".join(sorted(map("/".join, stable)))
        self._schema = cache(self._make_schema)

    def schema(self, api_version: str, kind: str) -> Schema | None:
        name = self._names.get((api_version, kind))
        return self._schema(name) if name else None

    @property
    def metadata(self) -> Schema:
        return self._schema(_METADATA)

    def _make_schema(self, top: str) -> Schema:
        needed: Map = {}
        pending = [top]
        while pending:
            if (name := pending.pop()) not in needed:
                needed[name] = tightened(name, self._definitions[name])
                pending += re.findall(r'"#/\$defs/([^"]+)"', json.dumps(needed[name]))
        return Schema({"$ref": f"#/$defs/{top}", "$defs": needed}, MEANINGS)


def _is_an_object(definition: Map) -> bool:
    """Lists and options have a kind too."""
    return text_of(find(definition, ("properties", "metadata", "$ref"))).endswith(_METADATA)


def api_of(version: str) -> Api:
    return _api_of(int(version.split(".")[1]))


_api_of = cache(Api)
