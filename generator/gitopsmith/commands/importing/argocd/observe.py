"""What each Application installs, in a form that does not depend on how it is written."""

import posixpath

from gitopsmith.base.trees import Json
from gitopsmith.base.yaml.nodes import as_go
from gitopsmith.commands.importing.argocd import content
from gitopsmith.commands.importing.argocd.clusters import is_registered, with_star
from gitopsmith.commands.importing.argocd.family import Family
from gitopsmith.commands.importing.argocd.remainders import Remainder
from gitopsmith.commands.importing.model import Data, Observed
from gitopsmith.engines.argocd.scan import Application, scan
from gitopsmith.engines.inventory import Inventory
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.problems.problem import GitopsmithError


def observe(repo: ExistingRepo, inventory: Inventory) -> list[Observed]:
    registered = Inventory(tuple(filter(is_registered, inventory.clusters)))
    family = Family(scan(repo, registered))
    return [_observed(each, family) for each in family.distinct_leaves()]


def observe_remainder(remainder: Remainder, family: Family) -> Observed:
    application, objects = remainder
    namespace = content.namespace_of(application) if application.destination.namespace else ""
    found = Observed(application.name, application.destination.cluster, namespace)
    found.objects, found.options = list(map(as_go, objects)), _options(application, family)
    return found


def _observed(application: Application, family: Family) -> Observed:
    cluster, namespace = application.destination.cluster, application.destination.namespace
    found = Observed(with_star(application.name, cluster), cluster, namespace)
    if refusal := content.refusal(application):
        found.unknown = refusal
        return found
    options, sources = _options(application, family), content.written_sources(application)
    found.written = {"namespace": namespace, "options": options, "sources": sources}
    found.unknown = content.fault(application) or content.opacity(application, family.scan.repo)
    if found.unknown:
        return found
    main, *others = content.content_sources(application)
    more = [as_go(each.node, nulls=False) for each in others]
    found.options = options | _set({"source": content.source_options(main), "sources": more})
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


def _options(application: Application, family: Family) -> Data:
    spec = application.manifest["spec"]
    options = {key: spec[key] for key in spec.keys() - {"source", "sources", "destination"}}
    options["metadata"] = content.own_metadata(application)
    if made_by := family.set_of(application):
        options["applicationSet"] = content.set_options(made_by)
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
