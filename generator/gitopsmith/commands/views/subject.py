"""What the arguments of `show` and `explain` name: a service, or an engine's name for one."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from gitopsmith.analysis.cluster_choice import ClusterChoice, choose_clusters
from gitopsmith.analysis.data import Selection, select_chosen
from gitopsmith.problems.problem import GitopsmithError, error, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.variants import completed

_MOST_NAMES = 12


@dataclass(frozen=True)
class Subject:
    """The deployments to look at. `notes` say how the arguments were understood."""

    estate: Estate
    service: str | None
    choice: ClusterChoice
    selection: Selection
    notes: list[str] = field(default_factory=list)

    @property
    def deployments(self) -> list[Deployment]:
        return [deployment for row in self.selection.values() for deployment in row.values()]

    def lone_deployment(self) -> tuple[str, Deployment] | None:
        """The one deployment of the service that is meant, with the name of its clusters.

        An entry's name alone is also that of its clusters in no label group, so it means those.
        """
        if self.service not in self.estate.spec.services:
            return None
        rows = {name: row[self.service] for name, row in self.selection.items()}
        if len(rows) > 1 and self.choice.named:
            plain = ClusterChoice.exactly(self.choice.named)
            rows = {
                name: deployment
                for name, deployment in rows.items()
                if plain.meets(deployment.cluster, deployment.outside)
            }
        return next(iter(rows.items())) if len(rows) == 1 else None

    def notes_on(self, name: str) -> list[str]:
        """Its notes, and what a reader should know about the one row that is shown."""
        notes = list(self.notes)
        if others := [other for other in self.selection if other != name]:
            notes.append(f"labels give {self.service} further variants: {some(others, 6)}")
        elif "+" in name and name != self.choice.typed:
            notes.append(f"this is {self.service} on {name}")
        named = self.choice.named
        if named and named.chosen and (case := completed(named)) is not named:
            notes.append(f"no cluster is in just the groups of {name}, so this is {case.name}")
        return notes

    def what_to_say(self) -> str:
        """The advice for arguments that name several deployments, where one is needed."""
        if self.service not in self.estate.spec.services:
            instances = dict.fromkeys(name for row in self.selection.values() for name in row)
            return f"say which instance of {self.service}: {some(instances, _MOST_NAMES)}"
        return f"say which with --cluster: {self.service} is on {some(self.selection, _MOST_NAMES)}"


def subject_of(estate: Estate, service: str | None, cluster: str | None) -> Subject:
    spec = estate.spec
    choice = choose_clusters(spec, cluster)
    if service is None or service in spec.services or service in spec.definitions:
        return Subject(estate, service, choice, select_chosen(estate, service, choice))

    # Imported late, since it runs the engines.
    from gitopsmith.commands.views.engine_names import units_named

    units = []
    with suppress(GitopsmithError):  # what an engine refuses is for `generate` to say
        units = units_named(estate, service)
    if not units:
        return Subject(estate, service, choice, select_chosen(estate, service, choice))  # raises
    entries = list(dict.fromkeys(unit.entry for unit in units))
    services = list(dict.fromkeys(unit.service for unit in units))
    meaning = f"the {units[0].kind} {service} is for {some(services, _MOST_NAMES)}"
    meaning += f" on {some(entries, _MOST_NAMES)}"
    if len(services) > 1:
        raise error(meaning, help="name one of those services")
    shares = {entry: share for entry, share in choice.shares.items() if entry.name in entries}
    if not shares:
        raise error(f"{meaning}, and not on {cluster}")
    choice = replace(choice, shares=shares, typed=cluster or some(entries))
    return Subject(
        estate, services[0], choice, select_chosen(estate, services[0], choice), [meaning]
    )
