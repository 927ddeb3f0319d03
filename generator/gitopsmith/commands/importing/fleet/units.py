"""A bundle on a cluster, in the spec's keys."""

from collections import Counter, defaultdict
from functools import cache

from gitopsmith.base.yaml.nodes import is_set, list_at
from gitopsmith.commands.importing.fleet.entries import Member
from gitopsmith.commands.importing.fleet.installed import (
    InstalledBundles,
    has_no_objects,
    is_wait_for_values,
)
from gitopsmith.commands.importing.fleet.live import live_values, retyped_values
from gitopsmith.commands.importing.fleet.sources import chart_files, content, kustomize_files
from gitopsmith.commands.importing.model import Data, ImportedRelease, Observed, Written
from gitopsmith.commands.importing.names import slug, unused
from gitopsmith.commands.importing.objects import helm_hooks, title
from gitopsmith.engines.fleet.scan import BundleDeployment, ScannedBundle
from gitopsmith.engines.fleet.scan.model import BundleDependency
from gitopsmith.engines.fleet.write.factor import Row, nested
from gitopsmith.engines.fleet.write.namespaces import POD_SECURITY
from gitopsmith.engines.object_chart import chart_metadata
from gitopsmith.engines.scanning.reader import join
from gitopsmith.problems.problem import error

# Options that the GitRepo goes on setting for all its bundles, with its key for each.
_KEPT_BY_GITREPO = {"namespace": "targetNamespace", "deleteNamespace": "deleteNamespace"}
_DRIFT_KEYS = {"apiVersion", "kind", "jsonPointers"}


def service_names(
    bundles: list[ScannedBundle], project: str, sites: list[InstalledBundles]
) -> dict[str, str]:
    """By bundle: the name that it gives itself, or as much of its path as tells it apart.

    The bundles of one folder are one service, unless they meet on a cluster.
    """
    steps = {
        each.name: (each.name.removeprefix(f"{project}-"),)
        if is_set(each.folder.options, "name") or list_at(each.gitrepo.spec, "bundles")
        else tuple(join(project, each.folder.path).split("/"))
        for each in bundles
    }
    endings = Counter(path[at:] for path in set(steps.values()) for at in range(len(path)))
    names: dict[str, str] = {}
    paths: dict[str, tuple[str, ...]] = {}
    reach: dict[str, set[InstalledBundles]] = defaultdict(set)
    for bundle in bundles:
        path, own = steps[bundle.name], {x for x in sites if bundle.name in x.deployments}
        at = next((at for at in reversed(range(len(path))) if endings[path[at:]] == 1), 0)
        name = slug("-".join(path[at:]))
        if paths.get(name, path) != path or (reach[name] & own and bundle.name not in names):
            name = unused(
                slug(f"{name}-{bundle.gitrepo.name}") if reach[name] & own else name, paths
            )
        name = names.setdefault(bundle.name, name)
        paths.setdefault(name, path)
        reach[name] |= own
    return names


def unit(site: InstalledBundles, member: Member, seen: Observed, service: str) -> ImportedRelease:
    """All but its `dependsOn`. Raises GitopsmithError if it cannot be imported."""
    deployment, entry = site.deployments[seen.name], member.entry
    found = ImportedRelease(seen.name, service, entry.name, {}, seen.values, seen.objects)
    if deployment.chart and member.is_stand_in:
        inline = live_values(deployment, "selector" in entry.keys)
        found.values = site.with_stored(deployment, inline)
        known_labels = entry.keys.get("selector", {}).get("matchLabels", {})
        found.caveats += dict.fromkeys(retyped_values(deployment, known_labels))
    if seen.unknown:
        raise error(seen.unknown)
    for body in filter(helm_hooks, seen.objects):  # a raw bundle installs it like any other
        raise error(f"in a chart, {title(body)} would be a Helm hook, and leave the release")
    found.settings = {"namespace": seen.namespace, "release": seen.release}
    found.settings["names"] = {"gitRepo": deployment.bundle.gitrepo.name}
    _add_content(found, deployment, seen)
    found.settings |= _options(site, deployment, seen)
    return found


def _add_content(found: ImportedRelease, deployment: BundleDeployment, seen: Observed) -> None:
    if config := deployment.folder.config:
        found.origins.append(config.file.name)
    if has_no_objects(seen):  # it only labels a namespace, which takes a release
        found.settings["chart"], found.values = {"path": "empty"}, {}
        found.files = {"empty/Chart.yaml": chart_metadata("empty").encode()}
        return
    if chart := deployment.chart:
        found.settings["chart"] = seen.chart or {"path": chart.path}
        found.layers = [each.values for each in deployment.layers]
    if chart and chart.path:
        carried = chart_files(deployment, chart.path)
        found.files |= {join(chart.path, name): carried[name] for name in carried}
    if deployment.kustomization:
        found.settings["kustomize"], carried = kustomize_files(deployment)
        found.files |= carried
    if seen.objects:
        found.files = {x.path: content(deployment.reader, x.path) for x in deployment.files}
        found.origins += [path for x in deployment.files for path in (x.path, *x.patches)]


def _options(site: InstalledBundles, deployment: BundleDeployment, seen: Observed) -> Data:
    row = {key: item for key, item in seen.options.items() if key not in ("dependsOn", "gitRepo")}
    gitrepo = deployment.bundle.gitrepo.spec
    for option, key in _KEPT_BY_GITREPO.items():
        if is_set(gitrepo, key):
            row.pop(option, None)
    if "namespace" in row:  # it is forced on every object
        row["namespace"] = Written("<< service.namespace >>")
    if not has_no_objects(seen) and _labels_fit_the_setting(site, seen):
        return {"namespaceLabels": row.pop("namespaceLabels")} | _settings(row)
    return _settings(row)


def _labels_fit_the_setting(site: InstalledBundles, seen: Observed) -> bool:
    """In a spec, the services of a namespace share its labels, and every label takes effect."""
    labels = seen.options.get("namespaceLabels", {})
    neighbours = (each for each in site.services.values() if each.namespace == seen.namespace)
    if not labels or any(each.options.get("namespaceLabels") != labels for each in neighbours):
        return False
    # Enforcing one that Fleet has ignored so far could stop pods.
    in_effect = site.namespace_labels.get(seen.namespace, {})
    return all(key in in_effect for key in labels if key.startswith(POD_SECURITY))


def _settings(row: Row) -> Data:
    """Each option that has a setting becomes it, and the rest go to `fleet`."""
    sync: Data = {}
    if row.pop("paused", False):
        sync["auto"] = False
    if row.get("correctDrift") == {"enabled": True}:
        sync["selfHeal"] = bool(row.pop("correctDrift"))
    for option, key in (("timeoutSeconds", "timeout"), ("takeOwnership", "takeOwnership")):
        if f"helm.{option}" in row:
            sync[key] = row.pop(f"helm.{option}")
    patches = row.get("diff.comparePatches", [])
    fit = all(each.keys() - {"name", "namespace"} == _DRIFT_KEYS for each in patches)
    settings = {
        "valuesFrom": list(map(_values_from, row.pop("helm.valuesFrom", ()))),
        "sync": sync,
        "protect": row.pop("keepResources", False),
        "ignoreDrift": list(map(_drift, row.pop("diff.comparePatches", ()) if fit else ())),
        "fleet": nested(row),
    }
    return {key: value for key, value in settings.items() if value}


def _values_from(source: Data) -> Data:
    [(kind, at)] = source.items()
    rest = {key: at[key] for key in ("key", "namespace") if key in at}
    return {kind.removesuffix("KeyRef"): at.get("name"), **rest}


def _drift(patch: Data) -> Data:
    return {"paths" if key == "jsonPointers" else key: value for key, value in patch.items()}


def add_order(units: list[ImportedRelease], sites: dict[str, InstalledBundles]) -> None:
    """Set `dependsOn`. An entry that names more than imported services stays Fleet's own."""
    services = {each.name: each.service for each in units}

    @cache
    def matches_everywhere(bundle: str, dependency: BundleDependency) -> bool:
        return all(x.matches(dependency) for x in sites.values() if bundle in x.services)

    for each in units:
        site = sites[each.entry]
        folder = site.deployments[each.name].folder
        needed: list[str] = []
        kept: list[Data] = []
        for dependency in folder.depends_on:
            node = dependency.node
            if is_wait_for_values(node.plain()):
                continue
            if is_set(node, "acceptedStates") or not matches_everywhere(each.name, dependency):
                kept.append(node.plain())
            else:
                needed += filter(site.services.__contains__, site.matches(dependency))
        kept += [{"name": name} for name in needed if name not in services]
        if names := [services[name] for name in dict.fromkeys(needed) if name in services]:
            each.settings["dependsOn"] = names
        if kept:
            each.settings.setdefault("fleet", {})["dependsOn"] = kept
