"""All that an edit changes on any cluster, and whether it was meant to."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from gitopsmith.edit.keys import plain, whole
from gitopsmith.edit.patch import descend
from gitopsmith.errors import Problems
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.leaks import holds_secret
from gitopsmith.resolve.value import Layer, Value
from gitopsmith.spec.references import KeyPath
from gitopsmith.views.diff import Field, Fields
from gitopsmith.yaml.read import Node

# By cluster, the services that an edit is for, with the nodes that it has written for each.
Meant = Mapping[str, Mapping[str, Collection[Node]]]

_OTHER_SERVICE = re.compile(r"""(?:<<|[(,]) *services(?:\.|\[ *["'])([\w-]+)""")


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


def check_meant(effects: Effects, meant: Meant) -> None:
    """A service may change where the edit is for it, or by referring to one that it is for."""
    problems = Problems()
    for (service, cluster), fields in effects.items():
        edited = meant.get(cluster, {})
        for _, old, new in fields:
            value = new or old
            assert value
            is_own = service in edited and (
                value.node in edited[service]
                or not any(value.node in nodes for nodes in edited.values())
            )
            if not is_own and not any(_refers_to(each, edited) for each in (old, new) if each):
                message = "this edit would also change what others get, since they share this text"
                help = "give them a copy in place of their alias or merge key, or edit it by hand"
                problems.error(message, value.place, help, service=service, cluster=cluster)
    problems.raise_errors()


def _refers_to(value: Value, services: Collection[str]) -> bool:
    pending, seen = [value], {value}
    while pending:
        each = pending.pop()
        if any(name in services for name in _OTHER_SERVICE.findall(each.node.text)):
            return True
        unseen = {source for _, leaf in each.leaves() for source in (leaf, *leaf.sources)} - seen
        pending += unseen
        seen |= unseen
    return False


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
