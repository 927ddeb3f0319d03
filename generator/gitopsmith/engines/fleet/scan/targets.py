"""Which clusters a target or a customization stands for."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.inventory import ClusterGroup, LiveCluster
from gitopsmith.kube.selector import Selector

DISPLAY_NAME = "management.cattle.io/cluster-display-name"
_ANY = Selector()  # it matches all labels
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class BundleTarget:
    """Criteria for clusters. All that are set must hold. With none, nothing matches."""

    name: str = field(default="", compare=False)
    cluster_name: str = ""
    cluster_selector: Selector | None = None
    cluster_group: str = ""
    group_selector: Selector | None = None

    @classmethod
    def of(cls, node: Node, default_name: str = "") -> "BundleTarget":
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
        return not self.needs_group and not (self.cluster_selector or _ANY).requirements

    def matches(self, cluster: LiveCluster, groups: Sequence[ClusterGroup]) -> bool:
        """Whether the target stands for a cluster, which is in the given groups."""
        if self.is_empty or self.cluster_name not in ("", *names_of(cluster)):
            return False
        if self.cluster_selector and not self.cluster_selector.matches(cluster.labels):
            return False
        selector = self.group_selector or _ANY
        if not groups:  # Fleet then tries a group with no name and no labels
            return not self.cluster_group and selector.matches({})
        named = (group for group in groups if self.cluster_group in ("", group.name))
        return any(selector.matches(group.labels) for group in named)

    def covers(self, other: "BundleTarget") -> bool:
        """Whether this matches every cluster that `other` can match."""
        return (
            self.cluster_name in ("", other.cluster_name)
            and self.cluster_group in ("", other.cluster_group)
            and not self.is_empty
            and (self.cluster_selector or _ANY).covers(other.cluster_selector or _ANY)
            and (self.group_selector or _ANY).covers(other.group_selector or _ANY)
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


class TargetIndex(Generic[_Item]):
    """Finds items by their targets, in order. A bundle may have one for each of 1,000 clusters."""

    def __init__(self, items: Sequence[_Item], targets: Iterable[BundleTarget]) -> None:
        self._items = items
        self._by_name: dict[str, list[tuple[int, BundleTarget]]] = {}
        for position, target in enumerate(targets):
            self._by_name.setdefault(target.cluster_name, []).append((position, target))

    def matching(self, cluster: LiveCluster, groups: Sequence[ClusterGroup]) -> list[_Item]:
        return self._find(names_of(cluster), lambda target: target.matches(cluster, groups))

    def covering(self, other: BundleTarget) -> list[_Item]:
        """The items whose target matches every cluster that `other` can match."""
        return self._find([other.cluster_name], lambda target: target.covers(other))

    def _find(self, names: Iterable[str], fits: Callable[[BundleTarget], bool]) -> list[_Item]:
        candidates = (entry for name in {"", *names} for entry in self._by_name.get(name, ()))
        positions = sorted(position for position, target in candidates if fits(target))
        return [self._items[position] for position in positions]


EVERY_CLUSTER = BundleTarget(cluster_selector=_ANY)
DEFAULT_GROUP = BundleTarget("default", cluster_group="default")


def names_of(cluster: LiveCluster) -> tuple[str, str]:
    """A cluster's name and its display name. A `clusterName` may be either."""
    return cluster.name, cluster.labels.get(DISPLAY_NAME, cluster.name)


def selector_at(node: Node, key: str) -> Selector | None:
    selector = node.get(key)
    return Selector.of(selector.plain()) if selector else None
