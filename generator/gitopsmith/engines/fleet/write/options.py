"""What each setting becomes in fleet.yaml, apart from values and order."""

from collections.abc import Sequence

from gitopsmith.base.trees import Json, Map, add_to
from gitopsmith.engines.fleet.behaviour import APPENDED
from gitopsmith.engines.fleet.write.bundles import Bundle
from gitopsmith.engines.fleet.write.factor import FlatOptions, flattened
from gitopsmith.engines.fleet.write.namespaces import Namespaces
from gitopsmith.engines.fleet.write.unsupported import CRDS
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
        self._charts: dict[tuple[LocalChart, bool], str] = {}
        self._kustomizations: set[LocalKustomization] = set()
        if bundle.part and bundle.part.chart:
            bundle.carry_chart(tree, bundle.part.chart)

    def of_installs(self) -> list[FlatOptions]:
        """The options of each of the bundle's installs, in their order."""
        rows = []
        known: dict[tuple[Settings, bool], FlatOptions] = {}
        for install in self._bundle.installs:
            deployment = install.deployment
            takes_all_extras = bool(deployment.settings.engine_options) and install.is_main
            if (key := (deployment.settings, takes_all_extras)) not in known:
                known[key] = self._options_of(install, takes_all_extras)
            row = known[key]
            labels = deployment.namespace_labels
            # Where fleet.namespaceLabels is set, Fleet would delete those that it does not list.
            if labels and ("namespaceLabels" in row or not self._namespaces.bundle_of(deployment)):
                row = add_to({"namespaceLabels": labels}, row)
            rows.append(row.copy())
        return rows

    def _options_of(self, install: Install, takes_all_extras: bool) -> FlatOptions:
        settings = install.deployment.settings
        sync = settings.sync
        drift_patches = [_compare_patch(rule, settings) for rule in settings.ignore_drift]
        generated = {"helm.chart": self._bundle.chart_folder}
        source = self._source_options(settings) if install.kind == "chart" else generated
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
            "diff.comparePatches": drift_patches,
        }
        if install.kind == "chart":
            row["helm.valuesFrom"] = list(map(_values_from, settings.values_from))
        extras = settings.engine_options
        if not takes_all_extras:
            extras = {key: extras[key] for key in _OF_EVERY_PART if key in extras}
        if extras:
            options = flattened(extras)
            row = add_to(row, {key: options[key] for key in options if key not in _WRITTEN_LATER})
        if isinstance(patches := row.get("diff.comparePatches"), list):
            row["diff.comparePatches"] = _one_per_object(patches)
        # Fleet takes false, 0 and nothing alike, and a customization could not switch back to them.
        return {key: value for key, value in row.items() if value or key in _SET_WHEN_FALSE}

    def _source_options(self, settings: Settings) -> FlatOptions:
        """The options that name the chart and the kustomization."""
        chart = settings.chart or {}
        row = {}
        if settings.local_chart:
            row = {"helm.chart": self._carry_chart(settings.local_chart, settings.skip_crds)}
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
            row = {"helm.repo": chart["repo"], "helm.chart": chart["name"]}
            row["helm.version"] = chart["version"]
        if settings.kustomization:
            row["kustomize.dir"] = self._carry_kustomization(settings.kustomization)
        return row

    def _carry_chart(self, chart: LocalChart, skip_crds: bool) -> str:
        """Copy a chart into the bundle, and return its folder. Fleet carries none from outside."""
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

    def _carry_kustomization(self, kustomization: LocalKustomization) -> str:
        folder = f"{self._bundle.chart_folder}.kustomize"
        if kustomization not in self._kustomizations:
            self._kustomizations.add(kustomization)
            for path, content in kustomization.files.items():
                self._bundle.carry(self._tree, f"{folder}/{path}", content, path)
        return f"{folder}/{kustomization.path}"


def _compare_patch(drift: Map, settings: Settings) -> Map:
    if "paths" in drift:
        return {"jsonPointers" if key == "paths" else key: value for key, value in drift.items()}
    # Fleet compares the namespace even where none is given.
    if "namespace" not in drift and not CLUSTER_SCOPED.fullmatch(drift["kind"]):
        drift = drift | {"namespace": settings.namespace}
    return drift | {"operations": [{"op": "ignore"}]}


def _one_per_object(patches: Sequence[object]) -> list[Json]:
    """The patches, joined by object. Fleet 0.16 keeps only one of a customization's for each."""
    keys = APPENDED["diff.comparePatches"]
    merged: dict[str, Json] = {}
    for patch in patches:
        identity = repr(list(map(patch.get, keys)) if isinstance(patch, dict) else patch)
        merged[identity] = add_to(merged.get(identity), patch)
    return list(merged.values())


def _values_from(source: dict[str, str]) -> Map:
    kind = "secret" if "secret" in source else "configMap"
    rest = {key: source[key] for key in ("namespace", "key") if key in source}
    return {f"{kind}KeyRef": {"name": source[kind], **rest}}
