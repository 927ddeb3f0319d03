"""Stamps: files that exist only in the commits in which an Application has a certain spec.

An Application reads a commit's files by itself, but gets that commit's spec through the root and
its set, earlier or later. So it names a file whose name is a hash of the spec. With the files of
a commit that has another spec it fails to render, and the cluster keeps what it runs.
"""

import hashlib
import json
import re

from gitopsmith.base.trees import find
from gitopsmith.base.yaml.nodes import plain_list, plain_map
from gitopsmith.engines.addresses import rivals_of
from gitopsmith.engines.argocd.write.apps import AS_SOURCE, App, Stamp, by_spec
from gitopsmith.engines.argocd.write.selectors import live_values
from gitopsmith.engines.live import may_be_lacking
from gitopsmith.engines.parts import origin_of
from gitopsmith.engines.tree import Tree
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Spec

# Above this, the clusters of a group share a stamp, so that a new chart version is a short diff.
_MOST_WITH_THEIR_OWN = 10
_NO_VALUES = b"{}\n"
_UNGROUPED = "ungrouped"
# A pointer or jq expression that covers the list of value files.
_HOLDS_STAMP = re.compile(r"[./]spec([./]sources(/0|\[0?\])?([./]helm([./]valueFiles)?)?)?")


def add_stamps(estate: Estate, apps: list[App], tree: Tree) -> None:
    """Give a stamp to each of a service's apps that reads generated files, and add the stamps."""
    readers = []
    for alike in by_spec(apps):
        if not _is_updated(alike[0]):
            return
        if _reads_generated_files(alike[0], tree.location, estate.spec):
            readers += alike
    service = apps[0].install.deployment.service
    origin = origin_of(service)
    folder = f"values/{service.name}/stamps"
    for holder, members in _by_holder(estate, readers).items():
        stamp = Stamp(f"{tree.location}/{folder}", holder, _digest(members, estate.spec))
        for app in members:
            app.stamp = stamp
        if any(app.has_stamp_as_values for app in members):
            tree.add(f"{folder}/{stamp.name}", _NO_VALUES, origin, service.name)
        if not all(app.has_stamp_as_values for app in members):
            tree.add(f"{folder}/{stamp.name}{AS_SOURCE}/stamp", _NO_VALUES, origin, service.name)


def _reads_generated_files(app: App, location: str, spec: Spec) -> bool:
    if app.install.deployment.is_left_to_engine:
        return False
    first = app.spec["sources"][0]
    is_here = first.get("repoURL") == spec.project.repo
    return "helm" in first or (is_here and str(first.get("path")).startswith(f"{location}/"))


def _is_updated(app: App) -> bool:
    """Whether a new stamp would reach the Application. Its set can be told to leave it alone."""
    options = app.install.deployment.settings.engine_options.get("applicationSet")
    if not options:
        return True
    if find(options, ("syncPolicy", "applicationsSync")) in ("create-only", "create-delete"):
        return False
    return not any(
        _HOLDS_STAMP.fullmatch(str(expression))
        for rule in plain_list(options.get("ignoreApplicationDifferences"))
        for key in ("jsonPointers", "jqPathExpressions")
        for expression in plain_list(plain_map(rule).get(key))
    )


def _by_holder(estate: Estate, apps: list[App]) -> dict[str, list[App]]:
    """The apps that share each stamp, by the name of their cluster entry or of their group."""
    entries = {app.install.deployment.cluster.name for app in apps}
    holders: dict[str, list[App]] = {}
    for app in apps:
        cluster = app.install.deployment.cluster
        holder = cluster.name
        if len(entries) > _MOST_WITH_THEIR_OWN:
            holder = next(iter(estate.layers.groups_of(cluster)), _UNGROUPED)
        holders.setdefault(holder, []).append(app)
    return holders


def _description(app: App, spec: Spec) -> str:
    """What the Application says beyond `app.spec`, and which clusters get it."""
    cluster = app.install.deployment.cluster
    if cluster.target is not None:
        return " ".join([app.name, cluster.target, *app.layers])
    rivals = [rival.target or rival.selector for rival in rivals_of(cluster, spec)]
    live = live_values(app.live), may_be_lacking(app.install)
    return json.dumps([app.name, cluster.selector, rivals, app.layers, live], sort_keys=True)


def _digest(apps: list[App], spec: Spec) -> str:
    """A hash of the apps' specs, and of the names of their charts' files.

    Argo CD asks git what has changed, and git lists only the new place of a file that has moved. So
    without the names, a file that leaves the `manifest-generate-paths` would stay deployed.
    """
    texts = []
    for alike in by_spec(apps):
        shared = hashlib.sha256(json.dumps(alike[0].spec, sort_keys=True).encode()).hexdigest()
        texts += [f"{_description(app, spec)} {shared}" for app in alike]
    charts = {app.chart.folder: app.chart.files for app in apps if app.chart}
    texts += [f"{folder}/{name}" for folder, files in charts.items() for name in files]
    return hashlib.sha256("\n".join(sorted(texts)).encode()).hexdigest()[:8]
