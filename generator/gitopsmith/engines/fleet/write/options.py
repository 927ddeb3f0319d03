"""What each setting becomes in fleet.yaml, apart from values and order."""

from collections.abc import Sequence

from gitopsmith.base.trees import Json, Map, add_to
from gitopsmith.engines.fleet.write.bundles import Bundle
from gitopsmith.engines.fleet.write.factor import Row, flattened
from gitopsmith.engines.fleet.write.folders import CRDS
from gitopsmith.engines.fleet.write.namespaces import Namespaces
from gitopsmith.engines.parts import Install
from gitopsmith.engines.tree import Tree
from gitopsmith.kube.object import CLUSTER_SCOPED
from gitopsmith.resolve.folders import LocalChart, LocalKustomization
from gitopsmith.resolve.settings import Settings

_OF_EVERY_PART = ("serviceAccount", "rolloutStrategy", "paused")  # who may deploy, and when
_WRITTEN_LATER = ("helm.valuesFiles", "targetCustomizations")  # so a user's own are refused
_SET_WHEN_FALSE = ("helm.maxHistory", "createNamespace")


class BundleOptions:
    """The options of one bundle's installs. The files that they name are added as needed."""

    def __init__(self, bundle: Bundle, tree: Tree, namespaces: Namespaces) -> None:
        self._bundle, self._tree = bundle, tree
        self._namespaces = namespaces
        self._known: dict[tuple[Settings, bool], Row] = {}
        self._charts: dict[tuple[LocalChart, bool], str] = {}
        self._kustomizations: set[LocalKustomization] = set()
        if bundle.part and bundle.part.chart:
            bundle.carry_chart(tree, bundle.part.chart)

    def of(self, install: Install) -> Row:
        deployment = install.deployment
        settings = deployment.settings
        key = settings, bool(settings.engine_options) and install.is_main
        if key not in self._known:
            self._known[key] = self._row(install, key[1])
        row = self._known[key]
        labels = deployment.namespace_labels
        # Where fleet.namespaceLabels is set, Fleet would delete those that it does not list.
        if labels and ("namespaceLabels" in row or not self._namespaces.bundle_of(deployment)):
            row = add_to({"namespaceLabels": labels}, row)
        return row.copy()

    def _row(self, install: Install, is_main: bool) -> Row:
        settings = install.deployment.settings
        sync = settings.sync
        generated = {"helm.chart": self._bundle.chart_folder}
        source = self._source(settings) if install.kind == "chart" else generated
        row = {
            "labels": settings.labels,
            "defaultNamespace": settings.namespace,
            "helm.releaseName": install.release,
            **source,
            "helm.timeoutSeconds": sync.timeout,
            "helm.takeOwnership": sync.take_ownership,
            "helm.disablePreProcess": install.values is not None,
            "correctDrift": {"enabled": True} if sync.self_heal else None,
            "keepResources": settings.protect,
            "paused": not sync.auto,
            "diff.comparePatches": [_compare_patch(x, settings) for x in settings.ignore_drift],
        }
        if install.kind == "chart":
            row["helm.valuesFrom"] = list(map(_values_from, settings.values_from))
        extras = settings.engine_options if is_main else of_every_part(settings.engine_options)
        if extras:
            options = flattened(extras)
            row = add_to(row, {key: options[key] for key in options if key not in _WRITTEN_LATER})
        if isinstance(patches := row.get("diff.comparePatches"), list):
            row["diff.comparePatches"] = _one_per_object(patches)
        # Fleet takes false, 0 and nothing alike, and a customization could not switch back to them.
        return {key: value for key, value in row.items() if value or key in _SET_WHEN_FALSE}

    def _source(self, settings: Settings) -> Row:
        chart, row = settings.chart or {}, {}
        if settings.local_chart:
            row = {"helm.chart": self._local_chart(settings.local_chart, settings.skip_crds)}
        elif "url" in chart:
            row = {"helm.chart": chart["url"]}
        elif "git" in chart:
            path = chart.get("path", ".").strip("/").removeprefix("./")
            folder = "" if path == "." else f"//{path}"
            ref = chart["ref"].replace("+", "%2B")
            row = {"helm.chart": f"git::{chart['git']}{folder}?ref={ref}"}
        elif chart.get("repo", "").startswith("oci://"):
            # Only Fleet 0.16 takes an OCI address as `repo`.
            address = f"{chart['repo'].rstrip('/')}/{chart['name']}"
            row = {"helm.chart": address, "helm.version": chart["version"]}
        elif chart:
            row = {f"helm.{key}": chart[given] for key, given in _REPO_CHART}
        if settings.kustomization:
            row["kustomize.dir"] = self._kustomization(settings.kustomization)
        return row

    def _local_chart(self, chart: LocalChart, skip_crds: bool) -> str:
        """A copy in the bundle, since Fleet does not carry a chart that lies outside it."""
        if (chart, skip_crds) not in self._charts:
            folder = self._bundle.chart_folder
            if self._charts:
                folder += f".{len(self._charts) + 1}"
            self._charts[chart, skip_crds] = folder
            for name, content in chart.files.items():
                if not (skip_crds and CRDS.match(name)):
                    origin = f"{chart.path}/{name}"
                    self._bundle.carry(self._tree, f"{folder}/{name}", content, origin)
        return self._charts[chart, skip_crds]

    def _kustomization(self, kustomization: LocalKustomization) -> str:
        folder = f"{self._bundle.chart_folder}.kustomize"
        if kustomization not in self._kustomizations:
            self._kustomizations.add(kustomization)
            for path, content in kustomization.files.items():
                self._bundle.carry(self._tree, f"{folder}/{path}", content, path)
        return f"{folder}/{kustomization.path}"


_REPO_CHART = (("repo", "repo"), ("chart", "name"), ("version", "version"))


def of_every_part(options: Map) -> Map:
    return {key: options[key] for key in _OF_EVERY_PART if key in options}


def _compare_patch(drift: Map, settings: Settings) -> Map:
    if "paths" in drift:
        return {"jsonPointers" if key == "paths" else key: value for key, value in drift.items()}
    # Fleet compares the namespace even where none is given.
    if "namespace" not in drift and not CLUSTER_SCOPED.fullmatch(drift["kind"]):
        drift = drift | {"namespace": settings.namespace}
    return drift | {"operations": [{"op": "ignore"}]}


def _one_per_object(patches: Sequence[object]) -> list[Json]:
    """Fleet 0.16 keeps only one of a customization's patches for an object."""
    merged: dict[str, Json] = {}
    for patch in patches:
        keys = ("apiVersion", "kind", "namespace", "name")
        identity = repr(list(map(patch.get, keys)) if isinstance(patch, dict) else patch)
        merged[identity] = add_to(merged.get(identity), patch)
    return list(merged.values())


def _values_from(source: dict[str, str]) -> Map:
    kind = "secret" if "secret" in source else "configMap"
    rest = {key: source[key] for key in ("namespace", "key") if key in source}
    return {f"{kind}KeyRef": {"name": source[kind], **rest}}
