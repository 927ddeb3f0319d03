"""Find a KEY in a deployment."""

from collections.abc import Sequence

from gitopsmith.analysis.versions.kustomized import in_kustomization
from gitopsmith.commands.edit.fragments import SpecText
from gitopsmith.commands.edit.patch import ABSENT, descend
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.value import Value, build


def whole(deployment: Deployment) -> Value:
    """The settings, with the values and the objects in place of the files that hold them."""
    settings = deployment.settings.value
    data = settings.data | {"values": deployment.values}
    lists = {"manifests": deployment.manifests, "manifestsBefore": deployment.manifests_before}
    for key, manifests in lists.items():
        if manifests:
            data[key] = Value([each.body for each in manifests], settings.node, settings.layer)
    if kustomization := deployment.settings.kustomization:
        images = {slot.name: str(slot.image) for slot in in_kustomization(kustomization)}
        data["kustomizeImages"] = build(images, settings.at("kustomize").node, settings.layer)
    return Value(data, settings.node, settings.layer)


def value_at(deployment: Deployment | None, path: Sequence[str]) -> Value | None:
    if deployment is None:
        return None
    if path[0] == "values":
        return descend(deployment.values, path[1:])
    return descend(deployment.settings.value, path)


def plain(value: Value | None) -> object:
    return ABSENT if value is None else value.plain()


def holds(found: Value | None, wanted: object) -> bool:
    """Equal in data and in type. A map may have more keys, from lower layers."""
    if found is None or wanted is ABSENT:
        return found is None and wanted is ABSENT
    if isinstance(wanted, SpecText):  # whatever it comes to
        return found.node.text.replace("| typed >>", ">>") == wanted.replace("| typed >>", ">>")
    data = found.data
    if isinstance(wanted, dict) and isinstance(data, dict):
        return all(holds(data.get(key), item) for key, item in wanted.items())
    if isinstance(wanted, list) and isinstance(data, list):
        return len(wanted) == len(data) and all(map(holds, data, wanted))
    return isinstance(wanted, bool) == isinstance(data, bool) and bool(wanted == data)
