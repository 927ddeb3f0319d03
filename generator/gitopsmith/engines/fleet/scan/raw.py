"""The objects of a raw bundle, with its overlays' patches applied."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gitopsmith.base.trees import Json, Map
from gitopsmith.base.yaml.nodes import as_go
from gitopsmith.engines.fleet.behaviour import raw_objects
from gitopsmith.engines.fleet.scan.deployments import BundleDeployment
from gitopsmith.engines.scanning.reader import Parsed
from gitopsmith.problems.problem import GitopsmithError, error

# In Kubernetes' own kinds, a patch merges these lists item by item, by the first key present.
_BY_NAME = "containers initContainers env volumes imagePullSecrets secrets webhooks resourceClaims"
_MERGE_KEYS = dict.fromkeys(_BY_NAME.split(), ("name",)) | {
    "ports": ("containerPort", "port"),
    "volumeMounts": ("mountPath",),
    "volumeDevices": ("devicePath",),
    "hostAliases": ("ip",),
    "ownerReferences": ("uid",),
    "finalizers": (),  # a list of names
    "topologySpreadConstraints": ("topologyKey",),
}
MergeKeys = Mapping[str, tuple[str, ...]]
_BUILT_IN = re.compile(r"((apps|batch|admissionregistration\.k8s\.io)/)?v\w+")


def final_objects(deployment: BundleDeployment) -> Iterator[dict[str, Json]]:
    """Raises GitopsmithError where they cannot be told."""

    def read(path: str) -> Parsed:
        parsed = deployment.reader.parse_objects(path)
        if parsed.failure:
            raise GitopsmithError(parsed.failure)
        return parsed

    for file in deployment.files:
        if file.role == "template" and b"{{" in deployment.reader.content(file.path):
            raise error(f"{file.path} is a template with no chart: add a Chart.yaml")
        found = list(map(as_go, raw_objects(read(file.path).documents)))
        for path in file.patches:
            # Fleet reads only the first document of each side.
            for body, patch in zip(found[:1], read(path).documents, strict=False):
                if not isinstance(patch.data, dict) or re.search(r"\$\w\S*:", patch.file.text):
                    raise error(f"{path} is a JSON patch or has a directive, which is not applied")
                keys = _MERGE_KEYS if _BUILT_IN.fullmatch(body["apiVersion"]) else {}
                found = [_patched(body, as_go(patch), keys)]
        yield from found


def _patched(base: object, patch: object, keys: MergeKeys, field: str = "") -> Any:
    if isinstance(patch, dict):
        base = base if isinstance(base, dict) else {}
        merged = base | {key: _patched(base.get(key), patch[key], keys, key) for key in patch}
        return {key: item for key, item in merged.items() if patch.get(key, True) is not None}
    if field in keys and isinstance(base, list) and isinstance(patch, list):
        return _patched_items(base, patch, keys, field)
    return patch


def _patched_items(base: list[Any], patch: list[Any], keys: MergeKeys, field: str) -> list[Any]:
    """The patched list of a field that merges item by item."""
    if field == "finalizers":
        return patch + [item for item in base if item not in patch]
    for key in keys[field]:
        if all(isinstance(item, dict) and key in item for item in base + patch):
            return _patched_list(base, patch, keys, key)
    return patch


def _patched_list(base: list[Map], patch: list[Map], keys: MergeKeys, key: str) -> list[Map]:
    """The patch's order holds. An item that it leaves alone stays ahead of those it was before."""
    names, patched = [item[key] for item in base], [item[key] for item in patch]
    rest = [(at, item) for at, item in enumerate(base) if item[key] not in patched]
    merged = []
    for item in patch:
        at = names.index(item[key]) if item[key] in names else -1
        while rest and rest[0][0] < at:
            merged.append(rest.pop(0)[1])
        merged.append(_patched(base[at] if at >= 0 else {}, item, keys))
    return merged + [item for _, item in rest]
