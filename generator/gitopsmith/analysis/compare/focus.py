"""The part of two estates that a user has asked about: some clusters, and some services."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gitopsmith.analysis.cluster_choice import choose_clusters
from gitopsmith.analysis.compare.estates import DeploymentPair
from gitopsmith.analysis.compare.installations import InstallationPair, paired_installations
from gitopsmith.analysis.compare.slices import Slice
from gitopsmith.analysis.reach import Reach, reaches_of
from gitopsmith.engines.addresses import paired
from gitopsmith.problems.problem import GitopsmithError, error
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Service, Spec


class ChosenClusters(NamedTuple):
    """What `--cluster` and `--installation` stand for in one spec."""

    entries: dict[str, Reach]
    installations: frozenset[str]

    def meets(self, deployment: Deployment | None, clusters: Slice) -> bool:
        """Whether one of them is in a slice of a deployment's entry."""
        reach = self.entries.get(deployment.cluster.entry.name) if deployment else None
        if reach is None:
            return False
        inside = reach.selectors(is_inside=True)
        required = [reach.entry.labels_asked, *inside] if reach.conditions else []
        return clusters.meets(required, reach.selectors(is_inside=False))

    def traced_back(self, old: Spec, new: Spec) -> ChosenClusters:
        """The same clusters of the new spec, under the names that the old one has for them."""
        entries = {
            old_name: self.entries[name]
            for old_name, name in paired(old, new)
            if old_name and name in self.entries
        }
        installations = {old.entries[name].project.installation for name in entries}
        for was, now in paired_installations(old, new):
            if was and now and now.installation in self.installations:
                installations.add(was.installation)
        return ChosenClusters(entries, frozenset(installations))


NO_CLUSTERS = ChosenClusters({}, frozenset())


def chosen_in(spec: Spec, cluster: str | None, installation: str | None) -> ChosenClusters:
    """The clusters that the two options name. Raises if the spec does not know a name."""
    if installation is not None:
        spec.check_installation(installation)
    reaches = reaches_of(choose_clusters(spec, cluster))
    if installation is None:
        installations = frozenset(entry.project.installation for entry in reaches)
    else:
        installations = frozenset([installation])
    entries = [entry for entry in reaches if entry.project.installation in installations]
    if cluster is not None and not entries:
        raise error(f"{cluster} is not in the installation {installation}")
    return ChosenClusters({entry.name: reaches[entry] for entry in entries}, installations)


@dataclass(frozen=True)
class Focus:
    """What to compare. A cluster counts if it is chosen on either side. None stands for all."""

    clusters: tuple[ChosenClusters, ChosenClusters] | None = None  # in the old and the new spec
    services: frozenset[str] | None = None  # names, definitions, or names as installed

    @classmethod
    def of_options(
        cls, old: Estate | None, new: Estate, cluster: str | None, installation: str | None
    ) -> Focus:
        """The focus of `--cluster` and `--installation`. Raises if neither estate knows them."""
        if cluster is None and installation is None:
            return cls()
        try:
            before = chosen_in(old.spec, cluster, installation) if old else NO_CLUSTERS
        except GitopsmithError:
            before = NO_CLUSTERS
        try:
            return cls((before, chosen_in(new.spec, cluster, installation)))
        except GitopsmithError:
            if before is NO_CLUSTERS:
                raise
            return cls((before, NO_CLUSTERS))

    @property
    def is_everything(self) -> bool:
        return self.clusters is None and self.services is None

    def has_service(self, service: Service) -> bool:
        names = service.name, service.definition, service.installed_as
        return self.services is None or not self.services.isdisjoint(names)

    def has_deployment(self, new: Deployment) -> bool:
        """Whether a deployment of the new estate is of a chosen service, on a chosen cluster."""
        if not self.has_service(new.service):
            return False
        if self.clusters is None:
            return True
        reach = self.clusters[1].entries.get(new.cluster.entry.name)
        return reach is not None and reach.meets(Reach.of(new))

    def has_pair(self, pair: DeploymentPair, clusters: Slice) -> bool:
        if not any(self.has_service(side.service) for side in (pair.old, pair.new) if side):
            return False
        if self.clusters is None:
            return True
        # A service that comes to a cluster concerns it, also if only the old spec has chosen it.
        sides = pair.old or pair.new, pair.new or pair.old
        return any(map(ChosenClusters.meets, self.clusters, sides, (clusters, clusters)))

    def has_installation(self, pair: InstallationPair) -> bool:
        return self.clusters is None or any(
            project and project.installation in chosen.installations
            for project, chosen in zip(pair, self.clusters, strict=True)
        )

    def names_in(self, old: Estate, new: Estate) -> dict[str, set[str]]:
        """The `clusters` and the `groups` of two specs that matter to what is in focus."""
        names: dict[str, set[str]] = {"clusters": set(), "groups": set()}
        for index, estate in enumerate((old, new)):
            entries = self.clusters[index].entries if self.clusters else estate.spec.entries
            if self.services is None:
                names["clusters"].update(entries)
            for deployment in self._deployments_in(estate):
                if deployment.cluster.entry.name in entries:
                    names["clusters"].add(deployment.cluster.entry.name)
                    names["groups"].update(deployment.axes)
        return names

    def _deployments_in(self, estate: Estate) -> Iterator[Deployment]:
        return (used for used in estate.deployments if self.has_service(used.service))


EVERYTHING = Focus()
