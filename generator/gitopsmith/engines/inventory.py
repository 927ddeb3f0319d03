"""The user's clusters, from an export as `kubectl get -o yaml` gives it.

An export of Argo CD's cluster Secrets holds credentials. They are never kept, and no message
quotes a line of the export.
"""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gitopsmith.base.place import File
from gitopsmith.base.trees import find
from gitopsmith.base.yaml.nodes import at, plain_map, text_map
from gitopsmith.base.yaml.read import Node
from gitopsmith.kube.object import KubeObject, objects
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import GitopsmithError, Problems, error

_EXPORT_HELP = (
    "export them with `kubectl get clusters.fleet.cattle.io,clustergroups.fleet.cattle.io -A"
    " -o yaml` or `kubectl get secrets -n argocd -l argocd.argoproj.io/secret-type=cluster -o yaml`"
)
SECRET_TYPE = "argocd.argoproj.io/secret-type"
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
        labels = cluster.labels
        nearby = (group for group in self.groups if group.namespace == cluster.namespace)
        return [group for group in nearby if group.selector and group.selector.matches(labels)]


def read_inventory(content: bytes, name: str) -> Inventory:
    """The clusters of an export, which must hold at least one, or a GitRepo."""
    try:
        inventory = inventory_of(read_documents(content, name, Problems()))
    except GitopsmithError as failure:
        for problem in failure.problems:
            if problem.place:  # a file without its text cannot be quoted
                problem.place = problem.place._replace(file=File(problem.place.file.name))
        raise failure from None
    if not inventory.clusters and not inventory.gitrepos:
        message = f"{name} holds no Fleet Cluster and no Argo CD cluster Secret"
        raise error(message, help=_EXPORT_HELP)
    return inventory


def inventory_of(documents: Iterable[Node]) -> Inventory:
    """The clusters, groups and GitRepos among some objects. Other kinds are passed over."""
    clusters: dict[tuple[str, str, str], LiveCluster] = {}
    groups = []
    gitrepos = []
    for node in objects(documents):
        member = KubeObject(node.plain())
        spec = plain_map(member.body.get("spec"))
        labels = text_map(find(member.body, ("metadata", "labels")))
        annotations = dict(member.annotations)
        annotations.pop(_LAST_APPLIED, None)
        is_fleet = member.api_version.startswith("fleet.cattle.io/")
        workspace = member.namespace or "fleet-default"
        cluster = None
        if is_fleet and member.kind == "GitRepo":
            gitrepos.append(node)
        elif is_fleet and member.kind == "ClusterGroup":
            selector = None if spec.get("selector") is None else Selector.of(spec["selector"])
            groups.append(ClusterGroup(member.name, workspace, labels, selector))
        elif is_fleet and member.kind == "Cluster":
            values = plain_map(spec.get("templateValues"))
            cluster = LiveCluster("fleet", member.name, workspace, labels, annotations, values)
        elif member.kind == "Secret" and labels.get(SECRET_TYPE) == "cluster":
            name, server, project = (_text_in(node, key) for key in ("name", "server", "project"))
            cluster = LiveCluster(
                "argocd", name or server, member.namespace, labels, annotations, {}, server, project
            )
        if cluster:
            if not cluster.name:
                raise error("this cluster has no name", node.place, _EXPORT_HELP)
            clusters[cluster.engine, cluster.namespace, cluster.name] = cluster
    return Inventory(tuple(clusters.values()), tuple(groups), tuple(gitrepos))


def _text_in(secret: Node, key: str) -> str:
    if entry := at(secret, f"stringData.{key}"):
        return entry.text
    if not (entry := at(secret, f"data.{key}")):
        return ""
    try:
        return base64.b64decode("".join(entry.text.split()), validate=True).decode()
    except ValueError:
        help = "write plain text under stringData"
        raise error(f"data.{key} of this Secret is not base64 text", entry.place, help) from None
