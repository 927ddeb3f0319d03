"""All that an edit changes on any cluster."""

from dataclasses import dataclass
from functools import cache

from gitopsmith.analysis.compare.estates import Field, Fields
from gitopsmith.analysis.hiding import Hider, passwords_of
from gitopsmith.commands.edit.value_edit import plain, whole
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.value import DEFAULT, Value
from gitopsmith.spec.references import KeyPath

Effects = dict[tuple[str, str], list[Field]]  # by service and cluster


@dataclass(frozen=True)
class Move:
    """A difference as it is shown, with secrets hidden. `old` or `new` may be ABSENT."""

    service: str
    key: KeyPath
    old: object
    new: object
    clusters: list[str]


def compare(before: Estate, after: Estate) -> Effects:
    """Clusters that come or go are left out."""
    fields, effects = Fields(), {}
    clusters = [name for name in before.clusters if name in after.clusters]
    for name, service in (before.spec.services | after.spec.services).items():
        for cluster in clusters if name not in before.left_out else ():
            old, new = before.clusters[cluster].get(name), after.clusters[cluster].get(name)
            if old and new:
                found = fields(whole(old), whole(new))
            elif old or new:
                was, now = (Value(bool(each), service.key, DEFAULT) for each in (old, new))
                found = [Field(KeyPath(["enabled"]), was, now)]
            else:
                continue
            if found:
                effects[name, cluster] = found
    return effects


def moves(effects: Effects, before: Estate, after: Estate) -> list[Move]:
    hider = cache(lambda service: Hider(passwords_of(service, before, after)))
    found: dict[tuple[str, KeyPath, str], Move] = {}
    for (service, cluster), fields in effects.items():
        was, now = (estate.clusters[cluster].get(service) for estate in (before, after))
        for path, old, new in fields:
            if (key := (service, path, repr((plain(old), plain(new))))) not in found:
                if was and now:
                    old, new = hider(service).sides(path, whole(was), whole(now))
                found[key] = Move(service, path, plain(old), plain(new), [])
            found[key].clusters.append(cluster)
    return list(found.values())
