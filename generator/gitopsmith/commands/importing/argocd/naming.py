"""Which Applications are one service, and on which entries, going by their names."""

import re
from collections import defaultdict
from typing import NamedTuple

from gitopsmith.commands.importing.names import ENVIRONMENTS, slug, unused
from gitopsmith.engines.argocd.scan import Application

_ENVIRONMENT = re.compile(
    rf"(?<![^-])({'|'.join(ENVIRONMENTS)})"
    r"(-(eu|us|uk|ap|asia|emea|apac|east|west|north|south|central|\d+))*(?![^-])"
)


class Placed(NamedTuple):
    """`environment` is set where a cluster holds several, and so needs an entry for each."""

    service: str
    cluster: str
    environment: str


def place(applications: list[Application], others: list[Application]) -> list[Placed]:
    """No two of the results are equal. Each of the `others` is a service of its own name."""
    clusters = [each.destination.cluster for each in applications]
    joint = _joint_names(applications)
    names = [joint.get(each) or _name_less_cluster(each) for each in applications]
    split = [_split(name) for name in names]
    real, shared = _environments(split, clusters)
    split = [x if x[1] in real else (name, "") for name, x in zip(names, split, strict=True)]
    stems = _without_common_start([stem for stem, _ in split])
    taken: dict[tuple[str, str], set[str]] = defaultdict(set)
    placed = []
    for stem, (_, environment), cluster in zip(stems, split, clusters, strict=True):
        entry = cluster, environment if cluster in shared else ""
        taken[entry].add(service := unused(slug(stem), taken[entry]))
        placed.append(Placed(service, *entry))
    for each in others:
        service = unused(each.name, {one.service for one in placed})
        placed.append(Placed(service, each.destination.cluster, ""))
    return placed


def _environments(split: list[tuple[str, str]], clusters: list[str]) -> tuple[set[str], set[str]]:
    """The words that name environments, and the clusters that hold several of one service."""
    seen: dict[tuple[str, str], set[str]] = defaultdict(set)
    for (stem, environment), cluster in zip(split, clusters, strict=True):
        if environment:
            seen[stem, ""].add(environment)
            seen[stem, cluster].add(environment)
    # A word names an environment only if some service comes in another one too.
    real = {each for found in seen.values() if len(found) > 1 for each in found}
    shared = {cluster for (_, cluster), found in seen.items() if len(found) > 1}
    return real, shared


def _joint_names(applications: list[Application]) -> dict[Application, str]:
    """Where a set puts one chart or folder on several clusters: the words that all names have."""
    alike = defaultdict(list)
    for each in applications:
        if each.set_name:
            alike[each.set_name, *(one.chart or one.path for one in each.sources)].append(each)
    joint: dict[Application, str] = {}
    for group in alike.values():
        if len({each.destination.cluster for each in group}) == len(group) > 1:
            names = [_name_less_cluster(each).split("-") for each in group]
            common = (word for word in names[0] if all(word in name for name in names))
            joint |= dict.fromkeys(group, "-".join(common))
    return joint


def _name_less_cluster(application: Application) -> str:
    return _without(_words(application.name), _words(application.destination.cluster))


def _words(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower()))


def _without(name: str, words: str) -> str:
    """The last mention goes, since a cluster `api` may well have a service `api-gateway`."""
    before, found, after = f"-{name}-".rpartition(f"-{words}-")
    return (f"{before}-{after}".strip("-") if found else "") or name


def _split(name: str) -> tuple[str, str]:
    found = [match[0] for match in _ENVIRONMENT.finditer(name) if match[0] != name]
    return (_without(name, found[-1]), found[-1]) if found else (name, "")


def _without_common_start(stems: list[str]) -> list[str]:
    """Such as `addon-`, or the project's name."""
    while len(set(stems)) > 1 and len({stem[: stem.find("-") + 1] or stem for stem in stems}) == 1:
        stems = [stem.partition("-")[2] for stem in stems]
    return stems
