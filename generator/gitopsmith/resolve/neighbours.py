"""Settle what the deployments on one cluster share: order, releases, objects and namespaces.

Deployments with errors are taken out, so that an engine can add its own errors.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter

from gitopsmith.base import meter
from gitopsmith.base.groups import grouped
from gitopsmith.kube.object import ObjectId
from gitopsmith.problems.problem import GitopsmithError, Problems, error, suggest
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.files import identify
from gitopsmith.resolve.settings import Dependency
from gitopsmith.resolve.value import Value
from gitopsmith.spec.mistakes import Mistakes, is_allowed
from gitopsmith.spec.model import Cluster

_SHARED_OBJECT = "shared-object"
_KEEP_IN_ONE = "keep it in one: Fleet refuses the second, and on Argo CD they overwrite each other"


class Neighbours:
    """Cluster entries with the same target are one site, and their deployments are neighbours."""

    def __init__(self, estate: Estate, failed: dict[str, set[str]], problems: Problems) -> None:
        self._estate, self._problems = estate, problems
        self._spec = estate.spec
        self._failed = failed  # the services and definitions with errors, by entry
        self._mistakes = Mistakes(estate.spec.source, problems)
        self._identify = cache(identify)
        self._sites = grouped((entry.site, entry) for entry in self._spec.clusters.values())

    def settle(self) -> None:
        for entries in self._sites.values():
            deployments: list[Deployment] = []
            for entry in entries:
                deployments += self._estate.clusters[entry.name].values()
            self._settle_order(deployments)
            self._check_objects(deployments)
            self._check_releases(deployments)
            self._share_labels(deployments)

    def _settle_order(self, deployments: list[Deployment]) -> None:
        waiting = [deployment for deployment in deployments if deployment.settings.dependencies]
        for deployment in waiting:
            for dependency in deployment.settings.dependencies:
                try:
                    awaited = self._awaited(deployment, dependency)
                except GitopsmithError as failure:
                    self._problems.absorb(failure, **deployment.on)
                    continue
                meter.charge(2 + len(awaited), deployment.service)
                for other in awaited:
                    deployment.waits_for.setdefault(other, dependency.value)
        self._break_cycles(waiting)

    def _awaited(self, deployment: Deployment, dependency: Dependency) -> list[Deployment]:
        """The deployments that one item of `dependsOn` stands for."""
        name = dependency.name
        entry = self._entry(deployment, dependency)
        if awaited := self._deployed(entry, name):
            return awaited
        if any(f"{name}-".startswith(f"{failed}-") for failed in self._failed[entry.name]):
            return []  # it, or its definition, has errors of its own
        if name not in self._spec.services and name not in self._spec.definitions:
            help = suggest(name, self._spec.services)
            raise error(f"{name} is not a service", dependency.value.place, help)
        self._check_absent(deployment, dependency, entry)
        return []

    def _check_absent(self, deployment: Deployment, dependency: Dependency, entry: Cluster) -> None:
        """Raise for a dependency that the entry does not deploy, unless it may be absent."""
        name = dependency.name
        place = dependency.value.place
        meter.charge(len(self._sites[entry.site]))
        beside = [other.name for other in self._sites[entry.site] if self._deployed(other, name)]
        definition = self._spec.definitions.get(name)
        if definition and definition.makes_instances and definition.goes_to(entry) and not beside:
            return  # all of no instances are ready
        with_entry = f"{{name: {name}, entry: {beside[0]}}}" if beside else ""
        if not dependency.optional and dependency.entry:
            help = f"write {with_entry}" if beside else ""
            raise error(f"{name} is not deployed on {entry.name}", place, help)
        if not dependency.optional:
            way_out = with_entry or f"{{name: {name}, optional: true}}"
            help = f"deploy it there too, or write {way_out}"
            raise error(f"{name} is not deployed wherever this service is", place, help)
        if beside and not dependency.entry:
            message = f"this does not wait for {name}, though {beside[0]} has it on this cluster"
            self._problems.warn(message, place, f"to wait, write {with_entry}", **deployment.on)

    def _entry(self, deployment: Deployment, dependency: Dependency) -> Cluster:
        if not (name := dependency.entry):
            return deployment.cluster
        place = dependency.value.at("entry").place
        if name not in self._spec.clusters:
            raise error(f"{name} is not a cluster", place, suggest(name, self._spec.clusters))
        if self._spec.clusters[name].site != deployment.cluster.site:
            help = "no engine can wait for another cluster: give `entry` a shared value for each"
            raise error(f"{name} has another target than this service's entry", place, help)
        return self._spec.clusters[name]

    def _deployed(self, entry: Cluster, name: str) -> list[Deployment]:
        """An entry's deployment of a service, or of all instances of a definition."""
        deployments = self._estate.clusters[entry.name]
        services = self._spec.made_by.get(name, [name])
        return [deployments[service] for service in services if service in deployments]

    def _break_cycles(self, deployments: list[Deployment]) -> None:
        by_label = {_label(deployment): deployment for deployment in deployments}
        graph = {label: list(map(_label, by_label[label].waits_for)) for label in by_label}
        while cycle := find_cycle(graph):
            meter.charge(sum(4 + len(others) for others in graph.values()))
            first = by_label[cycle[0]]
            if all(by_label[label].cluster is first.cluster for label in cycle):
                cycle = [by_label[label].service.name for label in cycle]
            message = f"dependsOn forms a cycle: {' -> '.join(cycle)}"
            self._problems.error(message, first.settings.value.at("dependsOn").place, **first.on)
            first.waits_for.clear()
            del graph[_label(first)]

    def _check_objects(self, deployments: list[Deployment]) -> None:
        """Refuse an object in two parts. Each is a release, and an object belongs to only one."""
        owners: dict[ObjectId, tuple[Deployment, Value]] = {}
        for deployment in deployments:
            secret = deployment.settings.external_secret
            manifests = (secret, *deployment.manifests_before, *deployment.manifests)
            for _, body in filter(None, manifests):
                if "name" not in body.at("metadata").data:
                    continue  # a hook that gets a new name each time
                identity = self._identify(body, deployment.settings.namespace)
                if identity not in owners:
                    owners[identity] = deployment, body
                    continue
                first, first_body = owners[identity]
                if is_allowed(_SHARED_OBJECT, first_body.place):
                    continue
                owner = first.service.name if first.cluster is deployment.cluster else _label(first)
                message = f"{owner} deploys the {identity.kind} {identity.name} too"
                self._mistakes.refuse_unless_allowed(
                    _SHARED_OBJECT, message, body.place, _KEEP_IN_ONE, **deployment.on
                )

    def _check_releases(self, deployments: list[Deployment]) -> None:
        """Refuse each deployment whose release is taken, and take it out of the estate."""
        owners: dict[tuple[str, str], Deployment] = {}
        for deployment in deployments:
            namespace = deployment.settings.namespace
            release = deployment.settings.release
            first = owners.setdefault((namespace, release), deployment)
            if first is deployment:
                continue
            message = f"the release {release} in the namespace {namespace} is taken"
            if first.cluster is deployment.cluster:
                message += f" by {first.service.name}"
                help = "give one of them another `release` or `namespace`"
            else:
                message += f" by {_label(first)}, which has the same target"
                help = "let the namespace differ, as in `namespace: app-<< cluster.name >>`"
            self._problems.error(message, deployment.service.place, help, **deployment.on)
            del self._estate.clusters[deployment.cluster.name][deployment.service.name]

    def _share_labels(self, deployments: list[Deployment]) -> None:
        """Give each labelling deployment all its namespace's labels: engines remove the others."""
        by_namespace: dict[str, dict[str, str]] = {}
        for deployment in deployments:
            settings = deployment.settings
            if not settings.namespace_labels:
                continue
            labels = deployment.namespace_labels = by_namespace.setdefault(settings.namespace, {})
            for key, text in settings.namespace_labels.items():
                if labels.setdefault(key, text) != text:
                    place = settings.value.at("namespaceLabels", key).place
                    message = f"another service in this namespace sets {key} to {labels[key]!r}"
                    self._problems.error(message, place, "let them agree", **deployment.on)


def find_cycle(waits_for: Mapping[str, Sequence[str]]) -> list[str]:
    """A cycle that starts and ends at its least name, or nothing."""
    try:
        TopologicalSorter(waits_for).prepare()
    except CycleError as failure:
        cycle: list[str] = failure.args[1][:0:-1]
        start = cycle.index(min(cycle))
        return cycle[start:] + cycle[: start + 1]
    return []


def _label(deployment: Deployment) -> str:
    return f"{deployment.service.name} of {deployment.cluster.name}"
