"""What each bundle can come to, and on which clusters, as far as that can be known."""

from collections.abc import Iterator
from functools import cache

from gitopsmith.base.yaml.nodes import is_set
from gitopsmith.engines.fleet.behaviour import raw_objects
from gitopsmith.engines.fleet.scan.deployments import BundleDeployment
from gitopsmith.engines.fleet.scan.model import BundleFolder, ScannedBundle
from gitopsmith.engines.fleet.scan.repo import FleetScan
from gitopsmith.engines.inventory import LiveCluster
from gitopsmith.engines.scanning.reader import join
from gitopsmith.kube.object import ParsedObject, WrittenObject

_DECISIVE = ("kustomize.dir", "helm.chart", "helm.version", "helm.disablePreProcess")


class BundleReach:
    """A scan's bundles, each with its `exported` clusters and its `variants` on any cluster."""

    def __init__(self, scan: FleetScan) -> None:
        self.scan = scan
        self.reader = scan.reader
        # A bundle whose fleet.yaml cannot be read has that one fault; all else would be a guess.
        self.bundles = [bundle for bundle in scan.bundles if not bundle.folder.is_unreadable]
        self.on_clusters = cache(self._on_clusters)
        self.exported = {bundle: self._exported(bundle) for bundle in self.bundles}
        self.variants = {bundle: self._variants(bundle) for bundle in self.bundles}
        self.bundles_in: dict[BundleFolder, list[ScannedBundle]] = {}
        # The variants of each folder. Of those that its bundles have in common, one is enough.
        self.by_folder = {bundle.folder: list[BundleDeployment]() for bundle in scan.bundles}
        seen = set()
        for bundle, variants in self.variants.items():
            self.bundles_in.setdefault(bundle.folder, []).append(bundle)
            forced = bundle.gitrepo.spec.get("targetNamespace")
            for variant in variants:
                if (key := (bundle.folder, variant.customizations, forced)) not in seen:
                    seen.add(key)
                    self.by_folder[bundle.folder].append(variant)

    def _on_clusters(self, bundle: ScannedBundle) -> dict[str, BundleDeployment] | None:
        """What each cluster gets, by its name, if the export or the targets name them all."""
        if self.scan.knows_clusters(bundle):
            return {cluster.name: deployment for cluster, deployment in self.exported[bundle]}
        names = [target.cluster_name for target in bundle.targets]
        if not all(names) or not all(target.by_name_only for target in bundle.all_targets):
            return None
        clusters = (LiveCluster("fleet", name, bundle.gitrepo.workspace) for name in names)
        deployments = {cluster.name: self.scan.deployment(bundle, cluster) for cluster in clusters}
        return {name: deployment for name, deployment in deployments.items() if deployment}

    def _exported(self, bundle: ScannedBundle) -> list[tuple[LiveCluster, BundleDeployment]]:
        if self.scan.lacks_groups(bundle):
            return []
        alike: dict[object, BundleDeployment] = {}  # so that their options are merged once
        exported = []
        for cluster, deployment in self.scan.exported(bundle):
            key = deployment.customizations, deployment.namesake
            exported.append((cluster, alike.setdefault(key, deployment)))
        return exported

    def _variants(self, bundle: ScannedBundle) -> list[BundleDeployment]:
        variants = [self.scan.variant(bundle, custom) for custom in bundle.folder.customizations]
        if _goes_uncustomized(bundle):
            variants.append(self.scan.variant(bundle, None))
        variants += [deployment for _, deployment in self.exported[bundle]]
        return list({variant.customizations: variant for variant in variants if variant}.values())


def _goes_uncustomized(bundle: ScannedBundle) -> bool:
    """Whether some cluster is meant to get the top-level options alone.

    None is if each customization supplies, say, the version: the top level is then only a base.
    """
    if all(map(bundle.folder.index.covering, bundle.targets)):
        return False
    blocks = [custom.options for custom in bundle.folder.customizations if custom.deploys]
    return not blocks or not any(all(is_set(block, key) for block in blocks) for key in _DECISIVE)


def objects_of(deployment: BundleDeployment) -> Iterator[WrittenObject]:
    """The objects that a deployment holds, as far as they show without running Helm."""
    chart = deployment.chart
    templates = f"{join(chart.path, 'templates')}/" if chart and chart.path else None
    for file in deployment.files:
        if file.role in ("manifest", "kustomize"):
            yield from map(ParsedObject.of, raw_objects(deployment.reader.documents(file.path)))
        elif file.role == "template" or (templates and file.path.startswith(templates)):
            yield from deployment.reader.template(file.path).objects()
