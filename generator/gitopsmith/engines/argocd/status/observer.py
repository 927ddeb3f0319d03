"""Find each deployment's Applications among those that Argo CD has."""

import re
from collections import defaultdict
from collections.abc import Iterator

from gitopsmith.engines.argocd.status.objects import (
    ClusterSecret,
    LiveApplication,
    LiveApplicationSet,
    Revisions,
)
from gitopsmith.engines.argocd.status.sources import difference, files_read, own_source
from gitopsmith.engines.argocd.write.apps import CLUSTER_NAME, root_name
from gitopsmith.engines.argocd.write.bootstrap import HUB
from gitopsmith.engines.argocd.write.sets import set_name
from gitopsmith.engines.observing import (
    Changes,
    CommitJudge,
    Progression,
    RegisteredCluster,
    State,
    StatusRow,
    gravest,
    no_root,
    real_clusters,
    unknown_cluster,
)
from gitopsmith.engines.tree import EngineUnit, Tree
from gitopsmith.problems.problem import GitopsmithError
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.model import Cluster, Spec
from gitopsmith.system.kubectl import NO_ACCESS, Kubectl

_KINDS = ("Application", "ApplicationSet")
_BUILT_IN = RegisteredCluster("in-cluster", "", ("in-cluster", HUB), {})


class ArgoCDObserver:
    def __init__(self, spec: Spec, tree: Tree, history: CommitJudge) -> None:
        self._spec, self._location, self._history = spec, tree.location, history
        self._namespace = spec.project.engine_options["namespace"]
        self._has_sets = spec.project.engine_options["layout"] != "applications"
        self._units: dict[Deployment, list[EngineUnit]] = defaultdict(list)
        for unit in tree.list_units():
            self._units[unit.deployment].append(unit)

    def look(self, kubectl: Kubectl) -> list[StatusRow]:
        apps = kubectl.get(LiveApplication, "applications.argoproj.io", self._namespace)
        self._apps = {each.metadata.name: each for each in apps}
        name = root_name(self._spec.project)
        if name not in self._apps:
            verdict = no_root(kubectl, f"Application {name} in {self._namespace}", self._spec)
            return [
                StatusRow(each.cluster.name, each.service.name, verdict) for each in self._units
            ]
        self._root, self._claimed = self._apps[name], {name}
        resource = "applicationsets.argoproj.io"
        sets = kubectl.get(LiveApplicationSet, resource, self._namespace) if self._has_sets else []
        self._set_errors = {each.metadata.name: each.error for each in sets}
        self._known = self._clusters(kubectl)
        self._real = real_clusters(self._spec, self._known or [])
        return [row for each in self._units for row in self._rows(each)] + list(self._leftovers())

    def _clusters(self, kubectl: Kubectl) -> list[RegisteredCluster] | None:
        """They are Secrets, so they are read only for a selector, or where something is amiss."""
        has_selector = not all(each.target for each in self._spec.clusters.values())
        apps = (self._apps.get(unit.name) for units in self._units.values() for unit in units)
        if not has_selector and all(each and not each.error for each in apps):
            return None
        labels = "argocd.argoproj.io/secret-type=cluster"
        try:
            secrets = kubectl.get(ClusterSecret, "secrets", self._namespace, labels)
        except GitopsmithError as failure:
            if has_selector or failure.problems[0].kind != NO_ACCESS:
                raise
            return None
        return [each.known for each in secrets]

    def _rows(self, deployment: Deployment) -> Iterator[StatusRow]:
        entry, service, units = deployment.cluster, deployment.service.name, self._units[deployment]
        if entry.target:
            verdict = gravest([self._judge(unit, unit.name) for unit in units])
            is_unknown = verdict.state != "ready" and self._is_unknown(entry)
            yield StatusRow(entry.name, service, self._unknown(entry) if is_unknown else verdict)
            return
        if not self._real[entry.name]:
            yield StatusRow(entry.name, service, self._unknown(entry))
        for cluster in self._real[entry.name]:
            normal = re.sub("[^-a-z0-9.]", "-", cluster.name.lower()).strip("-.")
            verdicts = [
                self._judge(x, x.name.replace(CLUSTER_NAME, normal), cluster) for x in units
            ]
            yield StatusRow(entry.name, service, gravest(verdicts), cluster.name)

    def _is_unknown(self, entry: Cluster) -> bool:
        is_known = self._real[entry.name] or entry.target in _BUILT_IN.targets
        return self._known is not None and not is_known

    def _unknown(self, entry: Cluster) -> Progression:
        names = [each._replace(targets=(each.name,)) for each in (*(self._known or ()), _BUILT_IN)]
        return unknown_cluster(entry, names, "Argo CD")

    def _judge(
        self, unit: EngineUnit, name: str, cluster: RegisteredCluster | None = None
    ) -> Progression:
        """An Application's spec comes from the root, and its files straight from git."""
        self._claimed.add(name)
        if not (app := self._apps.get(name)):
            return self._not_made(unit) or Progression(
                "missing", f"Argo CD has no Application {name}"
            )
        if field := difference(unit, app, cluster) or self._other_url(unit, app):
            return self._not_made(unit) or Progression(
                "behind", f"{name} still has another {field}"
            )
        if app.error:
            return Progression("failed", app.error)
        sync, sources = app.status.sync, app.spec["sources"]
        if sync.compared_to.sources != sources:
            state: State = "behind" if sync.status else "progressing"
            return Progression(state, f"Argo CD has not yet compared {name} with git")
        if verdict := self._files_verdict(unit, sync):
            return verdict
        operation = app.status.operation_state
        if sync.status == "Synced" and not operation.has_failed:
            return app.verdict(was_synced=False)
        last = operation.result
        is_current = last.sources == sources and not self._files_verdict(unit, last)
        return app.verdict(was_synced=is_current or (operation.has_failed and not last.sources))

    def _files_verdict(self, unit: EngineUnit, revisions: Revisions) -> Progression | None:
        sources = (unit.spec or {})["sources"]
        index = own_source(sources, self._spec.project.repo)

        def matter(changes: Changes) -> bool:
            return not changes.paths.isdisjoint(files_read(sources, self._location))

        return None if index is None else self._history.verdict(revisions.of_source(index), matter)

    def _other_url(self, unit: EngineUnit, app: LiveApplication) -> str:
        """They are held against the committed file, which is what Argo CD reads."""
        if app.spec["sources"] == (unit.spec or {})["sources"]:
            return ""
        text = self._history.read(self._history.head, unit.file)
        urls = (str(each.get("repoURL")) for each in app.spec["sources"])
        return "" if all(url.encode() in text for url in urls) else "repoURL"

    def _not_made(self, unit: EngineUnit) -> Progression | None:
        """Why an Application is absent or out of date, if the root or its set can tell."""
        root, operation = self._root, self._root.status.operation_state
        if root.error:
            return Progression("failed", f"{root.metadata.name}: {root.error}")
        revision = root.status.sync.revision
        if verdict := self._history.verdict(revision, lambda changes: unit.file in changes.paths):
            return verdict
        if operation.has_failed:
            return Progression("failed", f"{root.metadata.name}: {operation.message}")
        if not self._has_sets and operation.phase == "Running":
            return Progression("progressing", operation.message)
        if root.status.sync.status != "Synced":
            return Progression("behind", f"{root.metadata.name} has not applied {unit.file} yet")
        owner = set_name(self._spec.project, unit.deployment.service.name)
        if error := self._set_errors.get(owner):
            return Progression("failed", f"the ApplicationSet {owner}: {error}")
        return None

    def _children(self) -> set[str]:
        """The Applications and sets that another Application than the root has made."""
        parents = (app for app in self._apps.values() if app is not self._root)
        resources = (resource for app in parents for resource in app.status.resources)
        return {resource.name for resource in resources if resource.kind in _KINDS}

    def _leftovers(self) -> Iterator[StatusRow]:
        """Ours is what the root or one of our sets made, or what stands alone in our project."""
        project = self._spec.project
        ours = {each.name for each in self._root.status.resources}
        ours |= {set_name(project, each.service.name) for each in self._units}
        entries = {x.target: x.installed_as for x in reversed(self._spec.clusters.values())}
        entries |= {each.name: name for name, own in self._real.items() for each in own}
        unclaimed = [app for name, app in self._apps.items() if name not in self._claimed]
        children = self._children() if unclaimed else set()
        for app in unclaimed:
            name, destination = app.metadata.name, app.spec.get("destination", {})
            maker = app.owner or name
            if maker in ours or (app.spec.get("project") == project.name and maker not in children):
                target = destination.get("name") or destination.get("server", "")
                entry = entries.get(target, target)
                service = maker.removeprefix(f"{project.name}-").removesuffix(f"-{entry}")
                message = f"Argo CD has the Application {name}, and the spec does not"
                yield StatusRow(entry, service, Progression("leftover", message), target)
