"""All that an edit changes on any cluster."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gitopsmith.edit.keys import plain, whole
from gitopsmith.edit.patch import descend
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.leaks import holds_secret
from gitopsmith.resolve.value import Layer, Value
from gitopsmith.spec.references import KeyPath
from gitopsmith.views.diff import Field, Fields

Effects = dict[tuple[str, str], list[Field]]  # by service and cluster


@dataclass(frozen=True)
class Move:
    """A difference as it is shown. `old` or `new` may be ABSENT."""

    service: str
    key: KeyPath
    old: Any
    new: Any
    is_secret: bool
    clusters: list[str]


def compare(before: Estate, after: Estate) -> Effects:
    """Clusters that are new are left out."""
    fields, effects = Fields(), {}
    for name, service in after.spec.services.items():
        for cluster, earlier in before.clusters.items():
            old, new = earlier.get(name), after.clusters[cluster].get(name)
            if old and new:
                found = fields(whole(old), whole(new))
            elif old or new:
                was, now = (Value(bool(each), service.key, Layer("")) for each in (old, new))
                found = [Field(KeyPath(["enabled"]), was, now)]
            else:
                continue
            if found:
                effects[name, cluster] = found
    return effects


def moves(effects: Effects, after: Estate) -> list[Move]:
    found: dict[tuple[str, KeyPath, str], Move] = {}
    for (service, cluster), fields in effects.items():
        for path, *sides in fields:
            old, new = map(plain, sides)
            if (key := (service, path, repr((old, new)))) not in found:
                deployment = after.clusters[cluster].get(service)
                name = deployment and descend(whole(deployment), (*path[:-1], "name"))
                entry = {"name": name.data} if name else {}
                is_secret = any(holds_secret("", entry | {path[-1]: each}) for each in (old, new))
                found[key] = Move(service, path, old, new, is_secret, [])
            found[key].clusters.append(cluster)
    return list(found.values())
