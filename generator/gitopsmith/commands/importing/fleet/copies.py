"""Folders that are copies of one service, one for each environment, become that service."""

import re
from collections import Counter, defaultdict

from gitopsmith.commands.importing.model import (
    ImportedCluster,
    ImportedRelease,
    Outline,
    by_service,
)
from gitopsmith.commands.importing.names import ENVIRONMENTS, slug

Places = dict[int, tuple[str, str]]  # by the id of each unit: its service and its entry


def join_copies(outline: Outline) -> None:
    """Where the copies share a cluster, each environment gets an entry of its own for it."""
    for split in (True, False):
        if _move(outline, *_joined(outline, split)):
            return


def _copies(
    units: list[ImportedRelease], entries: dict[str, ImportedCluster]
) -> list[tuple[str, list[tuple[ImportedRelease, str]]]]:
    """The units that may be one service, each with its environment, and a name for that service."""
    families: dict[tuple[str, str], list[tuple[ImportedRelease, str]]] = defaultdict(list)
    for own in by_service(units).values():
        stem, environment = _parts(own[0].service, [entries[each.entry] for each in own])
        chart = own[0].settings.get("chart", {})
        kind = chart.get("name") or str([bool(chart), "kustomize" in own[0].settings])
        families[stem, kind] += [(each, environment) for each in own]
    return [
        (stem or slug(family[0][0].settings.get("chart", {}).get("name", "app")), family)
        for (stem, _), family in families.items()
    ]


def _joined(outline: Outline, split: bool) -> tuple[Places, dict[str, ImportedCluster]]:
    """Where each unit would go, and the new entries that this takes."""
    entries = {each.name: each for each in outline.entries}
    places = {id(each): (each.service, each.entry) for each in outline.units}
    added: dict[str, ImportedCluster] = {}
    for service, family in _copies(outline.units, entries):
        own = {each.service for each, _ in family}
        if len(own) < 2 or service in {name for name, _ in places.values()} - own:
            continue
        crowded = _crowded(family)
        if crowded and (not split or any("selector" in entries[x].keys for x in crowded)):
            continue
        for each, environment in family:
            entry = entries[each.entry]
            if entry.name in crowded and environment:
                split_off = _for_environment(entry, environment, is_only_entry=len(entries) == 1)
                entry = added.setdefault(split_off.name, split_off)
            places[id(each)] = service, entry.name
    return places, added


def _for_environment(
    entry: ImportedCluster, environment: str, *, is_only_entry: bool
) -> ImportedCluster:
    """An entry for one environment on the cluster of another entry."""
    name = environment if is_only_entry else f"{entry.name}-{environment}"
    keys = {"target": entry.name} | entry.keys
    return ImportedCluster(name, keys, {"env": environment}, entry.workspace)


def _crowded(family: list[tuple[ImportedRelease, str]]) -> set[str]:
    """The entries that have more than one of these copies."""
    counts = Counter(unit.entry for unit, _ in family)
    return {entry for entry, count in counts.items() if count > 1}


def _move(outline: Outline, places: Places, added: dict[str, ImportedCluster]) -> bool:
    """Changes nothing if a service would be on another entry than one that it waits for."""
    taken = set(places.values())
    needs = _renamed_needs(outline.units, places)
    apart = any((name, places[unit][1]) not in taken for unit in needs for name in needs[unit])
    if apart or len(taken) < len(places) or any(each.name in added for each in outline.entries):
        return False
    emptied = {each.entry for each in outline.units} - {entry for _, entry in taken}
    for each in outline.units:
        each.service, each.entry = places[id(each)]
        if needs[id(each)]:
            each.settings["dependsOn"] = needs[id(each)]
    outline.entries = [*added.values(), *(x for x in outline.entries if x.name not in emptied)]
    return True


def _renamed_needs(units: list[ImportedRelease], places: Places) -> dict[int, list[str]]:
    """Each unit's `dependsOn` after the move, by the unit's id."""
    renamed = {unit.service: places[id(unit)][0] for unit in units}
    return {
        id(unit): [renamed[name] for name in unit.settings.get("dependsOn", ())] for unit in units
    }


def _parts(service: str, entries: list[ImportedCluster]) -> tuple[str, str]:
    """A name without the words that say where it runs, and those words."""
    own = (re.split("[^a-z0-9]", " ".join([x.name, *x.labels.values()]).lower()) for x in entries)
    places = set(ENVIRONMENTS).union(set.intersection(*map(set, own)))
    words = service.split("-")
    stem, where = ([x for x in words if (x in places) is is_place] for is_place in (False, True))
    return "-".join(stem), "-".join(where)
