"""What a cluster makes of a bundle's values (internal/cmd/controller/target/builder.go)."""

import re
from collections.abc import Mapping
from typing import Any

from gitopsmith.base.trees import Json, Map
from gitopsmith.base.yaml.nodes import as_go, at, is_set, text_of
from gitopsmith.engines.fleet import is_hidden
from gitopsmith.engines.fleet.scan.deployments import BundleDeployment
from gitopsmith.engines.inventory import LiveCluster
from gitopsmith.engines.object_chart import FLEET_LABEL_PREFIX
from gitopsmith.kube import gotemplate
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import Problems, error

DIALECT = gotemplate.Dialect("${", "}")
# Fleet writes the values as YAML before it runs them. These come out quoted, or as a block.
_STAYS_TEXT = re.compile(
    r"""\A([\s#,\[\]{}&*!|>'"%@`]|[-?:]\s|---|\.\.\.)|: |\s#|[\s:]\Z|[\x00-\x1f]"""
)


def context(cluster: LiveCluster) -> Map:
    def visible(field: str, given: Mapping[str, str]) -> dict[str, str]:
        return {key: text for key, text in given.items() if not is_hidden(field, key)}

    return {
        "ClusterName": cluster.name,
        "ClusterNamespace": cluster.namespace,
        "ClusterLabels": visible("labels", cluster.labels),
        "ClusterAnnotations": visible("annotations", cluster.annotations),
        "ClusterValues": gotemplate.decoded(cluster.template_values),
    }


def render(text: str, cluster: LiveCluster) -> str:
    return gotemplate.render(text, context(cluster), DIALECT, strict=True)


def values_on(deployment: BundleDeployment, cluster: LiveCluster) -> dict[str, Json]:
    """The values before `valuesFrom`. Raises GitopsmithError where they cannot be told."""
    if not (labels := context(cluster)["ClusterLabels"]):
        return dict(as_go(deployment.values))
    values = dict(_labelled(as_go(deployment.values), labels))
    if is_set(deployment.options, "helm.disablePreProcess"):
        return values
    extra = at(deployment.options, "helm.templateValues")
    templates = extra.plain() if extra else {}
    try:
        return dict(_templated(values, cluster)) | {
            key: _parsed(render(text, cluster)) for key, text in templates.items()
        }
    except gotemplate.Failure as failure:
        raise error(f"a ${{ }} in its values cannot be run: {failure}") from None


def _labelled(data: object, labels: dict[str, str]) -> Any:
    if isinstance(data, list):
        return [_labelled(item, labels) for item in data]
    if not isinstance(data, dict):
        return data
    return {
        key: labels.get(item.removeprefix(FLEET_LABEL_PREFIX), "")
        if isinstance(item, str) and item.startswith(FLEET_LABEL_PREFIX)
        else _labelled(item, labels)
        for key, item in data.items()
    }


def _templated(data: object, cluster: LiveCluster) -> Any:
    if isinstance(data, list):
        return [_templated(item, cluster) for item in data]
    if isinstance(data, dict):
        return {text_of(_templated(k, cluster)): _templated(v, cluster) for k, v in data.items()}
    if not isinstance(data, str) or "${" not in data:
        return data
    text = render(data, cluster)
    return text if _STAYS_TEXT.search(data) else _parsed(f"value: {text}")["value"]


def _parsed(text: str) -> Any:
    documents = read_documents(text.encode(), "the result of a ${ }", Problems())
    return as_go(documents[0]) if documents else None
