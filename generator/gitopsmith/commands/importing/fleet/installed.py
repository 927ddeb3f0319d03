"""What the bundles install on a cluster, however they are written."""

import posixpath
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import filterfalse

from gitopsmith.base.trees import merged
from gitopsmith.base.yaml.nodes import as_go, list_at, map_at, plain_map
from gitopsmith.commands.importing.fleet.choice import installation
from gitopsmith.commands.importing.fleet.sources import chart_files, kustomize_files, remote_chart
from gitopsmith.commands.importing.model import Data, Observed
from gitopsmith.engines.fleet.behaviour import FOR_ALL_CLUSTERS
from gitopsmith.engines.fleet.scan import BundleDeployment, FleetScan, scan
from gitopsmith.engines.fleet.scan.folders import PATH_LEAVES_REPO
from gitopsmith.engines.fleet.scan.model import BundleDependency
from gitopsmith.engines.fleet.scan.raw import final_objects
from gitopsmith.engines.fleet.scan.templates import values_on
from gitopsmith.engines.fleet.write import config_map
from gitopsmith.engines.fleet.write.bundles import VALUES_LABEL
from gitopsmith.engines.fleet.write.factor import Row, flattened
from gitopsmith.engines.fleet.write.namespaces import NAMESPACE_LABEL
from gitopsmith.engines.inventory import Inventory, LiveCluster
from gitopsmith.engines.scanning.checks import INVALID_YAML, MISSING_PATH
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.engines.scanning.shapes import WRONG_TYPE
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems, error

# These show in the other fields of an Observed.
_SEEN = (
    *("defaultNamespace", "kustomize.dir", "yaml.overlays", "helm.templateValues"),
    *("helm.releaseName", "helm.repo", "helm.chart", "helm.version", "helm.disablePreProcess"),
)
_OF_THE_BUNDLE = ("paused", "annotations", "rolloutStrategy")
FATAL = (INVALID_YAML, WRONG_TYPE, MISSING_PATH, PATH_LEAVES_REPO)


def observe(repo: ExistingRepo, inventory: Inventory) -> list[Observed]:
    found = installation(scan(repo, inventory))
    clusters, observed = inventory.of("fleet"), list[Observed]()
    names = Counter(each.name for each in clusters)
    for cluster in clusters:
        name = f"{cluster.namespace}/{cluster.name}" if names[cluster.name] > 1 else cluster.name
        observed += (
            replace(x, cluster=name) for x in InstalledBundles(found, cluster).services.values()
        )
    return observed


class InstalledBundles:
    """One cluster. A bundle that installs nothing, or only gitopsmith's values, is no service."""

    def __init__(self, found: FleetScan, cluster: LiveCluster) -> None:
        self.cluster = cluster
        reaching = (x for gitrepo in found.gitrepos for x in found.deployments(gitrepo, cluster))
        self.deployments = {each.bundle.name: each for each in reaching}
        self._stored = _stored_values(self.deployments.values())
        # What gitopsmith's bundle for a namespace sets counts as an option of each service in it.
        self.namespace_labels = {
            each.namespace: dict(x.text.split("=", 1) for x in list_at(each.values, "labels"))
            for each in filter(_labels_namespace, self.deployments.values())
        }
        others = filterfalse(_labels_namespace, self.deployments.values())
        observed = list(map(self._observed, filterfalse(_stores_values, others)))
        self.empty = [each.name for each in observed if _is_idle(each)]
        self._unseen = self.deployments.keys() - {x.name for x in observed if not _is_idle(x)}
        self.services = {each.name: each for each in observed if each.name not in self.empty}
        for name, seen in self.services.items():
            seen.after = self._after(self.deployments[name])
            if labels := self.namespace_labels.get(seen.namespace):
                seen.options["namespaceLabels"] = labels | seen.options.get("namespaceLabels", {})

    def matches(self, dependency: BundleDependency) -> list[str]:
        names = [dependency.name] if dependency.name else self.deployments
        bundles = (self.deployments[name].bundle for name in names if name in self.deployments)
        selector = dependency.selector
        return [each.name for each in bundles if not selector or selector.matches(each.labels)]

    def with_stored(self, deployment: BundleDeployment, inline: Data) -> Data:
        """Values with those on top that come through gitopsmith's own ConfigMap."""
        texts = filter(None, map(self._text, _values_from(deployment)))
        return dict(reduce(merged, map(_parsed, texts), inline))

    def _text(self, source: Data) -> str | None:
        at = source.get("configMapKeyRef", {})
        return self._stored.get((at.get("namespace"), at.get("name"), at.get("key")))

    def _after(self, deployment: BundleDeployment) -> frozenset[str]:
        """What matches nothing here may be a bundle of another GitRepo."""
        waits = (self.matches(each) or [str(each)] for each in deployment.folder.depends_on)
        return frozenset(name for names in waits for name in names) - self._unseen

    def _observed(self, deployment: BundleDeployment) -> Observed:
        name, options = deployment.bundle.name, _options(deployment)
        seen = Observed(name, self.cluster.name, deployment.namespace, deployment.release)
        try:
            _check(deployment)
            if chart := deployment.chart:
                seen.chart = {} if chart.path else remote_chart(chart)
                seen.files = chart_files(deployment, chart.path) if chart.path else {}
                seen.values = self.with_stored(deployment, values_on(deployment, self.cluster))
                sources = _values_from(deployment)
                options["helm.valuesFrom"] = [each for each in sources if not self._text(each)]
            if deployment.kustomization:
                folder, files = kustomize_files(deployment)
                prefix = "kustomize: " if chart else ""
                seen.files |= {prefix + posixpath.relpath(x, folder): files[x] for x in files}
            if deployment.mode == "raw":
                seen.objects = list(final_objects(deployment))
        except GitopsmithError as failure:
            first = failure.problems[0]
            seen.unknown = f"{first.place}: {first.message}" if first.place else first.message
        if has_no_objects(seen):
            seen.chart, seen.files, seen.values = None, {}, {}
        seen.options = {key: item for key, item in options.items() if _has_effect(key, item)}
        return seen


def _stored_values(deployments: Iterable[BundleDeployment]) -> dict[tuple[str, str, str], str]:
    """The texts in gitopsmith's ConfigMaps of values, by namespace, ConfigMap and key."""
    stored = {}
    for deployment in filter(_stores_values, deployments):
        values = deployment.values.plain()
        if config_map.NAME in values:
            for key, text in config_map.contents(values).items():
                stored[deployment.namespace, values[config_map.NAME], key] = text
        elif "data" in values:
            message = "gitopsmith 0.1.0 generated this repo, so it has a spec already"
            raise error(message, deployment.bundle.place, "run `gitopsmith generate` on that spec")
    return stored


@lru_cache(maxsize=4096)  # clusters share most layers, and each is read for the proof too
def _parsed(text: str) -> Data:
    return plain_map(as_go(read_document(text.encode(), "values", Problems())))


def _stores_values(deployment: BundleDeployment) -> bool:
    return VALUES_LABEL in deployment.bundle.labels


def is_wait_for_values(dependency: Data) -> bool:
    """Whether an entry of `dependsOn` is gitopsmith's own, for the bundle of the ConfigMap."""
    return VALUES_LABEL in plain_map(plain_map(dependency.get("selector")).get("matchLabels"))


def _labels_namespace(deployment: BundleDeployment) -> bool:
    return NAMESPACE_LABEL in deployment.bundle.labels


def _is_idle(seen: Observed) -> bool:
    return has_no_objects(seen) and not seen.options.keys() & set(FOR_ALL_CLUSTERS)


def has_no_objects(seen: Observed) -> bool:
    is_bare = seen.files.keys() == {"Chart.yaml"} and b"depend" not in seen.files["Chart.yaml"]
    return is_bare or not (seen.unknown or seen.chart or seen.files or seen.objects)


def _check(deployment: BundleDeployment) -> None:
    for mistake in deployment.folder.mistakes:
        if mistake.rule in FATAL:
            raise GitopsmithError(mistake)
    if list_at(deployment.folder.options, "imageScans"):
        raise error("its imageScans write to files in git, which would be generated")


def _values_from(deployment: BundleDeployment) -> list[Data]:
    """One source to an entry. Within one of Fleet's, the Secret outranks the ConfigMap."""
    entries = (each.plain() for each in list_at(deployment.options, "helm.valuesFrom"))
    kinds = ("configMapKeyRef", "secretKeyRef")
    return [{kind: entry[kind]} for entry in entries for kind in kinds if kind in entry]


def _options(deployment: BundleDeployment) -> Row:
    written = map_at(deployment.folder.options)  # not all of it: it lists every cluster
    top = {key: written[key].plain() for key in (*_OF_THE_BUNDLE, "dependsOn") if key in written}
    row: Data = flattened(deployment.options.plain())
    row |= {key: top.get(key) for key in _OF_THE_BUNDLE}
    labels = deployment.bundle.labels.items()
    row["gitRepo"] = deployment.bundle.gitrepo.name  # a bundle that leaves it is uninstalled
    row["labels"] = {key: text for key, text in labels if "cattle.io/" not in key}
    waits = (entry for entry in top.get("dependsOn", ()) if not is_wait_for_values(entry))
    row["dependsOn"] = [entry for entry in waits if entry.get("acceptedStates")]
    row["correctDrift"] = {key: True for key, on in row.get("correctDrift", {}).items() if on}
    return {key: item for key, item in row.items() if key not in (*_SEEN, "helm.valuesFrom")}


def _has_effect(key: str, value: object) -> bool:
    return value is False if key == "createNamespace" else bool(value) or key == "helm.maxHistory"
