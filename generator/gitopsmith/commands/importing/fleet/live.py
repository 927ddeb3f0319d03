"""Fleet's `${ }` where the clusters are not known: the simple ones become live values."""

import re
from collections.abc import Container, Iterator
from typing import Any

from gitopsmith.base.yaml.nodes import as_go, is_set, scalars
from gitopsmith.base.yaml.scalars import meaning
from gitopsmith.commands.importing.model import Data, Written
from gitopsmith.engines.fleet.scan import BundleDeployment, ScannedBundle
from gitopsmith.engines.object_chart import FLEET_LABEL_PREFIX
from gitopsmith.problems.problem import GitopsmithError, error
from gitopsmith.spec.references import KeyPath, literal

_ACTION = re.compile(
    r"\$\{\s*(?:`(?P<text>[^`]*)`|\.ClusterName"
    r"|(?P<lookup>(?:get|index)\s+)?\.Cluster(?P<map>Labels|Annotations)(?:\.|\s+\")(?P<key>[\w./-]+)\"?)"
    r"\s*(?P<quoted>\|\s*(?:quote|toJson)\s*)?\}"
)


def sample_keys(bundles: list[ScannedBundle]) -> tuple[list[str], list[str]]:
    """The labels and annotations that values read, which a stand-in for a cluster needs."""
    keys: dict[str | None, list[str]] = {"Labels": [], "Annotations": [], None: []}
    for folder in dict.fromkeys(each.folder for each in bundles):
        layers = [*folder.layers, *(x for each in folder.customizations for x in each.layers)]
        for _, node in (scalar for layer in layers for scalar in scalars(layer.values)):
            if node.text.startswith(FLEET_LABEL_PREFIX):
                keys["Labels"].append(node.text.removeprefix(FLEET_LABEL_PREFIX))
            for action in _ACTION.finditer(node.text):
                keys[action["map"]].append(action["key"])
    return keys["Labels"], keys["Annotations"]


def live_values(deployment: BundleDeployment, for_selector: bool) -> Data:
    """Raises GitopsmithError where only the real clusters can tell."""
    runs = not is_set(deployment.options, "helm.disablePreProcess")
    if runs and is_set(deployment.options, "helm.templateValues"):
        raise _needs_clusters("helm.templateValues")

    def reference(*path: str, may_lack: bool) -> str:
        """Where Fleet gave empty text for a key that a cluster lacks, a spec needs a default."""
        if not for_selector:
            raise _needs_clusters(f"the cluster's {path[0]}")
        if path[0] == "annotations" and not may_lack:  # a spec cannot make Fleet fail without one
            raise _needs_clusters(f"the annotation {path[1]}")
        default = " | default('')" if may_lack else ""
        return f"<< {KeyPath(('live', *path))}{default} >>"

    def translated(data: object, in_map: bool = False) -> Any:
        if isinstance(data, dict):
            if runs and (keys := [key for key in data if "${" in key]):
                raise _needs_clusters(keys[0])
            return {key: translated(item, True) for key, item in data.items()}
        if isinstance(data, list):
            return [translated(item) for item in data]
        if in_map and isinstance(data, str) and data.startswith(FLEET_LABEL_PREFIX):
            return Written(
                reference("labels", data.removeprefix(FLEET_LABEL_PREFIX), may_lack=True)
            )
        if not runs or not isinstance(data, str) or "${" not in data:
            return data
        if left := re.search(r"\$\{[^}\n]{0,60}\}?", _ACTION.sub("", data)):
            raise _needs_clusters(left[0])
        written, text, at = "", "", 0
        for action in _ACTION.finditer(data):
            if action["quoted"] and action[0] != data:
                raise _needs_clusters(action[0])
            text += data[at : action.start()] + (action["text"] or "")
            at = action.end()
            if action["text"] is None:
                path = (action["map"].lower(), action["key"]) if action["map"] else ("name",)
                written += literal(text) + reference(*path, may_lack=bool(action["lookup"]))
                text = ""
        return Written(written + literal(text + data[at:])) if written else text + data[at:]

    return dict(translated(as_go(deployment.values)))


def retyped_values(deployment: BundleDeployment, known_labels: Container[str]) -> Iterator[str]:
    """Fleet reads the result of a bare ${ } as YAML, and a live value is always text."""
    if is_set(deployment.options, "helm.disablePreProcess"):
        return
    for key, node in scalars(deployment.values):
        reads = [x for x in _ACTION.finditer(node.text) if x["map"] and not x["quoted"]]
        is_open = any(x["map"] != "Labels" or x["key"] not in known_labels for x in reads)
        if is_open and not isinstance(meaning(_ACTION.sub("1", node.text)), str):
            yield f"{key} is now text, even if the label is 3 or false: pass --clusters"


def _needs_clusters(what: str) -> GitopsmithError:
    return error(f"its values depend on {what}: pass --clusters")
