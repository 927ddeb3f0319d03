"""Settle what each deployment waits for."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from gitopsmith.base import meter
from gitopsmith.problems.problem import GitopsmithError, Problems, error, suggest
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.settings import Dependency
from gitopsmith.spec.model import Cluster


def find_cycle(waits_for: Mapping[str, Sequence[str]]) -> list[str]:
    """A cycle that starts and ends at its least name, or nothing."""
    try:
        TopologicalSorter(waits_for).prepare()
    except CycleError as failure:
        cycle: list[str] = failure.args[1][:0:-1]
        start = cycle.index(min(cycle))
        return cycle[start:] + cycle[: start + 1]
    return []


class Dependencies:
    """`failed` has the services and definitions with errors, by entry. They cause no more."""

    def __init__(self, estate: Estate, failed: dict[str, set[str]], problems: Problems) -> None:
        self._estate, self._spec, self._failed = estate, estate.spec, failed
        self._problems = problems
        self._sites: dict[tuple[str, str], list[Cluster]] = {}
        for cluster in estate.spec.clusters.values():
            self._sites.setdefault(cluster.site, []).append(cluster)

    def settle(self) -> None:
        for entries in self._sites.values():
            deployments = [x for each in entries for x in self._estate.clusters[each.name].values()]
            waiting = [each for each in deployments if each.settings.dependencies]
            for deployment in waiting:
                self._settle(deployment)
            self._break_cycles(waiting)

    def _settle(self, deployment: Deployment) -> None:
        for dependency in deployment.settings.dependencies:
            try:
                found = self._find(deployment, dependency)
            except GitopsmithError as failure:
                self._problems.absorb(failure, **deployment.on)
                continue
            meter.charge(2 + len(found), deployment.service)
            for each in found:
                deployment.waits_for.setdefault(each, dependency.value)

    def _find(self, deployment: Deployment, dependency: Dependency) -> list[Deployment]:
        name, place = dependency.name, dependency.value.place
        entry = self._entry(deployment, dependency)
        found, failed = self._on(entry, name), self._failed[entry.name]
        if found or name in failed or any(name.startswith(f"{each}-") for each in failed):
            return found
        if name not in self._spec.services and name not in self._spec.definitions:
            raise error(f"{name} is not a service", place, suggest(name, self._spec.services))
        definition = self._spec.definitions.get(name)
        meter.charge(len(self._sites[entry.site]))
        beside = [each.name for each in self._sites[entry.site] if self._on(each, name)]
        other_entry = f"{{name: {name}, entry: {beside[0]}}}" if beside else ""
        if definition and definition.makes_instances and definition.goes_to(entry) and not beside:
            return []  # all of no instances are ready
        if dependency.optional:
            if beside and not dependency.entry:
                message = (
                    f"this does not wait for {name}, though {beside[0]} has it on this cluster"
                )
                self._problems.warn(
                    message, place, f"to wait, write {other_entry}", **deployment.on
                )
            return []
        if dependency.entry:
            raise error(
                f"{name} is not deployed on {entry.name}",
                place,
                other_entry and f"write {other_entry}",
            )
        help = f"deploy it there too, or write {other_entry or f'{{name: {name}, optional: true}}'}"
        raise error(f"{name} is not deployed wherever this service is", place, help)

    def _entry(self, deployment: Deployment, dependency: Dependency) -> Cluster:
        own, name = deployment.cluster, dependency.entry
        if not name:
            return own
        place = dependency.value.at("entry").place
        if name not in self._spec.clusters:
            raise error(f"{name} is not a cluster", place, suggest(name, self._spec.clusters))
        if self._spec.clusters[name].site != own.site:
            help = "no engine can wait for another cluster: give `entry` a shared value for each"
            raise error(f"{name} has another target than this service's entry", place, help)
        return self._spec.clusters[name]

    def _on(self, entry: Cluster, name: str) -> list[Deployment]:
        """A service, or all instances of a definition."""
        deployments = self._estate.clusters[entry.name]
        return [deployments[x] for x in self._spec.made_by.get(name, [name]) if x in deployments]

    def _break_cycles(self, deployments: list[Deployment]) -> None:
        by_label = {_label(each): each for each in deployments}
        graph = {label: list(map(_label, each.waits_for)) for label, each in by_label.items()}
        while cycle := find_cycle(graph):
            meter.charge(sum(4 + len(others) for others in graph.values()))
            first = by_label[cycle[0]]
            if all(by_label[each].cluster is first.cluster for each in cycle):
                cycle = [by_label[each].service.name for each in cycle]
            place = first.settings.value.at("dependsOn").place
            self._problems.error(
                f"dependsOn forms a cycle: {' -> '.join(cycle)}", place, **first.on
            )
            first.waits_for.clear()
            del graph[_label(first)]


def _label(deployment: Deployment) -> str:
    return f"{deployment.service.name} of {deployment.cluster.name}"
