"""Destinations that the export does not hold."""

from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import at, with_data
from gitopsmith.engines.argocd.lint.applications import filled_in
from gitopsmith.engines.argocd.scan import ArgoScan
from gitopsmith.engines.argocd.scan.discover import declared_clusters
from gitopsmith.engines.argocd.scan.model import HUB_NAME, HUB_SERVER
from gitopsmith.engines.scanning.checks import exported_installations, installation, unknown_cluster
from gitopsmith.problems.rule import Finding

_OUTCOME = "this Application is not deployed"


def check(scan: ArgoScan) -> Iterator[Finding]:
    if not scan.has_export:
        return
    clusters = scan.clusters + declared_clusters(scan.reader)
    known = dict.fromkeys(x for each in clusters for x in (each.name, each.server.rstrip("/")))
    remote = []  # every installation has the hub, so that tells nothing
    for each in scan.applications:
        node = at(each.node, f"spec.destination.{'name' if each.destination.name else 'server'}")
        cluster = node.text.rstrip("/") if node else ""
        if node and cluster not in ("", HUB_NAME, HUB_SERVER) and not each.kustomized_by:
            remote.append(with_data(node, cluster))
    exported = exported_installations((node.place, node.text in known) for node in remote)
    for node in remote:
        if installation(node.place) in exported:
            yield from filled_in(unknown_cluster("cluster", node, known, _OUTCOME))
