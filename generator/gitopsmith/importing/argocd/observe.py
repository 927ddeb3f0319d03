"""What each Application installs, in a form that does not depend on how it is written."""

import posixpath

from gitopsmith.engines.argocd.scan import Application, AppSource, scan
from gitopsmith.engines.inventory import Inventory
from gitopsmith.errors import GitopsmithError
from gitopsmith.importing.argocd import content
from gitopsmith.importing.argocd.clusters import is_registered, with_star
from gitopsmith.importing.argocd.family import Family
from gitopsmith.importing.model import Data, Observed
from gitopsmith.source import Source
from gitopsmith.trees import Json
from gitopsmith.yaml.nodes import as_go, at

# What a set does to its Applications, beyond making them.
_SET_POWERS = (
    *("strategy", "ignoreApplicationDifferences", "preservedFields"),
    "syncPolicy.applicationsSync",
)


def observe(source: Source, inventory: Inventory, root: str | None) -> list[Observed]:
    registered = Inventory(tuple(filter(is_registered, inventory.clusters)))
    family = Family(scan(source, registered), root)
    return [_observed(each, family) for each in family.leaves]


def _observed(application: Application, family: Family) -> Observed:
    cluster = application.destination.cluster
    found = Observed(with_star(application.name, cluster), cluster, "")
    found.unknown = content.obstacle(application)
    if found.unknown:
        return found
    main, *others = content.content_sources(application)
    found.options = _options(application, main, others)
    if made_by := family.set_of(application):
        powers = {path: as_go(at(made_by.node, f"spec.{path}")) for path in _SET_POWERS}
        found.options |= _set({"ApplicationSet": powers})
    found.namespace = application.destination.namespace
    if found.namespace and main.kind != "helm":  # a chart can print even `*`
        found.namespace = content.namespace_of(application)
    try:
        if main.kind == "helm":
            found.release, found.values = main.release, main.values
            found.chart = {} if main.local else content.remote_chart(main)
            if main.local:
                found.files = family.folders.chart(main.path or ".", main.node.place).files
        elif main.kind == "kustomize":
            files = family.folders.kustomization(main.path or ".", main.node.place).files
            found.files = {posixpath.relpath(path, main.path): files[path] for path in files}
        else:
            found.objects = content.plain_objects(main, family.scan.reader)
    except GitopsmithError as failure:
        found.unknown = failure.problems[0].message
    return found


def _options(application: Application, main: AppSource, others: list[AppSource]) -> Data:
    spec = application.manifest["spec"]
    options = {key: spec[key] for key in spec.keys() - {"source", "sources", "destination"}}
    options["metadata"] = content.own_metadata(application)
    options["source"] = content.tool_options(main)
    options["sources"] = [as_go(each.node, nulls=False) for each in others]
    policy = dict(application.sync_policy)
    automated = policy.pop("automated", None)
    if automated is not None and automated.get("enabled", True):
        policy["automated"] = automated | {"enabled": True}
    policy["syncOptions"] = sorted(set(application.sync_options) - {"CreateNamespace=false"})
    return _set(options | {"syncPolicy": policy})


def _set(data: Data) -> Data:
    """Without the empty and false entries, which Argo CD does not tell from absent ones."""
    nested: dict[str, Json] = {
        key: _set(item) if isinstance(item, dict) and key not in ("labels", "annotations") else item
        for key, item in data.items()
    }
    return {key: item for key, item in nested.items() if item or type(item) is int}
