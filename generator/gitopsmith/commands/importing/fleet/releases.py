"""A bundle on a cluster, in the spec's keys.

Where the clusters are not known, the simple ones of Fleet's `${ }` become live values.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterator
from functools import cache
from typing import Any

from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.nodes import as_go, is_set, list_at, scalars
from gitopsmith.base.yaml.scalars import meaning
from gitopsmith.commands.importing.fleet import installed
from gitopsmith.commands.importing.fleet.installed import InstalledBundles, has_no_objects
from gitopsmith.commands.importing.model import ImportedCluster, ImportedRelease, Observed
from gitopsmith.commands.importing.parts import helm_hooks, object_title
from gitopsmith.commands.importing.spelling import SpecSyntax, slug, unused
from gitopsmith.engines.fleet.scan.deployments import BundleDeployment
from gitopsmith.engines.fleet.scan.model import BundleDependency, ScannedBundle, ValuesSource
from gitopsmith.engines.fleet.write.factor import nested
from gitopsmith.engines.fleet.write.namespaces import POD_SECURITY
from gitopsmith.engines.object_chart import FLEET_LABEL_PREFIX, chart_metadata
from gitopsmith.engines.scanning.reader import join
from gitopsmith.problems.problem import GitopsmithError, error
from gitopsmith.spec.references import KeyPath, literal

# Options that the GitRepo goes on setting for all its bundles, with its key for each.
_KEPT_BY_GITREPO = {"namespace": "targetNamespace", "deleteNamespace": "deleteNamespace"}
_DRIFT_KEYS = {"apiVersion", "kind", "jsonPointers"}
_ACTION = re.compile(
    r"\$\{\s*(?:`(?P<text>[^`]*)`|\.ClusterName"
    r"|(?P<lookup>(?:get|index)\s+)?\.Cluster(?P<map>Labels|Annotations)(?:\.|\s+\")(?P<key>[\w./-]+)\"?)"
    r"\s*(?P<quoted>\|\s*(?:quote|toJson)\s*)?\}"
)


def service_names(
    bundles: list[ScannedBundle], project: str, sites: Collection[InstalledBundles]
) -> dict[str, str]:
    """Each bundle's service: the name that it gives itself, or enough of its path to tell it apart.

    The bundles of one folder are one service, unless they meet on a cluster.
    """
    paths = {bundle.name: _naming_path(bundle, project) for bundle in bundles}
    endings = Counter(path[at:] for path in set(paths.values()) for at in range(len(path)))
    services: dict[str, str] = {}
    path_of_service: dict[str, tuple[str, ...]] = {}
    sites_of_service: dict[str, set[InstalledBundles]] = defaultdict(set)
    for bundle in bundles:
        path = paths[bundle.name]
        start = max((at for at in range(len(path)) if endings[path[at:]] == 1), default=0)
        name = slug("-".join(path[start:]))
        reached = {site for site in sites if bundle.name in site.deployments}
        if sites_of_service[name] & reached:
            name = unused(slug(f"{name}-{bundle.gitrepo.name}"), path_of_service)
        elif path_of_service.get(name, path) != path:
            name = unused(name, path_of_service)
        name = services.setdefault(bundle.name, name)
        path_of_service.setdefault(name, path)
        sites_of_service[name] |= reached
    return services


def _naming_path(bundle: ScannedBundle, project: str) -> tuple[str, ...]:
    if is_set(bundle.folder.options, "name") or list_at(bundle.gitrepo.spec, "bundles"):
        return (bundle.name.removeprefix(f"{project}-"),)
    return tuple(join(project, bundle.folder.path).split("/"))


def release_of(
    bundle: str, service: str, site: InstalledBundles, entry: ImportedCluster, is_stand_in: bool
) -> ImportedRelease:
    """A bundle's release, but for its `dependsOn`. Raises if it cannot be imported.

    `site` has the bundles of the entry's cluster, which without an export `is_stand_in`: made up.
    """
    seen = site.services[bundle]
    deployment = site.deployments[bundle]
    release = ImportedRelease(bundle, service, entry.name, {}, seen.values, seen.objects)
    if deployment.chart and is_stand_in:
        inline = _live_values(deployment, is_selector_entry="selector" in entry.keys)
        release.values = site.with_stored(deployment, inline)
        selected_labels = entry.keys.get("selector", {}).get("matchLabels", {})
        release.caveats += dict.fromkeys(_retyping_caveats(deployment, selected_labels))
    if seen.unknown:
        raise error(seen.unknown)
    for body in seen.objects:
        if helm_hooks(body):  # a raw bundle installs it like any other object
            title = object_title(body)
            raise error(f"in a chart, {title} would be a Helm hook, and leave the release")
    release.settings = {"namespace": seen.namespace, "release": seen.release}
    release.settings["names"] = {"gitRepo": deployment.bundle.gitrepo.name}
    _add_content(release, deployment, seen)
    _add_options(release, site, seen)
    return release


def _add_content(release: ImportedRelease, deployment: BundleDeployment, seen: Observed) -> None:
    """Give a release its chart, kustomization or plain manifests, with their files."""
    if config := deployment.folder.config:
        release.origins.append(config.file.name)
    if has_no_objects(seen):  # it only labels a namespace, which takes a release
        release.settings["chart"] = {"path": "empty"}
        release.values = {}
        release.files = {"empty/Chart.yaml": chart_metadata("empty").encode()}
        return
    if chart := deployment.chart:
        release.settings["chart"] = seen.chart or {"path": chart.path}
        release.layers = [layer.values for layer in deployment.layers]
    if chart and chart.path:
        files = installed.chart_files(deployment, chart.path)
        release.files |= {join(chart.path, name): files[name] for name in files}
    if deployment.kustomization:
        release.settings["kustomize"], files = installed.kustomize_files(deployment)
        release.files |= files
    if seen.objects:
        release.files = {}
        for file in deployment.files:
            release.files[file.path] = installed.read_file(deployment.reader, file.path)
            release.origins += [file.path, *file.patches]


def _add_options(release: ImportedRelease, site: InstalledBundles, seen: Observed) -> None:
    row = {key: item for key, item in seen.options.items() if key not in ("dependsOn", "gitRepo")}
    for option, key in _KEPT_BY_GITREPO.items():
        if is_set(site.deployments[seen.name].bundle.gitrepo.spec, key):
            row.pop(option, None)
    if "namespace" in row:  # it is forced on every object
        row["namespace"] = SpecSyntax("<< service.namespace >>")
    if not has_no_objects(seen) and _labels_fit_the_setting(site, seen):
        release.settings["namespaceLabels"] = row.pop("namespaceLabels")
    release.settings |= _as_settings(row)


def _labels_fit_the_setting(site: InstalledBundles, seen: Observed) -> bool:
    """Whether a namespace's services share its labels and all take effect, as in a spec."""
    labels = seen.options.get("namespaceLabels", {})
    neighbours = (other for other in site.services.values() if other.namespace == seen.namespace)
    if not labels or any(other.options.get("namespaceLabels") != labels for other in neighbours):
        return False
    # Enforcing one that Fleet has ignored so far could stop pods.
    in_effect = site.namespace_labels.get(seen.namespace, {})
    return all(key in in_effect for key in labels if key.startswith(POD_SECURITY))


def _as_settings(row: Map) -> Map:
    """The spec's setting for each option that has one, and the other options under `fleet`."""
    sync: Map = {}
    if row.pop("paused", False):
        sync["auto"] = False
    if row.get("correctDrift") == {"enabled": True}:
        sync["selfHeal"] = bool(row.pop("correctDrift"))
    for option, key in (("timeoutSeconds", "timeout"), ("takeOwnership", "takeOwnership")):
        if f"helm.{option}" in row:
            sync[key] = row.pop(f"helm.{option}")
    drift = []
    patches = row.get("diff.comparePatches", [])
    if all(patch.keys() - {"name", "namespace"} == _DRIFT_KEYS for patch in patches):
        for patch in row.pop("diff.comparePatches", ()):
            drift.append({"paths" if key == "jsonPointers" else key: patch[key] for key in patch})
    settings = {
        "valuesFrom": list(map(_as_values_from, row.pop("helm.valuesFrom", ()))),
        "sync": sync,
        "protect": row.pop("keepResources", False),
        "ignoreDrift": drift,
        "fleet": nested(row),
    }
    return {key: value for key, value in settings.items() if value}


def _as_values_from(source: Map) -> Map:
    [(kind, at)] = source.items()
    rest = {key: at[key] for key in ("key", "namespace") if key in at}
    return {kind.removesuffix("KeyRef"): at.get("name"), **rest}


def add_order(releases: list[ImportedRelease], sites: dict[str, InstalledBundles]) -> None:
    """Set `dependsOn`. An entry that names more than imported services stays Fleet's own."""
    services = {release.name: release.service for release in releases}

    @cache
    def matches_everywhere(bundle: str, dependency: BundleDependency) -> bool:
        return all(site.matches(dependency) for site in sites.values() if bundle in site.services)

    for release in releases:
        site = sites[release.entry]
        needed: list[str] = []
        kept: list[Map] = []
        for dependency in site.deployments[release.name].folder.depends_on:
            node = dependency.node
            if installed.is_wait_for_values(node.plain()):
                continue
            if is_set(node, "acceptedStates") or not matches_everywhere(release.name, dependency):
                kept.append(node.plain())
            else:
                needed += [name for name in site.matches(dependency) if name in site.services]
        kept += [{"name": name} for name in needed if name not in services]
        if names := [services[name] for name in dict.fromkeys(needed) if name in services]:
            release.settings["dependsOn"] = names
        if kept:
            release.settings.setdefault("fleet", {})["dependsOn"] = kept


def live_keys(bundles: list[ScannedBundle]) -> tuple[list[str], list[str]]:
    """The labels and annotations that values read, which a stand-in for a cluster needs."""
    layers: list[ValuesSource] = []
    for folder in dict.fromkeys(bundle.folder for bundle in bundles):
        layers += folder.layers
        layers += [layer for custom in folder.customizations for layer in custom.layers]
    keys: dict[str | None, list[str]] = defaultdict(list)
    for text in (node.text for layer in layers for _, node in scalars(layer.values)):
        if text.startswith(FLEET_LABEL_PREFIX):
            keys["Labels"].append(text.removeprefix(FLEET_LABEL_PREFIX))
        for action in _ACTION.finditer(text):
            keys[action["map"]].append(action["key"])
    return keys["Labels"], keys["Annotations"]


def _live_values(deployment: BundleDeployment, is_selector_entry: bool) -> Map:
    """Inline values with `<< live... >>` for `${ }`. Raises where only real clusters can tell."""
    is_template = not is_set(deployment.options, "helm.disablePreProcess")
    if is_template and is_set(deployment.options, "helm.templateValues"):
        raise _needs_clusters("helm.templateValues")

    def translated(data: object, in_map: bool = False) -> Any:
        if isinstance(data, dict):
            if is_template and (keys := [key for key in data if "${" in key]):
                raise _needs_clusters(keys[0])
            return {key: translated(item, in_map=True) for key, item in data.items()}
        if isinstance(data, list):
            return [translated(item) for item in data]
        if in_map and isinstance(data, str) and data.startswith(FLEET_LABEL_PREFIX):
            path = "labels", data.removeprefix(FLEET_LABEL_PREFIX)
            return SpecSyntax(_live_reference(path, is_selector_entry, may_lack=True))
        if is_template and isinstance(data, str) and "${" in data:
            return _live_text(data, is_selector_entry)
        return data

    return dict(translated(as_go(deployment.values)))


def _live_text(template: str, is_selector_entry: bool) -> str:
    """A text with a reference for each `${ }` that reads the cluster; plain text if none does."""
    if unknown := re.search(r"\$\{[^}\n]{0,60}\}?", _ACTION.sub("", template)):
        raise _needs_clusters(unknown[0])
    written = ""  # up to the last reference, in the spec's syntax
    plain = ""  # since then
    position = 0
    for action in _ACTION.finditer(template):
        if action["quoted"] and action[0] != template:
            raise _needs_clusters(action[0])
        plain += template[position : action.start()] + (action["text"] or "")
        position = action.end()
        if action["text"] is None:
            path = (action["map"].lower(), action["key"]) if action["map"] else ("name",)
            written += literal(plain) + _live_reference(
                path, is_selector_entry, bool(action["lookup"])
            )
            plain = ""
    plain += template[position:]
    return SpecSyntax(written + literal(plain)) if written else plain


def _live_reference(path: tuple[str, ...], is_selector_entry: bool, may_lack: bool) -> str:
    """A `<< live... >>`, with a default where Fleet gave empty text for a key that is missing."""
    if not is_selector_entry:
        raise _needs_clusters(f"the cluster's {path[0]}")
    if path[0] == "annotations" and not may_lack:  # a spec cannot make Fleet fail without one
        raise _needs_clusters(f"the annotation {path[1]}")
    default = " | default('')" if may_lack else ""
    return f"<< {KeyPath(('live', *path))}{default} >>"


def _retyping_caveats(
    deployment: BundleDeployment, selected_labels: Container[str]
) -> Iterator[str]:
    """A caveat for each bare `${ }`, which Fleet reads as YAML where a live value is text.

    A label that the entry's selector fixes needs none: its one value has been compared.
    """
    if is_set(deployment.options, "helm.disablePreProcess"):
        return
    for key, node in scalars(deployment.values):
        bare = [read for read in _ACTION.finditer(node.text) if read["map"] and not read["quoted"]]
        is_open = any(
            read["map"] != "Labels" or read["key"] not in selected_labels for read in bare
        )
        if is_open and not isinstance(meaning(_ACTION.sub("1", node.text)), str):
            yield f"{key} is now text, even if the label is 3 or false: pass --clusters"


def _needs_clusters(what: str) -> GitopsmithError:
    return error(f"its values depend on {what}: pass --clusters")
