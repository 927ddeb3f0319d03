"""What a generated folder installs, and under which names: roots, releases, objects with data.

If the `identity` of one changes, the engine uninstalls the old one. An engine sees each service and
cluster under the name that it is installed as, so a rename in the spec changes no generated file.
"""

from dataclasses import replace
from typing import NamedTuple

from gitopsmith.engines.coverage import ANY_LABELS
from gitopsmith.kube.object import CRD, KubeObject
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Cluster, Service, Spec


class InstalledRoot(NamedTuple):
    """A GitRepo or a root Application. It is applied by hand, and owns all the rest."""

    engine: str
    name: str
    namespace: str

    @property
    def identity(self) -> tuple[str, ...]:
        return self


class InstalledRelease(NamedTuple):
    """One part of a service on one cluster entry. It is listed once for each of its `labels`."""

    service: str
    entry: str
    protected: bool
    engine: str
    layout: str  # empty if the engine has only one
    name: str  # of the bundle or Application
    namespace: str
    release: str
    where: str  # the entry's address
    labels: Selector = ANY_LABELS  # of the entry's clusters that have it

    @property
    def installer(self) -> str:
        """The engine with its layout, as the lock and messages spell it: `argocd-applications`."""
        return f"{self.engine}-{self.layout}" if self.layout else self.engine

    @property
    def identity(self) -> tuple[str, ...]:
        return self.installer, self.name, self.namespace, self.release, self.where


class InstalledObject(NamedTuple):
    """An object of a release that holds data, or one of its claim templates."""

    service: str
    entry: str
    protected: bool  # whether the engine keeps the object when it leaves its release
    name: str  # as `store_name` gives it
    namespace: str
    release: str
    where: str
    labels: Selector = ANY_LABELS

    @property
    def identity(self) -> tuple[str, ...]:
        return self.name, self.namespace, self.release, self.where


Installed = InstalledRoot | InstalledRelease | InstalledObject


def releases_in(installed: list[Installed]) -> list[InstalledRelease]:
    return [item for item in installed if isinstance(item, InstalledRelease)]


def objects_in(installed: list[Installed]) -> list[InstalledObject]:
    return [item for item in installed if isinstance(item, InstalledObject)]


def store_name(holder: KubeObject, template: str) -> str:
    """`KIND/NAME`, with the API group of an operator's kind, and a claim template's name."""
    has_group = "." in holder.group and holder.kind != CRD
    kind = f"{holder.kind}.{holder.group}" if has_group else holder.kind
    name = "/".join(filter(None, [kind, holder.name, template]))
    return "".join(name.split())  # spaces part the lock's fields


def as_installed(estate: Estate) -> Estate:
    """The estate with the installed names. It is copied only if one differs from the spec's."""
    spec = estate.spec
    written = (*spec.entries.values(), *spec.services.values())
    if all(entry.installed_as == entry.name for entry in written):
        return estate
    entries = {old: replace(old, name=old.installed_as) for old in spec.entries.values()}
    clusters = {name: entries[old.entry].variant(old.chosen) for name, old in spec.clusters.items()}
    services = {name: replace(old, name=old.installed_as) for name, old in spec.services.items()}
    copies = {
        old: replace(old, cluster=clusters[old.cluster.name], service=services[old.service.name])
        for old in estate.deployments
    }
    spec = replace(
        spec,
        clusters={cluster.name: cluster for cluster in clusters.values()},
        services={service.name: service for service in services.values()},
    )
    installed = Estate(spec, estate.layers, {name: {} for name in spec.clusters})
    for copy in copies.values():
        awaited = copy.waits_for.items()
        copy.waits_for = {copies[other]: given for other, given in awaited if other in copies}
        installed.clusters[copy.cluster.name][copy.service.name] = copy
    return installed


def names_in(entries: dict[str, Cluster] | dict[str, Service]) -> dict[str, str]:
    """The spec's name of each entry, by the name that the entry is installed as."""
    return {entry.installed_as: name for name, entry in entries.items()}


def report_by_name(engine_problems: Problems, spec: Spec, problems: Problems) -> None:
    """Pass an engine's problems on, with the names that the spec has."""
    services = names_in(spec.services)
    clusters = names_in(spec.entries)
    for problem in engine_problems:
        hit = dict.fromkeys(services[name] for name in problem.services)
        where = dict.fromkeys(_by_name(name, clusters) for name in problem.clusters)
        problems.add(replace(problem, services=hit, clusters=where))


def _by_name(installed: str, entries: dict[str, str]) -> str:
    """The spec's name of an entry, or of a variant of one."""
    entry, plus, groups = installed.partition("+")
    return entries[entry] + plus + groups
