"""The clusters that an entry stands for: their address, their rivals and the labels they have."""

import re

from gitopsmith.base import meter
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.write import flow
from gitopsmith.engines.parts import Install
from gitopsmith.kube.selector import Selector
from gitopsmith.resolve.value import LIVE, LiveField, live_fields_in
from gitopsmith.spec.model import Cluster, Spec

MISSING_PREFIX = "cluster-lacks-"


def selector_of(entry: Cluster, target_label: str | None = None) -> Map | None:
    """The labels that an entry asks of a cluster. None if it goes by the cluster's name."""
    if entry.target and target_label:
        return {"matchLabels": {target_label: entry.target}}
    return entry.selector


def may_overlap(entry: Cluster, other: Cluster, target_label: str | None = None) -> bool:
    """Whether the labels of one cluster could suit both entries."""
    first, second = (Selector.of(selector_of(side, target_label)) for side in (entry, other))
    return first.overlaps(second)


def rivals_of(entry: Cluster, spec: Spec) -> list[Cluster]:
    """The entries that outrank a selector entry, and may have a cluster that it matches."""
    meter.charge(2 * len(spec.entries), entry)
    return [rival for rival in spec.outranking(entry) if rival.target or may_overlap(entry, rival)]


def address_of(cluster: Cluster, label: str | None = None) -> str:
    """The clusters that an entry stands for. `label` holds the target, if that is not a name."""
    where = cluster.target or flow(unordered(cluster.entry.selector))
    if label and cluster.target:
        where = f"{label}={where}"
    return f"{cluster.workspace}/{where}" if cluster.workspace else where


def unordered(data: object) -> object:
    """A selector with its maps and lists sorted: their order does not change what it selects."""
    if isinstance(data, dict):
        return {key: unordered(data[key]) for key in sorted(data)}
    return sorted(map(unordered, data), key=flow) if isinstance(data, list) else data


def address(cluster: Cluster) -> Map:
    """A map that is equal for entries that stand for the same clusters."""
    selector = unordered(cluster.selector)
    return {"target": cluster.target, "selector": selector, "workspace": cluster.workspace or None}


def paired(old: Spec, new: Spec) -> list[tuple[str, str]]:
    """Each entry's old and new name, or "". A new name for the same cluster is no new cluster."""
    gone = {name: address(old.entries[name]) for name in old.entries if name not in new.entries}
    pairs = []
    for name, cluster in new.entries.items():
        old_name = name
        if name not in old.entries:
            wanted = address(cluster)
            old_name = next((former for former in gone if gone[former] == wanted), "")
            gone.pop(old_name, None)
        pairs.append((old_name, name))
    return pairs + [(name, "") for name in gone]


def renamed_services(old: Spec, new: Spec) -> dict[str, str]:
    """The new name of each service that has gone, and whose `installedAs` another has taken on."""
    added = (service for name, service in new.services.items() if name not in old.services)
    gone = (service for name, service in old.services.items() if name not in new.services)
    heirs = {service.installed_as: service.name for service in added}
    return {was.name: heirs[was.installed_as] for was in gone if was.installed_as in heirs}


def is_required(live: LiveField) -> bool:
    """Whether a live field is a label or annotation without a default."""
    return live.field != "name" and live.default is None


def selected_labels(entry: Cluster) -> set[str]:
    """The keys of the labels that every cluster of a selector entry has."""
    requirements = Selector.of(entry.selector).requirements
    return {requirement.key for requirement in requirements if not requirement.holds(None)}


def may_be_lacking(install: Install) -> list[LiveField]:
    """The required fields of an install that its entry's selector does not guarantee, sorted.

    A template that failed for one cluster would stop the engine for all. So each engine sends such
    a cluster to read values that do not exist. That fails there alone, and uninstalls nothing.
    """
    if install.values is None or not install.values.varies_by & LIVE:
        return []
    required = {live for live, _ in live_fields_in(install.values) if is_required(live)}
    guaranteed = {LiveField("labels", key) for key in selected_labels(install.deployment.cluster)}
    return sorted(required - guaranteed)


def missing_name(live: LiveField) -> str:
    """The name of the values that do not exist. An operator reads it in the engine's error."""
    key = re.sub(r"[^A-Za-z0-9.-]", "_", live.key)
    return MISSING_PREFIX + live.field.removesuffix("s") + (f"-{key}" if key else "")
