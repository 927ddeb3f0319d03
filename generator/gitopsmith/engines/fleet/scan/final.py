"""What a cluster finally gets: values with their templates run, and raw objects patched.

The values follow Fleet's internal/cmd/controller/target/builder.go.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gitopsmith.base.trees import Json, Map
from gitopsmith.base.yaml.nodes import as_go, at, is_set, text_of
from gitopsmith.engines.fleet.behaviour import is_hidden, raw_objects
from gitopsmith.engines.fleet.scan.deployments import BundleDeployment
from gitopsmith.engines.inventory import LiveCluster
from gitopsmith.engines.object_chart import FLEET_LABEL_PREFIX
from gitopsmith.engines.scanning.reader import Parsed
from gitopsmith.kube import gotemplate
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import GitopsmithError, Problems, error

DIALECT = gotemplate.Dialect("${", "}")
# Fleet writes the values as YAML before it runs them. These come out quoted, or as a block.
_STAYS_TEXT = re.compile(
    r"""\A([\s#,\[\]{}&*!|>'"%@`]|[-?:]\s|---|\.\.\.)|: |\s#|[\s:]\Z|[\x00-\x1f]"""
)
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


def template_context(cluster: LiveCluster) -> Map:
    def visible(field: str, given: Mapping[str, str]) -> dict[str, str]:
        return {key: text for key, text in given.items() if not is_hidden(field, key)}

    return {
        "ClusterName": cluster.name,
        "ClusterNamespace": cluster.namespace,
        "ClusterLabels": visible("labels", cluster.labels),
        "ClusterAnnotations": visible("annotations", cluster.annotations),
        "ClusterValues": gotemplate.decoded(cluster.template_values),
    }


def run_template(text: str, cluster: LiveCluster) -> str:
    return gotemplate.render(text, template_context(cluster), DIALECT, strict=True)


def values_on(deployment: BundleDeployment, cluster: LiveCluster) -> dict[str, Json]:
    """The values before `valuesFrom`. Raises GitopsmithError where they cannot be told."""
    if not (labels := template_context(cluster)["ClusterLabels"]):
        return dict(as_go(deployment.values))
    values = dict(_with_labels(as_go(deployment.values), labels))
    if is_set(deployment.options, "helm.disablePreProcess"):
        return values
    extra = at(deployment.options, "helm.templateValues")
    templates = extra.plain() if extra else {}
    try:
        values = dict(_expanded(values, cluster))
        return values | {key: _parsed(run_template(templates[key], cluster)) for key in templates}
    except gotemplate.Failure as failure:
        raise error(f"a ${{ }} in its values cannot be run: {failure}") from None


def _with_labels(data: object, labels: dict[str, str]) -> Any:
    """Data in which each map's value that names a cluster label is replaced by that label."""
    if isinstance(data, list):
        return [_with_labels(item, labels) for item in data]
    if not isinstance(data, dict):
        return data
    replaced = {key: _with_labels(item, labels) for key, item in data.items()}
    for key, item in data.items():
        if isinstance(item, str) and item.startswith(FLEET_LABEL_PREFIX):
            replaced[key] = labels.get(item.removeprefix(FLEET_LABEL_PREFIX), "")
    return replaced


def _expanded(data: object, cluster: LiveCluster) -> Any:
    """Data with the `${ }` in its keys and texts run."""
    if isinstance(data, list):
        return [_expanded(item, cluster) for item in data]
    if isinstance(data, dict):
        return {text_of(_expanded(key, cluster)): _expanded(data[key], cluster) for key in data}
    if not isinstance(data, str) or "${" not in data:
        return data
    text = run_template(data, cluster)
    return text if _STAYS_TEXT.search(data) else _parsed(f"value: {text}")["value"]


def _parsed(text: str) -> Any:
    documents = read_documents(text.encode(), "the result of a ${ }", Problems())
    return as_go(documents[0]) if documents else None


def final_objects(deployment: BundleDeployment) -> Iterator[dict[str, Json]]:
    """The objects of a raw bundle. Raises GitopsmithError where they cannot be told."""

    def read(path: str) -> Parsed:
        parsed = deployment.reader.parse_objects(path)
        if parsed.failure:
            raise GitopsmithError(parsed.failure)
        return parsed

    for file in deployment.files:
        if file.role == "template" and b"{{" in deployment.reader.content(file.path):
            raise error(f"{file.path} is a template with no chart: add a Chart.yaml")
        bodies = list(map(as_go, raw_objects(read(file.path).documents)))
        for path in file.patches:
            # Fleet reads only the first document of each side.
            for body, patch in zip(bodies[:1], read(path).documents, strict=False):
                if not isinstance(patch.data, dict) or re.search(r"\$\w\S*:", patch.file.text):
                    raise error(f"{path} is a JSON patch or has a directive, which is not applied")
                keys = _MERGE_KEYS if _BUILT_IN.fullmatch(body["apiVersion"]) else {}
                bodies = [_patched(body, as_go(patch), keys)]
        yield from bodies


def _patched(base: object, patch: object, keys: MergeKeys, field: str = "") -> Any:
    """The value of a field after a strategic merge patch."""
    if isinstance(patch, dict):
        base = base if isinstance(base, dict) else {}
        merged = base | {key: _patched(base.get(key), patch[key], keys, key) for key in patch}
        return {key: item for key, item in merged.items() if patch.get(key, True) is not None}
    if field in keys and isinstance(base, list) and isinstance(patch, list):
        if field == "finalizers":
            return patch + [item for item in base if item not in patch]
        for key in keys[field]:
            if all(isinstance(item, dict) and key in item for item in base + patch):
                return _patched_list(base, patch, keys, key)
    return patch


def _patched_list(base: list[Map], patch: list[Map], keys: MergeKeys, key: str) -> list[Map]:
    """A list merged by `key`, in the patch's order. Other items stay ahead of those they led."""
    names = [item[key] for item in base]
    patched_names = [item[key] for item in patch]
    untouched = [index for index, name in enumerate(names) if name not in patched_names]
    merged = []
    for item in patch:
        index = names.index(item[key]) if item[key] in names else -1
        while untouched and untouched[0] < index:
            merged.append(base[untouched.pop(0)])
        merged.append(_patched(base[index] if index >= 0 else {}, item, keys))
    return merged + [base[index] for index in untouched]
