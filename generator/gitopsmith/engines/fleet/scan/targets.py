"""Which clusters a target or a customization stands for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.inventory import ClusterGroup, LiveCluster
from gitopsmith.kube.selector import Selector

DISPLAY_NAME = "management.cattle.io/cluster-display-name"


@dataclass(frozen=True)
class BundleTarget:
    """All criteria that are set must hold. With none, nothing matches."""

    name: str = field(default="", compare=False)
    cluster_name: str = ""
    cluster_selector: Selector | None = None
    cluster_group: str = ""
    group_selector: Selector | None = None

    @classmethod
    def of(cls, node: Node, default_name: str = "") -> BundleTarget:
        return cls(
            text_at(node, "name") or default_name,
            text_at(node, "clusterName"),
            selector_at(node, "clusterSelector"),
            text_at(node, "clusterGroup"),
            selector_at(node, "clusterGroupSelector"),
        )

    @property
    def is_empty(self) -> bool:
        return not (self.cluster_name or self.cluster_selector or self.needs_group)

    @property
    def needs_group(self) -> bool:
        return bool(self.cluster_group or self.group_selector)

    @property
    def by_name_only(self) -> bool:
        """Whether a cluster's name is enough to tell if it matches."""
        return not self.needs_group and not (self.cluster_selector or Selector()).requirements

    def matches(self, cluster: LiveCluster, groups: Sequence[ClusterGroup]) -> bool:
        """`groups` are those that the cluster is in."""
        if self.cluster_name and self.cluster_name not in names_of(cluster):
            return False
        if self.cluster_selector and not self.cluster_selector.matches(cluster.labels):
            return False
        return not self.is_empty and any(
            self.cluster_group in ("", name) and (self.group_selector or Selector()).matches(labels)
            for name, labels in [(group.name, group.labels) for group in groups] or [("", {})]
        )

    def covers(self, other: BundleTarget) -> bool:
        """Whether this matches every cluster that `other` can match."""
        return (
            self.cluster_name in ("", other.cluster_name)
            and self.cluster_group in ("", other.cluster_group)
            and not self.is_empty
            and _covers(self.cluster_selector, other.cluster_selector)
            and _covers(self.group_selector, other.group_selector)
        )

    def __str__(self) -> str:
        criteria = {
            "cluster": self.cluster_name,
            "labels": self.cluster_selector,
            "group": self.cluster_group,
            "group labels": self.group_selector,
        }
        if self == EVERY_CLUSTER:
            return "every cluster"
        spelt = (f"{word} {value}" for word, value in criteria.items() if value)
        return " and ".join(spelt) or "no cluster"


class TargetIndex:
    """Finds targets by their position. A bundle may have one for each of a thousand clusters."""

    def __init__(self, targets: Iterable[BundleTarget]) -> None:
        self._by_name: dict[str, list[tuple[int, BundleTarget]]] = {}
        for position, target in enumerate(targets):
            self._by_name.setdefault(target.cluster_name, []).append((position, target))

    def matching(self, cluster: LiveCluster, groups: Sequence[ClusterGroup]) -> list[int]:
        candidates = self._candidates(*names_of(cluster))
        return sorted(position for position, each in candidates if each.matches(cluster, groups))

    def covering(self, target: BundleTarget) -> list[int]:
        candidates = self._candidates(target.cluster_name)
        return sorted(position for position, each in candidates if each.covers(target))

    def _candidates(self, *names: str) -> list[tuple[int, BundleTarget]]:
        return [each for name in {"", *names} for each in self._by_name.get(name, ())]


EVERY_CLUSTER = BundleTarget(cluster_selector=Selector())
DEFAULT_GROUP = BundleTarget("default", cluster_group="default")


def names_of(cluster: LiveCluster) -> tuple[str, str]:
    """A `clusterName` may be either."""
    return cluster.name, cluster.labels.get(DISPLAY_NAME, cluster.name)


def selector_at(node: Node, key: str) -> Selector | None:
    found = node.get(key)
    return Selector.of(found.plain()) if found else None


def _covers(wide: Selector | None, narrow: Selector | None) -> bool:
    return wide is None or wide.covers(narrow or Selector())
