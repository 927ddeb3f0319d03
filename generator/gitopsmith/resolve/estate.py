"""Every service on every cluster, resolved. Nothing here names an engine."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Cluster, Service, Spec


@dataclass(frozen=True, eq=False)
class LocalChart:
    """`files` are relative to the chart. `repos` are where its remote dependencies come from."""

    path: str
    files: dict[str, bytes]
    repos: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Kustomization:
    """`files` are relative to the repo, and include the bases. `remote` bases are not carried."""

    path: str
    files: dict[str, bytes]
    remote: tuple[str, ...]


class Manifest(NamedTuple):
    """`slot` names the place in a file that an object comes from, alike on every cluster."""

    slot: str
    body: Value


class Dependency(NamedTuple):
    name: str
    optional: bool
    value: Value


@dataclass(frozen=True)
class Sync:
    auto: bool = True
    prune: bool = True
    self_heal: bool = False
    server_side: bool = False
    timeout: int | None = None
    take_ownership: bool = False


@dataclass(frozen=True, eq=False)
class Settings:
    """Deployments that agree share one instance. Maps are checked, and have the spec's keys."""

    value: Value  # as merged, for the place of each setting
    namespace: str
    release: str
    chart: dict[str, str] | None
    local_chart: LocalChart | None
    kustomize: Kustomization | None
    external_secret: Manifest | None
    dependencies: tuple[Dependency, ...]
    sync: Sync
    skip_crds: bool
    protect: bool
    ignore_drift: list[dict[str, Any]]
    namespace_labels: dict[str, str]
    values_from: list[dict[str, str]]
    names: dict[str, dict[str, str]]
    fleet: dict[str, Any]
    argocd: dict[str, Any]

    @property
    def drops_helm(self) -> bool:
        return (self.argocd.get("source") or {}).get("helm", {}) is None


@dataclass(eq=False, slots=True)
class Deployment:
    """A service on a cluster. The checks across services fill in the last two fields."""

    cluster: Cluster
    service: Service
    settings: Settings
    values: Value
    manifests: tuple[Manifest, ...]
    manifests_before: tuple[Manifest, ...]
    depends_on: tuple[str, ...] = ()
    namespace_labels: dict[str, str] | None = None  # from all services in the namespace

    @property
    def on(self) -> dict[str, str]:
        """Whom a problem hits: `problems.error(..., **deployment.on)`."""
        return {"service": self.service.name, "cluster": self.cluster.name}


@dataclass(frozen=True, eq=False)
class Estate:
    spec: Spec
    clusters: dict[str, dict[str, Deployment]] = field(default_factory=dict)

    def deployments_of(self, service: str) -> list[Deployment]:
        return [services[service] for services in self.clusters.values() if service in services]
