"""What each bundle can come to, and on which clusters, as far as that can be known."""

from collections.abc import Iterator
from functools import cache

from gitopsmith.base.yaml.nodes import is_set
from gitopsmith.engines.fleet.behaviour import raw_objects
from gitopsmith.engines.fleet.scan import BundleDeployment, FleetScan, ScannedBundle
from gitopsmith.engines.fleet.scan.model import BundleFolder, Customization
from gitopsmith.engines.inventory import LiveCluster
from gitopsmith.engines.scanning.reader import join
from gitopsmith.kube.object import ParsedObject, WrittenObject

_DECISIVE = ("kustomize.dir", "helm.chart", "helm.version", "helm.disablePreProcess")


class Reach:
    def __init__(self, scan: FleetScan) -> None:
        self.scan, self.reader = scan, scan.reader
        # A bundle whose fleet.yaml cannot be read has that one fault; all else would be a guess.
        self.bundles = [each for each in scan.bundles if not each.folder.is_unreadable]
        self.is_complete = len(self.bundles) == len(scan.bundles)
        self.on_clusters = cache(self._on_clusters)
        self.exported = {bundle: self._exported(bundle) for bundle in self.bundles}
        self.variants = {bundle: self._variants(bundle) for bundle in self.bundles}
        self.by_folder: dict[BundleFolder, list[BundleDeployment]] = {
            x.folder: [] for x in scan.bundles
        }
        seen = set()
        for each in (each for variants in self.variants.values() for each in variants):
            forced = each.bundle.gitrepo.spec.get("targetNamespace")
            if (key := (each.folder, each.customizations, forced)) not in seen:
                seen.add(key)
                self.by_folder[each.folder].append(each)

    def _on_clusters(self, bundle: ScannedBundle) -> dict[str, BundleDeployment] | None:
        """By cluster name: from the export, else from the targets if they name every cluster."""
        if self.scan.clusters(bundle.gitrepo) and not self.scan.lacks_groups(bundle):
            return {cluster.name: each for cluster, each in self.exported[bundle]}
        named = all(target.cluster_name and target.by_name_only for target in bundle.targets)
        if not named or not all(x.target.by_name_only for x in bundle.folder.customizations):
            return None
        workspace = bundle.gitrepo.workspace
        clusters = (
            LiveCluster("fleet", target.cluster_name, workspace) for target in bundle.targets
        )
        return {x.name: each for x in clusters if (each := self.scan.deployment(bundle, x))}

    def _exported(self, bundle: ScannedBundle) -> list[tuple[LiveCluster, BundleDeployment]]:
        if self.scan.lacks_groups(bundle):
            return []
        found = []
        alike: dict[
            object, BundleDeployment
        ] = {}  # so that their options and values are merged once
        for cluster in self.scan.clusters(bundle.gitrepo):
            if each := self.scan.deployment(bundle, cluster):
                shared = alike.setdefault((each.customizations, each.namesake), each)
                found.append((cluster, shared))
        return found

    def _variants(self, bundle: ScannedBundle) -> list[BundleDeployment]:
        choices: list[Customization | None] = list(bundle.folder.customizations)
        if _goes_uncustomized(bundle):
            choices.append(None)
        found = [self.scan.variant(bundle, each) for each in choices]
        found += [each for _, each in self.exported[bundle]]
        return list({each.customizations: each for each in found if each}.values())


def _goes_uncustomized(bundle: ScannedBundle) -> bool:
    """Not if each customization supplies, say, the version: the top level is then only a base."""
    customizations = bundle.folder.customizations
    if all(map(bundle.folder.covering, bundle.targets)):
        return False
    deploying = [each.options for each in customizations if each.deploys]
    return not deploying or not any(all(is_set(x, key) for x in deploying) for key in _DECISIVE)


def objects_of(deployment: BundleDeployment) -> Iterator[WrittenObject]:
    """The objects that a deployment holds, as far as they show without running Helm."""
    chart = deployment.chart
    templates = f"{join(chart.path, 'templates')}/" if chart and chart.path else None
    for file in deployment.files:
        if file.role in ("manifest", "kustomize"):
            yield from map(ParsedObject.of, raw_objects(deployment.reader.documents(file.path)))
        elif file.role == "template" or (templates and file.path.startswith(templates)):
            yield from deployment.reader.template(file.path).objects()
