"""Which cluster entries and services of two commits stand for the same thing."""

from gitopsmith.base.trees import Map
from gitopsmith.engines.tree import unordered
from gitopsmith.spec.model import Cluster, Spec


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
