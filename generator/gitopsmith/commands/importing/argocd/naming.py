"""Which Applications are one service, and on which entries, going by their names."""

import re
from collections import defaultdict
from typing import NamedTuple

from gitopsmith.base.groups import grouped
from gitopsmith.commands.importing.argocd import clusters
from gitopsmith.commands.importing.model import ImportedCluster, ImportedRelease, Outline
from gitopsmith.commands.importing.spelling import ENVIRONMENTS, slug, unused
from gitopsmith.engines.argocd.scan.model import Application, ArgoScan
from gitopsmith.engines.inventory import Inventory, LiveCluster

_ENVIRONMENT = re.compile(
    rf"(?<![^-])({'|'.join(ENVIRONMENTS)})"
    r"(-(eu|us|uk|ap|asia|emea|apac|east|west|north|south|central|\d+))*(?![^-])"
)


class _AppPlace(NamedTuple):
    service: str
    cluster: str
    environment: str  # set where a cluster holds several, and so needs an entry for each


def assign_places(
    outline: Outline, imported: list[Application], scan: ArgoScan, stand_ins: clusters.StandIns
) -> None:
    """Give each release its service and entry. The remainders' follow those of `imported`."""
    places = _places_of(imported)
    for remainder in outline.remainders:  # each is a service of its own name
        service = unused(remainder.name, {place.service for place in places})
        places.append(_AppPlace(service, remainder.cluster, ""))
    known = {cluster.name: cluster for cluster in scan.clusters}
    entries = {(name, ""): entry for name, (entry, _) in stand_ins.items()}
    # A service's set must not take the name, and so the place, of a set that stays.
    staying = {app_set.name for app_set in scan.sets} - {app.set_name for app in imported}
    for release, (service, cluster, environment) in zip(outline.releases, places, strict=True):
        if f"{outline.project['name']}-{service}" in staying:
            service = unused(service, {place.service for place in places})
        if cluster in stand_ins:
            # A cluster gets only one selector's services, so the entry cannot be split.
            service = "-".join(filter(None, (service, environment)))
            environment = ""
            clusters.generalize(release, cluster)
        if (cluster, environment) not in entries:
            live = known.setdefault(cluster, LiveCluster("argocd", cluster))
            taken = {entry.name for entry in entries.values()}
            entries[cluster, environment] = _new_entry(live, environment, taken)
        release.service = service
        release.entry = entries[cluster, environment].name
    _name_helm_releases(outline.releases, places)
    outline.entries = sorted(entries.values(), key=lambda entry: "selector" in entry.keys)
    outline.inventory = Inventory(tuple(known.values()))


def _new_entry(live: LiveCluster, environment: str, taken: set[str]) -> ImportedCluster:
    name = slug(environment or live.name.partition("://")[2] or live.name)
    if environment and name in taken:
        name = slug(f"{live.name}-{name}")
    name = unused(name, taken)
    keys = {} if name == live.name else {"target": live.name}
    return ImportedCluster(name, keys, dict(live.labels))


def _name_helm_releases(releases: list[ImportedRelease], places: list[_AppPlace]) -> None:
    """Set `release` where two services would share one. Argo CD keeps none, but a spec does."""
    by_namespace = grouped(
        ((place.cluster, release.settings["namespace"]), release)
        for release, place in zip(releases, places, strict=True)
    )
    for neighbours in by_namespace.values():
        taken = {release.settings.get("release", "") for release in neighbours}
        for release in neighbours:
            if "release" not in release.settings:
                name = unused(release.service, taken)
                taken.add(name)
                if name != release.service:
                    release.settings["release"] = name


def _places_of(applications: list[Application]) -> list[_AppPlace]:
    """A place for each Application, of which no two are equal."""
    targets = [application.destination.cluster for application in applications]
    joint = _joint_names(applications)
    names = [joint.get(app) or _name_less_cluster(app) for app in applications]
    environments, shared = _environments(names, targets)
    split = []
    for name in names:
        stem, word = _split_environment(name)
        split.append((stem, word) if word in environments else (name, ""))
    stems = _without_common_start([stem for stem, _ in split])
    taken: dict[tuple[str, str], set[str]] = defaultdict(set)
    places = []
    for stem, (_, environment), cluster in zip(stems, split, targets, strict=True):
        entry = cluster, environment if cluster in shared else ""
        service = unused(slug(stem), taken[entry])
        taken[entry].add(service)
        places.append(_AppPlace(service, *entry))
    return places


def _environments(names: list[str], targets: list[str]) -> tuple[set[str], set[str]]:
    """The words that name environments, and the clusters that hold several of one service."""
    seen: dict[tuple[str, str], set[str]] = defaultdict(set)
    for (stem, environment), cluster in zip(map(_split_environment, names), targets, strict=True):
        if environment:
            seen[stem, ""].add(environment)
            seen[stem, cluster].add(environment)
    # A word names an environment only if some service comes in another one too.
    several = {key: words for key, words in seen.items() if len(words) > 1}
    return set().union(*several.values()), {cluster for _, cluster in several}


def _joint_names(applications: list[Application]) -> dict[Application, str]:
    """The words that all names have, where a set puts one chart or folder on several clusters."""
    alike = grouped(
        ((app.set_name, *(source.chart or source.path for source in app.sources)), app)
        for app in applications
        if app.set_name
    )
    joint: dict[Application, str] = {}
    for group in alike.values():
        if len({app.destination.cluster for app in group}) == len(group) > 1:
            names = [_name_less_cluster(app).split("-") for app in group]
            common = (word for word in names[0] if all(word in name for name in names))
            joint |= dict.fromkeys(group, "-".join(common))
    return joint


def _name_less_cluster(application: Application) -> str:
    return _without_last(_dashed(application.name), _dashed(application.destination.cluster))


def _dashed(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower()))


def _without_last(name: str, words: str) -> str:
    """A name less the last mention of some words: a cluster `api` may have an `api-gateway`."""
    before, mention, after = f"-{name}-".rpartition(f"-{words}-")
    rest = f"{before}-{after}".strip("-")
    return rest if mention and rest else name


def _split_environment(name: str) -> tuple[str, str]:
    """A name without its last word that may be an environment, and that word or nothing."""
    words = [match[0] for match in _ENVIRONMENT.finditer(name) if match[0] != name]
    return (_without_last(name, words[-1]), words[-1]) if words else (name, "")


def _without_common_start(stems: list[str]) -> list[str]:
    """Names without the first words that all have, such as `addon-` or the project's name."""
    while len(set(stems)) > 1 and len({stem.partition("-")[:2] for stem in stems}) == 1:
        stems = [stem.partition("-")[2] for stem in stems]
    return stems
