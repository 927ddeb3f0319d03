"""What each setting becomes in fleet.yaml, apart from values and order."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from gitopsmith.engines.fleet.write.bundles import Bundle
from gitopsmith.engines.fleet.write.factor import Row, flattened
from gitopsmith.engines.fleet.write.namespaces import POD_SECURITY, Namespaces
from gitopsmith.engines.parts import Install
from gitopsmith.engines.tree import Tree
from gitopsmith.errors import Problem, Problems, some
from gitopsmith.kube.object import CLUSTER_SCOPED
from gitopsmith.resolve.folders import FLEET_NAMES, Kustomization, LocalChart
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import Value
from gitopsmith.trees import Json, Map, add_to
from gitopsmith.yaml.nodes import plain_map

# Options that the spec decides, with the setting that does so.
_RESERVED = {
    "name": "names",
    "defaultNamespace": "namespace",
    "helm.releaseName": "release",
    "helm.chart": "chart",
    "helm.repo": "chart",
    "helm.version": "chart",
    "helm.valuesFiles": "valuesFiles",
    "kustomize.dir": "kustomize",
    "targets": "only",
    "overrideTargets": "only",
    "targetCustomizations": "overrides",
}
_OF_EVERY_PART = ("serviceAccount", "rolloutStrategy", "paused")  # who may deploy, and when
_SET_WHEN_FALSE = ("helm.maxHistory", "createNamespace")
# Kustomize downloads a single file by itself. For a folder it needs git, which Fleet's agent lacks.
_FILE_URL = re.compile(r"https?://(?!.*(//|\.git/))[^?]+\.(ya?ml|json)")
_CRDS = re.compile(r"(charts/[^/]+/)*crds/")


class Options:
    """The options of one bundle's installs. The files that they name are added as needed."""

    def __init__(
        self, bundle: Bundle, tree: Tree, namespaces: Namespaces, problems: Problems
    ) -> None:
        self._bundle, self._tree, self._problems = bundle, tree, problems
        self._namespaces = namespaces
        self._known: dict[tuple[Settings, bool], tuple[Row, list[Problem]]] = {}
        self._charts: dict[tuple[LocalChart, bool], str] = {}
        self._kustomizations: set[Kustomization] = set()
        if bundle.part and bundle.part.chart:
            bundle.carry_chart(tree, bundle.part.chart)

    def of(self, install: Install) -> Row:
        deployment = install.deployment
        settings = deployment.settings
        key = settings, bool(settings.engine_options) and install.is_main
        if key not in self._known:
            self._known[key] = self._row(install, key[1]), _misfits(settings)
        row, problems = self._known[key]
        for problem in problems:
            self._problems.add(problem, **deployment.on)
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
        row = add_to(row, flattened(extras)) if extras else row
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
                if not (skip_crds and _CRDS.match(name)):
                    origin = f"{chart.path}/{name}"
                    self._bundle.carry(self._tree, f"{folder}/{name}", content, origin)
        return self._charts[chart, skip_crds]

    def _kustomization(self, kustomization: Kustomization) -> str:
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


@lru_cache(maxsize=256)
def _ignored_options(extras: Value) -> list[Problem]:
    """Only warnings, since a later Fleet may know more options than we do."""
    from gitopsmith.engines.fleet.scan.schema import FLEET_YAML, Decoder

    decoder = Decoder(FLEET_YAML, any_case=True)
    decoder.decode(extras.as_node())
    return [Problem(each.message, each.place, each.help, "warning") for each in decoder.mistakes]


def _namespace_misfits(settings: Settings) -> Iterator[Problem]:
    """What Fleet does with its own options for the namespace."""
    if labels := settings.engine_options.get("namespaceLabels"):
        given = settings.value.at("fleet", "namespaceLabels")
        help = "use the service's `namespaceLabels`, outside `fleet`"
        message = "Fleet deletes the namespace's other labels, such as Rancher's project"
        yield Problem(message, given.place, help, "warning")
        for key in plain_map(labels):
            if key.startswith(POD_SECURITY):
                message = f"Fleet ignores {key} in its own namespaceLabels"
                yield Problem(message, given.at(key).place, help, "warning")
    if settings.engine_options.get("namespaceAnnotations"):
        message = "Fleet deletes the namespace's other annotations, such as Rancher's project"
        place = settings.value.at("fleet", "namespaceAnnotations").place
        yield Problem(message, place, "put a Namespace object in `manifestsBefore`", "warning")


def _uncarried_files(
    settings: Settings, key: str, folder: LocalChart | Kustomization | None
) -> Iterator[Problem]:
    names, place = folder.files if folder else (), settings.value.at(key).place
    if hidden := [name for name in names if "/." in f"/{name}"]:
        message = f"Fleet leaves out names that start with a dot: {some(hidden)}"
        yield Problem(message, place, "rename what is needed", "warning")
    for name in names:
        if posixpath.basename(name) in FLEET_NAMES:
            yield Problem(f"Fleet would take {name} for a bundle of its own", place, "rename it")


def _unmatched(settings: Settings) -> Iterator[Problem]:
    for key in settings.labels:
        if key.startswith("fleet.cattle.io/"):
            place = settings.value.at("labels", key).place
            yield Problem(f"the label {key} is Fleet's own", place, "choose another key")
    for at, drift in enumerate(settings.ignore_drift):
        if "paths" not in drift and "name" not in drift:
            message = "without `name`, Fleet 0.12 ignores no whole object"
            place = settings.value.at("ignoreDrift").data[at].place
            yield Problem(message, place, "give each object an entry with its name", "warning")


def _misfits(settings: Settings) -> list[Problem]:
    """The settings that Fleet cannot honour, and what happens instead."""
    problems = []

    def warn(message: str, help: str, *keys: str) -> None:
        problems.append(Problem(message, settings.value.at(*keys).place, help, "warning"))

    def refuse(message: str, help: str, *keys: str) -> None:
        problems.append(Problem(message, settings.value.at(*keys).place, help))

    if not settings.sync.prune:
        message = "Fleet always prunes: an object that leaves this service is deleted"
        warn(message, "annotate objects with helm.sh/resource-policy: keep", "sync", "prune")
    if settings.sync.server_side:
        message = "Fleet has no switch for server-side apply: Helm applies this service its own way"
        warn(message, "Helm needs none for large CRDs", "sync", "serverSide")
    if settings.skip_crds and settings.chart and not settings.local_chart:
        message = "Fleet cannot skip the crds/ of a remote chart: missing CRDs are installed"
        warn(message, "many charts have a value that turns them off", "skipCrds")
    problems += _ignored_options(settings.value.at("fleet")) if settings.engine_options else []
    problems += _namespace_misfits(settings)
    problems += _unmatched(settings)
    extras = flattened(settings.engine_options)
    if extras.get("helm.templateValues") and extras.get("helm.disablePreProcess") is not False:
        message = "Fleet discards templateValues, since its templating is switched off"
        help = "use `values` with references, or set fleet.helm.disablePreProcess: false"
        warn(message, help, "fleet", "helm", "templateValues")
    problems += _uncarried_files(settings, "chart", settings.local_chart)
    problems += _uncarried_files(settings, "kustomize", settings.kustomization)
    if (forced := extras.get("namespace")) and forced != settings.namespace:
        message = f"fleet.namespace would move the release out of {settings.namespace}"
        help = "set `namespace`, and write << service.namespace >> here"
        refuse(message, help, "fleet", "namespace")
    for base in settings.kustomization.remote if settings.kustomization else ():
        if not _FILE_URL.fullmatch(base):
            refuse(
                f"Fleet cannot fetch the remote base {base}", "copy it into this repo", "kustomize"
            )
    for key in sorted(extras.keys() & _RESERVED):
        refuse(f"fleet.{key} is generated", f"use `{_RESERVED[key]}`", "fleet", *key.split("."))
    return problems
