"""The clusters that an entry stands for: against other entries, and from one commit to the next."""

from gitopsmith.base import meter
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.write import flow
from gitopsmith.kube.selector import Selector
from gitopsmith.spec.model import Cluster, Spec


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
    meter.charge(2 * len(spec.clusters), entry)
    return [rival for rival in spec.outranking(entry) if rival.target or may_overlap(entry, rival)]


def address_of(cluster: Cluster, label: str | None = None) -> str:
    """The clusters that an entry stands for. `label` holds the target, if that is not a name."""
    where = cluster.target or flow(unordered(cluster.selector))
    if label and cluster.target:
        where = f"{label}={where}"
    return f"{cluster.workspace}/{where}" if cluster.workspace else where


def unordered(data: object) -> object:
    """Reordering a selector does not change what it selects."""
    if isinstance(data, dict):
        return {key: unordered(data[key]) for key in sorted(data)}
    return sorted(map(unordered, data), key=flow) if isinstance(data, list) else data


def address(cluster: Cluster) -> Map:
    """Equal for entries that stand for the same clusters."""
    selector = unordered(cluster.selector)
    return {"target": cluster.target, "selector": selector, "workspace": cluster.workspace or None}


def paired(old: Spec, new: Spec) -> list[tuple[str, str]]:
    """Each entry's old and new name, or "". A new name for the same cluster is no new cluster."""
    gone = {name: address(each) for name, each in old.clusters.items() if name not in new.clusters}
    pairs = []
    for name, cluster in new.clusters.items():
        before, wanted = name, address(cluster)
        if name not in old.clusters:
            before = next((each for each, at in gone.items() if at == wanted), "")
            gone.pop(before, None)
        pairs.append((before, name))
    return pairs + [(name, "") for name in gone]


def renamed_services(old: Spec, new: Spec) -> dict[str, str]:
    """The new name of each that has gone, and whose `installedAs` another has taken on."""
    added = {x.installed_as: name for name, x in new.services.items() if name not in old.services}
    gone = (each for name, each in old.services.items() if name not in new.services)
    return {each.name: added[each.installed_as] for each in gone if each.installed_as in added}
