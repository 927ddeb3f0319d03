"""An engine sees each service and cluster under the name that it is installed as.

So a rename in the spec changes no generated file, whichever names an engine makes from them.
"""

from dataclasses import replace
from typing import TypeVar

from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Cluster, Service, Spec

Named = TypeVar("Named", Cluster, Service)


def as_installed(estate: Estate) -> Estate:
    """The estate with the installed names. It is copied only if one differs from the spec's."""
    spec = estate.spec
    entries = (*spec.clusters.values(), *spec.services.values())
    if all(entry.installed_as == entry.name for entry in entries):
        return estate
    clusters = {name: _renamed(each) for name, each in spec.clusters.items()}
    services = {name: _renamed(each) for name, each in spec.services.items()}
    copies = {
        each: replace(
            each, cluster=clusters[each.cluster.name], service=services[each.service.name]
        )
        for each in estate.deployments
    }
    spec = replace(
        spec,
        clusters={each.name: each for each in clusters.values()},
        services={each.name: each for each in services.values()},
    )
    installed = Estate(spec, estate.layers, {name: {} for name in spec.clusters})
    for each in copies.values():
        each.waits_for = {copies[x]: given for x, given in each.waits_for.items() if x in copies}
        installed.clusters[each.cluster.name][each.service.name] = each
    return installed


def _renamed(entry: Named) -> Named:
    return replace(entry, name=entry.installed_as)


def names_in(entries: dict[str, Named]) -> dict[str, str]:
    """What the spec calls each, by the name that it is installed as."""
    return {each.installed_as: name for name, each in entries.items()}


def report_by_name(found: Problems, spec: Spec, problems: Problems) -> None:
    """Pass an engine's problems on, with the names that the spec has."""
    services, clusters = names_in(spec.services), names_in(spec.clusters)
    for problem in found:
        hit = dict.fromkeys(services[each] for each in problem.services)
        where = dict.fromkeys(clusters[each] for each in problem.clusters)
        problems.add(replace(problem, services=hit, clusters=where))
