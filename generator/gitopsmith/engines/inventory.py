"""The user's clusters, from an export as `kubectl get -o yaml` gives it.

An export of Argo CD's cluster Secrets holds credentials. They are never kept, and no message
quotes a line of the export.
"""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.nodes import at, plain_map, text_map, text_of
from gitopsmith.base.yaml.read import Node
from gitopsmith.kube.object import objects
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import GitopsmithError, Problems, error

EXPORT_HELP = (
    "export them with `kubectl get clusters.fleet.cattle.io,clustergroups.fleet.cattle.io -A"
    " -o yaml` or `kubectl get secrets -n argocd -l argocd.argoproj.io/secret-type=cluster -o yaml`"
)
_SECRET_TYPE = "argocd.argoproj.io/secret-type"
# kubectl copies the whole object, credentials included, into this annotation.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True)
class LiveCluster:
    engine: str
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
    clusters: tuple[LiveCluster, ...] = ()
    groups: tuple[ClusterGroup, ...] = ()
    gitrepos: tuple[Node, ...] = ()  # for a repo that does not hold its own

    def of(self, engine: str) -> list[LiveCluster]:
        """One engine's clusters. With none, its clusters are unknown."""
        return [cluster for cluster in self.clusters if cluster.engine == engine]

    def groups_of(self, cluster: LiveCluster) -> list[ClusterGroup]:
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
        message = f"{name} holds no Fleet Cluster and no Argo CD cluster Secret"
        raise error(message, help=EXPORT_HELP)
    return inventory


def inventory_of(documents: Iterable[Node]) -> Inventory:
    """The clusters and groups among some Kubernetes objects. Other kinds are passed over."""
    clusters: dict[tuple[str, str, str], LiveCluster] = {}
    groups, gitrepos = [], []
    for node in objects(documents):
        data = node.plain()
        metadata, spec = plain_map(data.get("metadata")), plain_map(data.get("spec"))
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
            values = plain_map(spec.get("templateValues"))
            cluster = LiveCluster("fleet", name, workspace, labels, annotations, values)
        elif data.get("kind") == "Secret" and labels.get(_SECRET_TYPE) == "cluster":
            name, server, project = (_entry(node, key) for key in ("name", "server", "project"))
            name = name or server
            cluster = LiveCluster(
                "argocd", name, namespace, labels, annotations, {}, server, project
            )
        else:
            continue
        if not name:
            raise error("this cluster has no name", node.place, EXPORT_HELP)
        clusters[cluster.engine, cluster.namespace, name] = cluster
    return Inventory(tuple(clusters.values()), tuple(groups), tuple(gitrepos))


def _entry(secret: Node, key: str) -> str:
    if found := at(secret, f"stringData.{key}"):
        return found.text
    if not (found := at(secret, f"data.{key}")):
        return ""
    try:
        return base64.b64decode("".join(found.text.split()), validate=True).decode()
    except ValueError:
        help = "write plain text under stringData"
        raise error(f"data.{key} of this Secret is not base64 text", found.place, help) from None


def _unquoted(place: Place | None) -> Place | None:
    return place and place._replace(file=File(place.file.name))
