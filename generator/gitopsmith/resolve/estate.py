"""Every service on every cluster, resolved. Nothing here names an engine."""

from __future__ import annotations

from dataclasses import dataclass, field

from gitopsmith.base.yaml.read import Node
from gitopsmith.resolve.files import Manifest
from gitopsmith.resolve.layers import Layers, SettingsLayer
from gitopsmith.resolve.scope import ClusterScope
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Cluster, Service, Spec


@dataclass(eq=False, slots=True)
class Deployment:
    """A service on a cluster. The checks across services fill in the last two fields."""

    cluster: Cluster
    service: Service
    layers: tuple[SettingsLayer, ...]  # lowest first
    settings: Settings
    values: Value
    manifests: tuple[Manifest, ...]
    manifests_before: tuple[Manifest, ...]
    waits_for: dict[Deployment, Value] = field(default_factory=dict)  # each with its `dependsOn`
    namespace_labels: dict[str, str] | None = None  # from all services in the namespace

    @property
    def has_content(self) -> bool:
        """Whether it has a chart, a kustomization or objects."""
        objects = self.manifests or self.manifests_before or self.settings.external_secret
        return bool(self.settings.chart or self.settings.kustomization or objects)

    @property
    def is_left_to_engine(self) -> bool:
        """Whether only the engine's own options say what it deploys."""
        return self.settings.has_own_source and not self.has_content

    @property
    def depends_on(self) -> tuple[str, ...]:
        """The services of its own cluster entry that it waits for."""
        return tuple(peer.service.name for peer in self.waits_for if peer.cluster is self.cluster)

    @property
    def listed_waits(self) -> list[str | dict[str, str]]:
        """All that it waits for, as `dependsOn` would say it."""
        return [
            other.service.name
            if other.cluster is self.cluster
            else {"name": other.service.name, "entry": other.cluster.name}
            for other in self.waits_for
        ]

    @property
    def on(self) -> dict[str, str]:
        """Whom a problem hits: `problems.error(..., **deployment.on)`."""
        return {"service": self.service.name, "cluster": self.cluster.name}


@dataclass(frozen=True, eq=False)
class Estate:
    """The deployments, by cluster and service. Services in `left_out` were not resolved."""

    spec: Spec
    layers: Layers
    clusters: dict[str, dict[str, Deployment]] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)

    def scope(self, cluster: str) -> ClusterScope:
        """A cluster's scope, to follow references and to see the definitions that have lost."""
        return ClusterScope(self.layers, self.spec.clusters[cluster])

    @property
    def deployments(self) -> list[Deployment]:
        return [deployment for cluster in self.clusters.values() for deployment in cluster.values()]

    def deployments_of(self, service: str) -> list[Deployment]:
        return [services[service] for services in self.clusters.values() if service in services]


def may_differ(old: Spec, new: Estate) -> set[str] | None:
    """The definitions that may resolve otherwise if all other files are the same; None for all.

    Most changes touch a few services, and the other side need then be resolved for those alone.
    """
    before = old.definitions
    after = new.spec.definitions
    if before.keys() != after.keys() or _common_part(old) != _common_part(new.spec):
        return None
    changed = {name for name in after if _meaning(before[name].node) != _meaning(after[name].node)}
    if any(after[name].for_each or before[name].for_each for name in changed):
        return None  # instances may have come or gone
    if new.layers.compiler.references_to(changed):
        return None
    # A service's neighbours list its namespace labels too, and others may wait for it if it is on.
    for settings, service in {(used.settings, used.service) for used in new.deployments}:
        if settings.namespace_labels or any(other.optional for other in settings.dependencies):
            changed.add(service.definition)
    return changed


def _common_part(spec: Spec) -> object:
    """All that reaches every service, in a form to compare."""
    parts = [(key, spec.node.get(key)) for key in ("project", "shared", "defaults")]
    parts += [(entry.name, entry.node) for entry in (*spec.scopes, *spec.templates.values())]
    return [(name, node and _meaning(node)) for name, node in parts]


def _meaning(node: Node) -> object:
    """A form that is equal for nodes that mean the same. The file counts, for `file.dir`."""
    if isinstance(node.data, dict):
        pairs = [(_meaning(node.keys[key]), _meaning(item)) for key, item in node.data.items()]
        return node.tag, pairs
    if isinstance(node.data, list):
        return node.tag, tuple(map(_meaning, node.data))
    return node.tag, node.text, node.bare, node.file.name
