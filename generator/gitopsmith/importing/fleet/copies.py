"""Folders that are copies of one service, one for each environment, become that service."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from gitopsmith.importing.model import Entry, Lowered, Unit, by_service
from gitopsmith.importing.names import ENVIRONMENTS, slug


def join_copies(lowered: Lowered) -> None:
    """Where the copies share a cluster, each environment gets an entry of its own for it."""
    if not _join(lowered, split=True):
        _join(lowered, split=False)


def _join(lowered: Lowered, split: bool) -> bool:
    """Changes nothing if a service would be on another entry than one that it waits for."""
    entries = {each.name: each for each in lowered.entries}
    families: dict[tuple[str, str], list[tuple[Unit, str]]] = defaultdict(list)
    for units in by_service(lowered.units).values():
        stem, environment = _parts(units[0].service, [entries[each.entry] for each in units])
        chart = units[0].settings.get("chart", {})
        kind = chart.get("name") or str([bool(chart), "kustomize" in units[0].settings])
        families[stem, kind] += [(each, environment) for each in units]

    places = {id(each): (each.service, each.entry) for each in lowered.units}
    added: dict[str, Entry] = {}
    for (stem, _), family in families.items():
        own = {each.service for each, _ in family}
        name = stem or slug(family[0][0].settings.get("chart", {}).get("name", "app"))
        if len(own) < 2 or name in {service for service, _ in places.values()} - own:
            continue
        crowded = {x for x, count in Counter(each.entry for each, _ in family).items() if count > 1}
        if crowded and (not split or any("selector" in entries[x].keys for x in crowded)):
            continue
        for each, environment in family:
            entry = entries[each.entry]
            if entry.name in crowded and environment:
                lane = environment if len(entries) == 1 else f"{entry.name}-{environment}"
                keys = {"target": entry.name} | entry.keys
                entry = added.setdefault(lane, Entry(lane, keys, {"env": environment}))
            places[id(each)] = name, entry.name

    renamed = {each.service: places[id(each)][0] for each in lowered.units}
    taken = set(places.values())
    needs = {
        id(each): [renamed[name] for name in each.settings.get("dependsOn", ())]
        for each in lowered.units
    }
    apart = any((name, places[unit][1]) not in taken for unit in needs for name in needs[unit])
    if apart or len(taken) < len(places) or added.keys() & entries.keys():
        return False
    emptied = {each.entry for each in lowered.units} - {entry for _, entry in taken}
    for each in lowered.units:
        each.service, each.entry = places[id(each)]
        each.settings |= {"dependsOn": needs[id(each)]} if needs[id(each)] else {}
    lowered.entries = [*added.values(), *(x for x in lowered.entries if x.name not in emptied)]
    return True


def _parts(service: str, entries: list[Entry]) -> tuple[str, str]:
    """A name without the words that say where it runs, and those words."""
    own = (re.split("[^a-z0-9]", " ".join([x.name, *x.labels.values()]).lower()) for x in entries)
    places = set(ENVIRONMENTS).union(set.intersection(*map(set, own)))
    words = service.split("-")
    stem, where = ([x for x in words if (x in places) is is_place] for is_place in (False, True))
    return "-".join(stem), "-".join(where)
