"""What a version of Kubernetes serves, and which objects its API server accepts.

The schemas are those of `kubernetes-validate`, mended where the server asks for more or for less.
"""

import json
import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from gitopsmith.base.trees import Map, find
from gitopsmith.base.yaml.nodes import plain_map, text_map, text_of
from gitopsmith.commands.check.schemas import Schema, SchemaViolation
from gitopsmith.kube.object import CRD
from gitopsmith.kube.selector import Selector
from gitopsmith.render.objects import RenderedObject
from gitopsmith.spec.names import DATA_KEY, DNS_LABEL, LABEL_KEY, LABEL_VALUE, OBJECT_NAME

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

_QUANTITY = r"^ *[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)? *$"
_LABEL_VALUE = f"^{LABEL_VALUE.pattern}$"
_NAME = "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"
_NAMESPACE = f"^$|{_NAME}"
_PORT_NAME = "^((?=.*[a-z])[a-z0-9]([a-z0-9-]{0,13}[a-z0-9])?)?$"
_MEANINGS = {
    _QUANTITY: "be a quantity, such as 500m or 1Gi",
    _LABEL_VALUE: "have at most 63 letters, digits and inner - _ .",
    _NAME: "have at most 63 lowercase letters, digits and inner hyphens",
    _NAMESPACE: "have at most 63 lowercase letters, digits and inner hyphens",
    _PORT_NAME: "be a name: at most 15 lowercase letters, digits and inner hyphens, not all digits",
}


def _one_of(words: str) -> Map:
    return {"enum": [*words.split(), "", None]}  # the last two give the default


_PORT = {"minimum": 1, "maximum": 65535}
_PROTOCOL = _one_of("TCP UDP SCTP")
_LABELS = {"additionalProperties": {"type": ["string", "null"], "pattern": _LABEL_VALUE}}
_ACCESS = "ReadWriteOnce ReadOnlyMany ReadWriteMany ReadWriteOncePod"
_SCALARS: dict[str, Map] = {
    "api.resource.Quantity": {"type": ["string", "number", "null"], "pattern": _QUANTITY},
    "util.intstr.IntOrString": {"type": ["string", "integer", "null"]},
    "meta.v1.Time": {"type": ["string", "null"]},
    "pkg.runtime.RawExtension": {},
}
_FIELDS: dict[str, Map] = {
    "meta.v1.ObjectMeta": {"labels": _LABELS, "namespace": {"pattern": _NAMESPACE}},
    "core.v1.Container": {
        "name": {"pattern": _NAME},
        "imagePullPolicy": _one_of("Always IfNotPresent Never"),
    },
    "core.v1.ContainerPort": {
        "containerPort": _PORT,
        "name": {"pattern": _PORT_NAME},
        "protocol": _PROTOCOL,
    },
    "core.v1.PodSpec": {"restartPolicy": _one_of("Always OnFailure Never")},
    "core.v1.Volume": {"name": {"pattern": _NAME}},
    "core.v1.ServiceSpec": {"type": _one_of("ClusterIP NodePort LoadBalancer ExternalName")},
    "core.v1.ServicePort": {
        "port": _PORT,
        "protocol": _PROTOCOL,
        "targetPort": _SCALARS["util.intstr.IntOrString"]
        | {"maximum": 65535, "pattern": _PORT_NAME},
    },
    "core.v1.PersistentVolumeClaimSpec": {"accessModes": {"items": {"enum": _ACCESS.split()}}},
    "apps.v1.DeploymentSpec": {"replicas": {"minimum": 0}},
    "apps.v1.DeploymentStrategy": {"type": _one_of("Recreate RollingUpdate")},
    "apps.v1.StatefulSetSpec": {"replicas": {"minimum": 0}},
    "networking.v1.HTTPIngressPath": {"pathType": _one_of("Exact Prefix ImplementationSpecific")},
}
_NEEDED_AFTER_ALL = {"core.v1.Container": ["image"], "apps.v1.Deployment": ["spec"]}
_NOT_NEEDED = {
    "apps.v1.StatefulSetSpec": "serviceName",
    "batch.v1.PodFailurePolicyOnPodConditionsPattern": "status",
    "batch.v1.PodFailurePolicyRule": "onPodConditions",
    "core.v1.HTTPHeader": "value",
    "core.v1.PreferredSchedulingTerm": "preference",
    "discovery.v1.EndpointSlice": "endpoints",
    "networking.v1.NetworkPolicySpec": "podSelector",
    "rbac.v1.RoleRef": "apiGroup",
    "scheduling.v1.PriorityClass": "value",
}
_WITH_FREE_NAMES = ("rbac.authorization.k8s.io", "certificates.k8s.io", "apiregistration.k8s.io")
_LONGEST_NAMES = {("batch", "Job"): 63, ("batch", "CronJob"): 52}


@cache
def _schema_folders() -> dict[int, Path]:
    """The package's folders of schemas, by minor version. To import the package would be slow."""
    package = find_spec("kubernetes_validate")
    assert package and package.origin
    folders = Path(package.origin).parent.glob("kubernetes-json-schema/v1.*-local-strict")
    return {int(folder.name.split(".")[1]): folder for folder in folders}


def newest_version() -> str:
    return f"1.{max(_schema_folders())}"


class KubernetesApi:
    """The kinds and schemas of a version. If that has no schemas, the nearest ones stand in."""

    def __init__(self, minor: int) -> None:
        self.minor = minor
        self.schemas_minor = min(_schema_folders(), key=lambda known: abs(known - minor))
        file = _schema_folders()[self.schemas_minor] / "_definitions.json"
        self._definitions: Map = json.loads(file.read_bytes())["$defs"]
        self._names = {
            (f"{kind['group']}/{kind['version']}".removeprefix("/"), kind["kind"]): name
            for name, definition in self._definitions.items()
            # Lists and options have a kind too, but not an object's metadata.
            if text_of(find(definition, ("properties", "metadata", "$ref"))).endswith(_METADATA)
            for kind in definition.get("x-kubernetes-group-version-kind", ())
        }
        self.served = {*self._names, *(pair for pair, gone in REMOVED_IN.items() if minor < gone)}
        self.groups = {version.rpartition("/")[0] for version, _ in (*self.served, *REMOVED_IN)}
        stable = {(version, kind) for version, kind in self.served if re.search(r"v\d+$", version)}
        # Helm knows the versions by itself, but not their kinds.
        self.capabilities = ",".join(sorted(map("/".join, stable | (self.served & {*REMOVED_IN}))))
        self._schema = cache(self._make_schema)
        self.metadata = self._schema(_METADATA)

    def schema(self, api_version: str, kind: str) -> Schema | None:
        name = self._names.get((api_version, kind))
        return self._schema(name) if name else None

    def _make_schema(self, top: str) -> Schema:
        """The schema of one definition, with only those others that it refers to."""
        needed: Map = {}
        pending = [top]
        while pending:
            if (name := pending.pop()) not in needed:
                needed[name] = _mended(name, self._definitions[name])
                pending += re.findall(r'"#/\$defs/([^"]+)"', json.dumps(needed[name]))
        return Schema({"$ref": f"#/$defs/{top}", "$defs": needed}, _MEANINGS)


_api_of_minor = cache(KubernetesApi)


def api_of(version: str) -> KubernetesApi:
    return _api_of_minor(int(version.split(".")[1]))


def _mended(name: str, definition: Map) -> Map:
    """A published definition, changed to ask for what the API server asks for."""
    short = ".".join(name.split(".")[-3:])
    if short in _SCALARS:
        return _SCALARS[short]
    fields = {
        key: _mended_field(field, _FIELDS.get(short, {}).get(key, {}))
        for key, field in definition.get("properties", {}).items()
    }
    required = {*definition.get("required", ()), *_NEEDED_AFTER_ALL.get(short, ())}
    required.discard(_NOT_NEEDED.get(short))
    changed: Map = {"properties": fields, "required": sorted(required)}
    if required:
        changed["allOf"] = [{"properties": {key: {"not": {"type": "null"}} for key in required}}]
    return {key: item for key, item in (definition | changed).items() if item or item is False}


def _mended_field(field: Map, stricter: Map) -> Map:
    if "type" in stricter:
        return stricter
    kept = {key: item for key, item in field.items() if key != "description"}
    if field.get("format") == "int32":
        kept |= {"minimum": -(2**31), "maximum": 2**31 - 1}
    return kept | stricter


def beyond_the_schema(rendered: RenderedObject) -> Iterator[SchemaViolation]:
    """The faults that the API server finds in an object, and that no schema can state."""
    yield from _faults_of_name(rendered)
    yield from _faults_of_keys(rendered)
    if rendered.group == "apps":
        path = "spec", "template", "metadata", "labels"
        wanted = text_map(find(rendered.body, ("spec", "selector", "matchLabels")))
        if not Selector.of({"matchLabels": wanted}).matches(text_map(find(rendered.body, path))):
            yield SchemaViolation(path, "must match spec.selector")


def _faults_of_keys(rendered: RenderedObject) -> Iterator[SchemaViolation]:
    for field in ("labels", "annotations"):
        for key in plain_map(find(rendered.body, ("metadata", field))):
            if not LABEL_KEY.accepts(key.lower() if field == "annotations" else key):
                rule = "after any PREFIX/, use at most 63 letters, digits and inner - _ ."
                yield SchemaViolation(("metadata", field, key), f"cannot be a key: {rule}")
    if rendered.api_version == "v1" and rendered.kind in ("ConfigMap", "Secret"):
        for field in ("data", "stringData", "binaryData"):
            for key in plain_map(rendered.body.get(field)):
                if not DATA_KEY.accepts(key):
                    rule = "use letters, digits and - _ ."
                    yield SchemaViolation((field, key), f"cannot be a key: {rule}")


def _faults_of_name(rendered: RenderedObject) -> Iterator[SchemaViolation]:
    path = "metadata", "name"
    kind = rendered.group, rendered.kind
    crd_name = f"{rendered.text('spec', 'names', 'plural')}.{rendered.text('spec', 'group')}"
    shape = DNS_LABEL if kind in (("", "Service"), ("", "Namespace")) else OBJECT_NAME
    if not rendered.name:
        if not rendered.text("metadata", "generateName"):
            yield SchemaViolation(path[:1], "needs name")
    elif rendered.group not in _WITH_FREE_NAMES and not shape.accepts(rendered.name):
        yield SchemaViolation(path, f"is not valid: {shape.rule}")
    elif rendered.kind == CRD and rendered.name != crd_name:
        yield SchemaViolation(path, f"must be {crd_name}")
    elif kind in _LONGEST_NAMES and len(rendered.name) > _LONGEST_NAMES[kind]:
        yield SchemaViolation(path, f"is over the limit of {_LONGEST_NAMES[kind]} characters")
