"""What each setting becomes in an Application, whichever layout then writes it."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from gitopsmith.base.trees import Json, Map, add_to
from gitopsmith.base.yaml.nodes import plain_map
from gitopsmith.engines.argocd.write.retry import retry_policy
from gitopsmith.engines.argocd.write.server_side import with_sync_option
from gitopsmith.engines.argocd.write.unsupported import NOT_IN_SPEC
from gitopsmith.engines.layers import LayeredValues, ValueLayer
from gitopsmith.engines.parts import SUFFIXES, Install, Part
from gitopsmith.engines.tree import COPY, Tree
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.folders import LocalChart
from gitopsmith.resolve.settings import Settings
from gitopsmith.spec.model import Project, Spec

FINALIZER = "resources-finalizer.argocd.argoproj.io"
WAVE = "argocd.argoproj.io/sync-wave"
GENERATE_PATHS = "argocd.argoproj.io/manifest-generate-paths"
# They speak of the main part's place in the order, and of its images.
_OF_MAIN_PART = (WAVE, "argocd-image-updater.argoproj.io/")
CLUSTER_NAME = "{{ .nameNormalized }}"
AS_SOURCE = "-source"  # ends the name of a stamp that is a folder
CREATE_NAMESPACE = "CreateNamespace=true"

_LONGEST_NAME = 63  # it becomes a label's value where Argo CD tracks by label


class Stamp(NamedTuple):
    """A file or folder that exists only while the apps of `holder` have their present specs."""

    folder: str  # from the top of the repo
    holder: str  # a cluster entry, or a group
    name: str


class ChartFolder(NamedTuple):
    """A generated chart, or the copy of a local one."""

    folder: str  # within the generated folder
    files: Collection[str]


@dataclass(eq=False, slots=True)
class App:
    """`spec` lacks the destination's name, the layers and the stamp, so that clusters share it.

    Apps with the very same `spec` have the same part and settings. A selector's app has
    CLUSTER_NAME in its `name`.
    """

    install: Install
    name: str
    spec: Map
    live: Map
    values_folder: str  # as `valueFiles` name it
    layers: list[str]  # the names of its generated value files
    chart: ChartFolder | None
    stamp: Stamp | None = None
    generate_paths: str = ""

    @property
    def has_stamp_as_values(self) -> bool:
        """Whether a missing value file stops the app. If not, its stamp is a source's folder."""
        helm = self.spec["sources"][0].get("helm") if self.stamp else None
        return helm is not None and not helm.get("ignoreMissingValueFiles")

    def whole_spec(self, project: Project) -> Map:
        """The spec with the layers and the stamp."""
        if not (self.layers or self.stamp):
            return self.spec
        first, *others = self.spec["sources"]
        files = [f"{self.values_folder}/{layer}.yaml" for layer in self.layers]
        files += plain_map(first.get("helm")).get("valueFiles", ())
        if self.stamp and self.has_stamp_as_values:
            files.append(f"$values/{self.stamp.folder}/{self.stamp.name}")
        elif self.stamp:
            path = f"{self.stamp.folder}/{self.stamp.name}{AS_SOURCE}"
            others.append({**own_repo(project), "path": path})
        if files:
            first = first | {"helm": first["helm"] | {"valueFiles": files}}
        return self.spec | {"sources": [first, *others]}

    @property
    def metadata(self) -> Map:
        """Its finalizers, labels and annotations."""
        metadata = self._metadata_of_settings()
        if self.generate_paths:
            annotations = plain_map(metadata.get("annotations"))
            metadata["annotations"] = annotations | {GENERATE_PATHS: self.generate_paths}
        return metadata

    def _metadata_of_settings(self) -> Map:
        settings = self.install.deployment.settings
        generated: Map = {} if settings.protect else {"finalizers": [FINALIZER]}
        if not (settings.engine_options or settings.labels):
            return generated
        extras = plain_map(_options_of(self.install).get("metadata"))
        if settings.labels:
            extras = extras | {"labels": add_to(settings.labels, extras.get("labels") or {})}
        return dict(add_to({}, generated | extras)) if extras else generated

    @property
    def repos(self) -> list[str]:
        """Those that its project must allow, with those of a local chart's dependencies."""
        chart = self.install.deployment.settings.local_chart
        needed = chart.repos if chart and self.install.kind == "chart" else ()
        urls = (plain_map(each).get("repoURL") for each in self.spec["sources"])
        return [*(x.removeprefix("oci://") for x in needed), *(x for x in urls if type(x) is str)]

    @property
    def cluster_name(self) -> str | None:
        """Empty where the target is a server's URL, which is then in `spec`."""
        target = self.install.deployment.cluster.target
        return "" if is_server(target) else target


class Apps:
    """Makes the apps, and adds the files that they read."""

    def __init__(self, spec: Spec, tree: Tree, problems: Problems) -> None:
        self._project, self._tree, self._problems = spec.project, tree, problems
        self._in_sets = spec.project.engine_options["layout"] != "applications"
        self._names: dict[str, Install] = {}
        self._values_source = {**own_repo(spec.project), "ref": "values"}

    def of(self, part: Part, stacks: dict[Install, LayeredValues]) -> list[App]:
        for name, text in (part.chart or {}).items():
            path, content = f"charts/{part.name}/{name}", self._tree.template(text)
            self._tree.add(path, content, part.origin, part.service.name)
        known: dict[object, tuple[Map, ChartFolder | None]] = {}
        folder = f"$values/{self._tree.location}/values/{part.folder}"
        apps = []

        @cache  # clusters share most layers
        def add_layer(layer: ValueLayer) -> str:
            self._tree.add_values(part, layer)
            return layer.name

        for install in part.installs:
            deployment, stack = install.deployment, stacks.get(install)
            settings = deployment.settings
            with_extras = bool(settings.engine_options) and install.is_main
            key = settings, with_extras, id(deployment.namespace_labels)
            if key not in known:
                known[key] = self._spec(part, install), _chart_folder(part, settings)
            spec, chart = known[key]
            layers = list(map(add_layer, stack.layers)) if stack else []
            spec = with_sync_option(spec, install, self._problems)
            if is_server(server := deployment.cluster.target):
                spec = spec | {"destination": {"server": server, **spec["destination"]}}
            live = stack.live if stack else {}
            apps.append(App(install, self._name(install), spec, live, folder, layers, chart))
        return apps

    def _name(self, install: Install) -> str:
        deployment = install.deployment
        cluster, service = deployment.cluster, deployment.service
        pattern = name_pattern(self._project, install)
        if cluster.target is None:
            return pattern.replace("*", CLUSTER_NAME)
        name = pattern.replace("*", cluster.name)
        first = self._names.setdefault(name, install).deployment
        if first is not deployment or self._names[name] is not install:
            fault = f"is taken by {first.service.name} on {first.cluster.name}"
        elif name == root_name(self._project):
            fault = "is taken by the root Application"
        elif len(name) > _LONGEST_NAME and not install.kept_name:
            fault = f"is over the limit of {_LONGEST_NAME} characters"
        else:
            return name
        help = f"rename the service or the cluster's entry, or set names.{install.kind}"
        self._problems.error(f"the Application name {name} {fault}", service.place, help)
        return name

    def _spec(self, part: Part, install: Install) -> dict[str, Json]:
        settings = install.deployment.settings
        extras = {key: item for key, item in _options_of(install).items() if key not in NOT_IN_SPEC}
        # Beside `sources`, Argo CD ignores `source`. It is meant for the chart.
        own, sources = extras.pop("source", None) or {}, []
        if not install.deployment.is_left_to_engine:
            source = add_to(self._source(part, install), own)
            sources = [source, self._values_source] if "helm" in source else [source]
        spec: Map = {
            "destination": {"namespace": settings.namespace},
            "sources": sources,
            "syncPolicy": _sync_policy(
                settings, install.deployment.namespace_labels, self._in_sets
            ),
            "ignoreDifferences": _ignored_differences(settings) or None,
        }
        spec = {"project": self._project.name, **add_to(spec, extras)}  # null brings ours back
        _keep_last_options(spec.get("syncPolicy"))
        return spec

    def _source(self, part: Part, install: Install) -> Map:
        settings = install.deployment.settings
        helm: dict[str, Json] = {"releaseName": install.release}
        if part.chart:
            return {**self._generated(f"charts/{part.name}"), "helm": helm}
        helm |= {"skipCrds": True} if settings.skip_crds else {}
        if local := settings.local_chart:
            folder = _name_of_copy(local)
            for name, content in local.files.items():
                self._copy(f"{folder}/{name}", content, folder)
            return {**self._generated(f"sources/{folder}"), "helm": helm}
        if settings.kustomization and not settings.chart:
            for path, content in settings.kustomization.files.items():
                self._copy(path, content, posixpath.dirname(path))
            return self._generated(f"sources/{settings.kustomization.path}")
        chart = settings.chart or {}
        if "url" in chart:
            return {"repoURL": chart["url"], "helm": helm}  # refused as a misfit
        if "git" in chart:
            place = {"path": chart.get("path", "."), "targetRevision": chart["ref"]}
            return {"repoURL": chart["git"], **place, "helm": helm}
        # With a `chart`, an OCI registry is written without its scheme or a final slash.
        repo = re.sub(r"^oci://(.*[^/])/*$", r"\1", chart["repo"])
        release = {"chart": chart["name"], "targetRevision": chart["version"]}
        return {"repoURL": repo, **release, "helm": helm}

    def _generated(self, folder: str) -> dict[str, str]:
        return {**own_repo(self._project), "path": f"{self._tree.location}/{folder}"}

    def _copy(self, path: str, content: bytes, folder: str) -> None:
        """Services may share a folder, so it has its own piece of the lock."""
        piece = COPY + re.sub("[^a-z0-9]+", "-", folder.lower())[-100:]
        self._tree.add(f"sources/{path}", content, path, piece)


def by_spec(apps: list[App]) -> list[list[App]]:
    """The apps that share each spec. What follows from it is worked out once for all of them."""
    groups: dict[int, list[App]] = {}
    for app in apps:
        groups.setdefault(id(app.spec), []).append(app)
    return list(groups.values())


def name_pattern(project: Project, install: Install) -> str:
    """An Application's name, with `*` for the name of its cluster entry or selected cluster."""
    deployment, kept = install.deployment, install.name_pattern
    if not kept:
        return f"{project.name}-{deployment.service.name}-*{SUFFIXES[install.kind]}"
    # Each of a selector's clusters needs a name of its own.
    return kept if "*" in kept or deployment.cluster.target else f"{kept}-*"


def _chart_folder(part: Part, settings: Settings) -> ChartFolder | None:
    if part.chart:
        return ChartFolder(f"charts/{part.name}", part.chart)
    local = settings.local_chart
    return ChartFolder(f"sources/{_name_of_copy(local)}", local.files) if local else None


def _name_of_copy(chart: LocalChart) -> str:
    if not chart.ref:
        return chart.path
    return f"{chart.path}@{chart.ref.replace('/', '~')}"  # no ref holds a tilde


def of_every_part(options: Map) -> Map:
    """The options that say who may deploy, and when."""
    metadata = dict(plain_map(options.get("metadata")))
    annotations = plain_map(metadata.pop("annotations", None))
    if kept := {key: x for key, x in annotations.items() if not key.startswith(_OF_MAIN_PART)}:
        metadata["annotations"] = kept
    found = {"project": options.get("project"), "metadata": metadata}
    return {key: item for key, item in found.items() if item}


def _options_of(install: Install) -> Map:
    options = install.deployment.settings.engine_options
    return options if not options or install.is_main else of_every_part(options)


def own_repo(project: Project) -> dict[str, str]:
    return {"repoURL": project.repo, "targetRevision": project.branch}


def root_name(project: Project) -> str:
    return project.root_name or f"{project.name}-root"


def is_server(target: str | None) -> bool:
    return "://" in (target or "")


def _keep_last_options(policy: object) -> None:
    """A user's `CreateNamespace=false` takes the place of the generated option."""
    if isinstance(policy, dict) and isinstance(options := policy.get("syncOptions"), list):
        by_name = {str(option).partition("=")[0]: option for option in options}
        policy["syncOptions"] = list(by_name.values())


def _sync_policy(
    settings: Settings, labels: dict[str, str] | None, in_set: bool
) -> dict[str, Json]:
    sync, policy = settings.sync, {}
    if sync.auto:
        policy["automated"] = {"prune": sync.prune, "selfHeal": sync.self_heal}
    options = [CREATE_NAMESPACE]
    if sync.server_side:
        options.append("ServerSideApply=true")
    if _ignored_differences(settings):
        options.append("RespectIgnoreDifferences=true")
    metadata = {"managedNamespaceMetadata": {"labels": labels}} if labels else {}
    return {**policy, "syncOptions": options, **metadata, "retry": retry_policy(in_set, sync.auto)}


def _ignored_differences(settings: Settings) -> list[Json]:
    return [_ignored(drift) for drift in settings.ignore_drift if "paths" in drift]


def _ignored(drift: Map) -> dict[str, Json]:
    names = {key: value for key, value in drift.items() if key not in ("apiVersion", "paths")}
    group = drift["apiVersion"].rpartition("/")[0]
    return {**({"group": group} if group else {}), **names, "jsonPointers": drift["paths"]}
