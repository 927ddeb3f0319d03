"""The user's clusters, from an export as `kubectl get -o yaml` gives it, and label selectors.

An export of Argo CD's cluster Secrets holds credentials. They are never kept, and no message
quotes a line of the export.
"""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from gitopsmith import meter
from gitopsmith.errors import File, GitopsmithError, Place, Problems, error
from gitopsmith.yaml.nodes import text_of
from gitopsmith.yaml.read import Node, read_documents
from gitopsmith.yaml.scalars import spell

OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
EXPORT_HELP = (
    "export them with `kubectl get clusters.fleet.cattle.io,clustergroups.fleet.cattle.io -A"
    " -o yaml` or `kubectl get secrets -n argocd -l argocd.argoproj.io/secret-type=cluster -o yaml`"
)
_SECRET_TYPE = "argocd.argoproj.io/secret-type"
# kubectl copies the whole object, credentials included, into this annotation.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def holds(self, label: str | None) -> bool:
        """Whether the label's value, or its absence, meets the requirement."""
        if self.operator in ("Exists", "DoesNotExist"):
            return (label is not None) == (self.operator == "Exists")
        return self.operator == ("In" if label in self.values else "NotIn")

    def __str__(self) -> str:
        if self.operator in ("Exists", "DoesNotExist"):
            return "!" * (self.operator != "Exists") + self.key
        values = ",".join(sorted(self.values))
        if len(self.values) == 1:
            return f"{self.key}{'=' if self.operator == 'In' else '!='}{values}"
        return f"{self.key} {self.operator.lower()} ({values})"


@dataclass(frozen=True)
class Selector:
    """A Kubernetes label selector. The empty one matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, data: Any) -> Selector:
        """From plain `matchLabels` and `matchExpressions`. Parts of another shape are left out."""
        data = data if isinstance(data, dict) else {}
        labels = text_map(data.get("matchLabels")).items()
        found = [Requirement(key, "In", frozenset([value])) for key, value in labels]
        for each in _list(data.get("matchExpressions")):
            if isinstance(each, dict):
                values = frozenset(map(spell, _list(each.get("values"))))
                found.append(Requirement(str(each.get("key")), str(each.get("operator")), values))
        return cls(tuple(found))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(each.holds(labels.get(each.key)) for each in self.requirements)

    def covers(self, other: Selector) -> bool:
        """Whether this matches all that `other` matches, whatever labels there are."""
        return all(all(other._outcomes(each)) for each in self.requirements)

    def overlaps(self, other: Selector) -> bool:
        """Whether some labels would match both."""
        both = Selector(self.requirements + other.requirements)
        return all(any(both._outcomes(each)) for each in both.requirements)

    def _outcomes(self, requirement: Requirement) -> Iterator[bool]:
        """Whether the requirement holds, for each value of its label that this selector allows."""
        asked = [each for each in self.requirements if each.key == requirement.key]
        named = requirement.values.union(*(each.values for each in asked))
        meter.charge(len(self.requirements) + (2 + len(named)) * (1 + len(asked)))
        for label in (None, "any other value", *named):
            if all(each.holds(label) for each in asked):
                yield requirement.holds(label)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements)) or "{}"


@dataclass(frozen=True)
class Cluster:
    engine: Literal["fleet", "argocd"]
    name: str
    namespace: str = ""  # on Fleet, the workspace
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    template_values: Mapping[str, Any] = field(default_factory=dict)  # Fleet
    server: str = ""  # Argo CD
    project: str = ""  # Argo CD


@dataclass(frozen=True)
class ClusterGroup:
    name: str
    namespace: str
    labels: Mapping[str, str]
    selector: Selector | None  # None selects nothing


@dataclass(frozen=True)
class Inventory:
    clusters: tuple[Cluster, ...] = ()
    groups: tuple[ClusterGroup, ...] = ()
    gitrepos: tuple[Node, ...] = ()  # for a repo that does not hold its own

    def of(self, engine: str) -> list[Cluster]:
        """One engine's clusters. With none, its clusters are unknown."""
        return [cluster for cluster in self.clusters if cluster.engine == engine]

    def groups_of(self, cluster: Cluster) -> list[ClusterGroup]:
        return [
            group
            for group in self.groups
            if group.namespace == cluster.namespace
            and group.selector
            and group.selector.matches(cluster.labels)
        ]


def read_inventory(content: bytes, name: str) -> Inventory:
    """The clusters of an export, which must hold at least one, or a GitRepo."""
    try:
        inventory = inventory_of(read_documents(content, name, Problems()))
    except GitopsmithError as failure:
        unquoted = (replace(each, place=_unquoted(each.place)) for each in failure.problems)
        raise GitopsmithError(*unquoted) from None
    if not inventory.clusters and not inventory.gitrepos:
        raise error(
            f"{name} holds no Fleet Cluster and no Argo CD cluster Secret", help=EXPORT_HELP
        )
    return inventory


def inventory_of(documents: Iterable[Node]) -> Inventory:
    """The clusters and groups among some Kubernetes objects. Other kinds are passed over."""
    clusters: dict[tuple[str, str, str], Cluster] = {}
    groups, gitrepos = [], []
    for node in objects(documents):
        data = node.plain()
        metadata, spec = _map(data.get("metadata")), _map(data.get("spec"))
        name, namespace = text_of(metadata.get("name")), text_of(metadata.get("namespace"))
        labels = text_map(metadata.get("labels"))
        annotations = text_map(metadata.get("annotations"))
        annotations.pop(_LAST_APPLIED, None)
        is_fleet = str(data.get("apiVersion")).startswith("fleet.cattle.io/")
        workspace = namespace or "fleet-default"
        if is_fleet and data.get("kind") == "GitRepo":
            gitrepos.append(node)
        if is_fleet and data.get("kind") == "ClusterGroup":
            selector = None if spec.get("selector") is None else Selector.of(spec["selector"])
            groups.append(ClusterGroup(name, workspace, labels, selector))
            continue
        if is_fleet and data.get("kind") == "Cluster":
            values = _map(spec.get("templateValues"))
            cluster = Cluster("fleet", name, workspace, labels, annotations, values)
        elif data.get("kind") == "Secret" and labels.get(_SECRET_TYPE) == "cluster":
            name, server, project = (_entry(node, key) for key in ("name", "server", "project"))
            name = name or server
            cluster = Cluster("argocd", name, namespace, labels, annotations, {}, server, project)
        else:
            continue
        if not name:
            raise error("this cluster has no name", node.place, EXPORT_HELP)
        clusters[cluster.engine, cluster.namespace, name] = cluster
    return Inventory(tuple(clusters.values()), tuple(groups), tuple(gitrepos))


def objects(documents: Iterable[Node]) -> Iterator[Node]:
    """The Kubernetes objects of some documents, with each `List` opened."""
    for document in documents:
        kind, items = document.get("kind"), document.get("items")
        if kind and kind.text.endswith("List") and items and isinstance(items.data, list):
            yield from objects(items.data)
        elif isinstance(document.data, dict):
            yield document


def text_map(data: Any) -> dict[str, str]:
    return {key: text_of(value) for key, value in _map(data).items()}


def _entry(secret: Node, key: str) -> str:
    plain, encoded = secret.get("stringData"), secret.get("data")
    if plain and (found := plain.get(key)):
        return found.text
    if not encoded or not (found := encoded.get(key)):
        return ""
    try:
        return base64.b64decode("".join(found.text.split()), validate=True).decode()
    except ValueError:
        help = "write plain text under stringData"
        raise error(f"data.{key} of this Secret is not base64 text", found.place, help) from None


def _unquoted(place: Place | None) -> Place | None:
    return place and place._replace(file=File(place.file.name))


def _map(data: Any) -> dict[str, Any]:
    return data if isinstance(data, dict) else {}


def _list(data: Any) -> list[Any]:
    return data if isinstance(data, list) else []
