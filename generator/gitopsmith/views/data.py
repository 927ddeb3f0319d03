"""Deployments as plain data: the shape of `show --format json`."""

from __future__ import annotations

from typing import Any

from gitopsmith.errors import error, some, suggest
from gitopsmith.resolve.estate import Deployment, Estate

Selection = dict[str, dict[str, Deployment]]


def select(estate: Estate, service: str | None = None, cluster: str | None = None) -> Selection:
    """The deployments of one service, of one cluster, of both or of all."""
    spec = estate.spec
    if service is not None and service not in spec.services:
        raise error(f"{service} is not a service", help=suggest(service, spec.services))
    if cluster is not None and cluster not in spec.clusters:
        raise error(f"{cluster} is not a cluster", help=suggest(cluster, spec.clusters))
    chosen = estate.clusters if cluster is None else {cluster: estate.clusters[cluster]}
    if service is None:
        return chosen
    chosen = {name: {service: all[service]} for name, all in chosen.items() if service in all}
    if cluster is not None and not chosen:
        elsewhere = some(each.cluster.name for each in estate.deployments_of(service))
        raise error(
            f"{service} is not deployed on {cluster}", help=f"it is on {elsewhere or 'none'}"
        )
    return chosen


def as_data(selection: Selection) -> dict[str, dict[str, dict[str, Any]]]:
    return {
        cluster: {name: deployment_data(each) for name, each in deployments.items()}
        for cluster, deployments in selection.items()
    }


def deployment_data(deployment: Deployment) -> dict[str, Any]:
    """The keys that every deployment has, then the settings that are not at their defaults."""
    settings = deployment.settings
    sync = settings.sync
    data: dict[str, Any] = {
        "namespace": settings.namespace,
        "release": settings.release,
        "chart": settings.chart and dict(settings.chart),
        "dependsOn": list(deployment.depends_on),
        "values": deployment.values.plain(),
        "manifests": [manifest.body.plain() for manifest in deployment.manifests],
        "sync": {"auto": sync.auto, "prune": sync.prune, "selfHeal": sync.self_heal},
    }
    for key, value in (
        ("serverSide", sync.server_side),
        ("timeout", sync.timeout),
        ("takeOwnership", sync.take_ownership),
    ):
        if value:
            data["sync"][key] = value
    optional = {
        "manifestsBefore": [manifest.body.plain() for manifest in deployment.manifests_before],
        "externalSecret": settings.external_secret and settings.external_secret.body.plain(),
        "kustomize": settings.kustomize and settings.kustomize.path,
        "valuesFrom": settings.values_from,
        "skipCrds": settings.skip_crds,
        "protect": settings.protect,
        "ignoreDrift": settings.ignore_drift,
        "namespaceLabels": deployment.namespace_labels,
        "names": settings.names,
        "fleet": settings.fleet,
        "argocd": settings.argocd,
    }
    return data | {key: value for key, value in optional.items() if value}
