"""Merge a customization into a bundle's options (internal/cmd/controller/options/calculate.go)."""

from collections.abc import Iterable, Iterator

from gitopsmith.base.trees import merge_maps
from gitopsmith.base.yaml.nodes import at, list_at, text_at, with_data, with_entry
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.behaviour import (
    APPENDED,
    CHART_OPTIONS,
    FOR_ALL_CLUSTERS,
    ONLY_SWITCHED_ON,
    REPLACED,
    SECTIONS,
)
from gitopsmith.engines.fleet.fields import OPTIONS
from gitopsmith.engines.fleet.scan.model import Customization, ScannedBundle


def merged_options(bundle: ScannedBundle, customizations: Iterable[Customization]) -> Node:
    """The options that a cluster gets, less `helm.values` and `helm.valuesFiles`."""
    top = bundle.folder.options
    options = with_data(top, {key: node for key, node in top.data.items() if key in OPTIONS})
    if helm := top.get("helm"):
        kept = {key: helm.data[key] for key in helm.data if key not in ("values", "valuesFiles")}
        options.data["helm"] = with_data(helm, kept)

    spec = bundle.gitrepo.spec
    for key in ("serviceAccount", "keepResources", "deleteNamespace"):
        options = _replaced(options, key, spec.get(key))
    if (enabled := at(spec, "correctDrift.enabled")) and enabled.data:
        options = _replaced(options, "correctDrift", spec.get("correctDrift"))

    for each in customizations:
        options = _customized(options, each.options, top)
    for each in bundle.folder.labelling_namespaces:
        for key in FOR_ALL_CLUSTERS:
            options = _extended(options, key, each.options.get(key))
    return _replaced(options, "namespace", spec.get("targetNamespace"))


def merged_values(lower: Node, higher: Node) -> Node:
    """Maps merge; lists, scalars and null replace. Each value keeps its place."""
    if not (isinstance(lower.data, dict) and isinstance(higher.data, dict)):
        return higher
    data = merge_maps(lower.data, higher.data, merged_values)
    return with_data(lower, data, lower.keys | higher.keys)


def _customized(options: Node, custom: Node, top: Node) -> Node:
    # Any `helm` block inherits the top-level chart, which undoes an earlier match's.
    for path in CHART_OPTIONS if custom.get("helm") else ():
        if at(options, path) is not (inherited := at(top, path)):
            options = _replaced(options, path, inherited)
    for path, value in settings_of(custom):
        if path in REPLACED or path in ONLY_SWITCHED_ON:
            options = _replaced(options, path, value)
        elif path == "correctDrift":
            options = with_entry(options, path, value)
        elif path == "helm.templateValues":
            options = _extended(options, path, value)
        elif path in APPENDED and value.data:
            options = _appended(options, path, value)
    return options


def settings_of(block: Node) -> Iterator[tuple[str, Node]]:
    """Each option that a block sets, by its path."""
    for key, node in block.data.items():
        if key in SECTIONS:
            yield from ((f"{key}.{name}", child) for name, child in node.data.items())
        else:
            yield key, node


def _appended(options: Node, path: str, added: Node) -> Node:
    entries = [*list_at(options, path), *added.data]
    if identity := APPENDED[path]:
        unique = {tuple(text_at(entry, key) for key in identity): entry for entry in entries}
        entries = list(unique.values())
    return with_entry(options, path, with_data(added, entries))


def _replaced(options: Node, path: str, value: Node | None) -> Node:
    return with_entry(options, path, value) if value and value.data else options


def _extended(options: Node, path: str, added: Node | None) -> Node:
    if not added:
        return options
    return with_entry(options, path, merged_values(at(options, path) or added, added))
