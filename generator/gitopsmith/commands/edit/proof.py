"""Prove that new values arrive, and that nothing changes with them that should not."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from gitopsmith.analysis.compare.estates import Field
from gitopsmith.base.place import Place
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.effects import Effects, compare, moves
from gitopsmith.commands.edit.keys import value_at
from gitopsmith.commands.edit.patch import ABSENT
from gitopsmith.commands.edit.value_edit import ValueEdit, nearest_value, override_above
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import KeyPath

# Every layer's files count, so no layer hides another's.
_FILE_LISTS = ("valuesFiles", "manifests", "manifestsBefore")
_SERVICE_REFERENCE = re.compile(r"""(?:<<|[(,]) *services(?:\.|\[ *["'])([\w-]+)""")


@dataclass
class _Asked:
    """The keys of one deployment that an edit is for, and their nodes before and after it."""

    paths: list[KeyPath] = field(default_factory=list)
    nodes: set[Node] = field(default_factory=set)

    def covers(self, path: KeyPath, value: Value) -> bool:
        """The service's own aliases follow, as its author has meant them to."""
        return value.node in self.nodes or any(_may_change(each, path) for each in self.paths)


def _may_change(asked: KeyPath, path: KeyPath) -> bool:
    if asked[0] == "values":
        return path[: len(asked)] == asked[: len(path)]
    # Any other setting, such as a namespace or a values file, may show anywhere.
    return path[0] == "chart" or asked[0] != "chart"


def prove(
    draft: Draft,
    edits: Sequence[ValueEdit],
    after: Estate,
    also: Iterable[Deployment] = (),
    allow_partial: bool = False,
) -> None:
    """`also` are deployments whose objects are meant to change."""
    problems = Problems()
    for edit in edits:
        # An edit that names no cluster is for those that have no value of their own.
        may_miss_some = allow_partial or not edit.layer
        _check_arrival(edit, after, problems, draft.warnings if may_miss_some else None)
    problems.raise_errors()
    prove_alone(draft, edits, after, also)


def prove_alone(
    draft: Draft, edits: Sequence[ValueEdit], after: Estate, also: Iterable[Deployment] = ()
) -> None:
    """That nothing else changes. What does change is noted in the draft."""
    problems, before = Problems(), draft.to_compare_with(after)
    effects, asked = compare(before, after), _asked(edits, before, after)
    for each in also:
        own = asked[each.cluster.name].setdefault(each.service.name, _Asked())
        own.paths.append(KeyPath(["manifests"]))
    _check_side_effects(effects, asked, problems)
    problems.raise_errors()
    draft.moves = moves(effects, before, after)


def prove_new(before: Estate, after: Estate, services: Iterable[str]) -> None:
    """A cluster that comes or goes changes no other. Such `services`, only what refers to them."""
    problems = Problems()
    switched = dict.fromkeys(services, _Asked([KeyPath(["enabled"])]))
    asked = dict.fromkeys(before.clusters, switched)
    _check_side_effects(compare(before, after), asked, problems)
    problems.raise_errors()


class HidingLayer(NamedTuple):
    """A `layer` that sets a key too, and so hides the value that an edit gives to a `lower` one."""

    layer: str
    path: KeyPath
    place: Place
    lower: str

    def report(
        self, reaches_others: bool, problems: Problems, accepted: Problems | None, **on: str
    ) -> None:
        """An error, unless the edit reaches other clusters and the user has `accepted` that."""
        message = f"{self.layer} overrides {self.path}"
        if reaches_others and accepted is not None:
            accepted.warn(message, self.place, **on)
            return
        help = f"to change it there too, add --on {self.layer}"
        if not self.lower:
            help = f"to change it there too, first run this with --on {self.layer}"
        if reaches_others:
            help += "; to leave it as it is there, add --allow-partial"
        problems.error(message, self.place, help, **on)


def _check_arrival(
    edit: ValueEdit, after: Estate, problems: Problems, accepted: Problems | None
) -> None:
    """Report each cluster that misses the value. Those with an override may go to `accepted`."""
    deployments = edit.deployments(after)
    switches_off = edit.path == ("enabled",) and edit.data is False
    if not deployments and not switches_off and edit.clusters:
        where = f"on {edit.layer}" if edit.layer else "anywhere"
        help = "see its `only`, `except` and `enabled`"
        problems.error(f"{edit.service.name} is not deployed {where}", edit.service.place, help)
    if edit.path[0] in _FILE_LISTS:
        return
    missed = edit.missed(after)
    reaches_some = len(missed) < len(deployments)
    if switches_off:
        reaches_some = len({each.cluster for each in missed}) < len(edit.clusters)
    for deployment in missed:
        place, on = nearest_value(deployment, edit.path).place, deployment.on
        if above := override_above(deployment, edit.path, edit.layer):
            overridden = HidingLayer(above, edit.path, place, edit.layer)
            overridden.report(reaches_some, problems, accepted, **on)
        elif edit.data is ABSENT:
            help = f"run `gitopsmith set {edit.service.name} {edit.path}:=null --on {edit.layer}`"
            problems.error(f"{edit.path} must go, but others use this line", place, help, **on)
        else:
            help = "make the change by hand"
            problems.error(f"the new {edit.path} would not arrive", place, help, **on)


def _asked(
    edits: Sequence[ValueEdit], before: Estate, after: Estate
) -> dict[str, dict[str, _Asked]]:
    """By cluster and service."""
    found: dict[str, dict[str, _Asked]] = defaultdict(dict)
    for edit in edits:
        for cluster, name in product(edit.clusters, before.spec.made_by[edit.service.name]):
            asked = found[cluster].setdefault(name, _Asked())
            asked.paths.append(edit.path)
            for estate in (before, after):
                if value := value_at(estate.clusters[cluster].get(name), edit.path):
                    asked.nodes.update(leaf.node for _, leaf in value.leaves())
    return found


def _check_side_effects(
    effects: Effects, asked: dict[str, dict[str, _Asked]], problems: Problems
) -> None:
    """A value may change if the edit is for it, or if it refers to a service that it is for."""
    for (service, cluster), fields in effects.items():
        own, on = asked[cluster].get(service, _Asked()), {"service": service, "cluster": cluster}
        for path, sides in _changed_leaves(fields):
            if any(own.covers(path, each) or _follows(each, asked[cluster]) for each in sides):
                continue
            value = sides[-1]
            if own.paths and not any(value.node in each.nodes for each in asked[cluster].values()):
                help = "make the change by hand"
                problems.error(f"this edit would also change {path}", value.place, help, **on)
            else:
                message = "this edit would also change what others get, since they share this text"
                help = "give them a copy in place of their alias or merge key, or edit it by hand"
                problems.error(message, value.place, help, **on)


def _changed_leaves(fields: Sequence[Field]) -> Iterator[tuple[KeyPath, list[Value]]]:
    """Each with its old and its new value, less the one that is absent."""
    for key, *sides in fields:
        old, new = (dict(each.leaves(key)) if each else {} for each in sides)
        for path in old | new:
            if not (path in old and path in new and old[path].same(new[path])):
                yield path, [side[path] for side in (old, new) if path in side]


def services_named_by(value: Value) -> list[str]:
    """Those that its own references name."""
    return _SERVICE_REFERENCE.findall(value.node.text)


def _follows(value: Value, services: Collection[str]) -> bool:
    """Whether references lead from it to one of the services, in however many steps."""
    pending, seen = [value], {value}
    while pending:
        each = pending.pop()
        if any(name in services for name in services_named_by(each)):
            return True
        unseen = {source for _, leaf in each.leaves() for source in (leaf, *leaf.sources)} - seen
        pending += unseen
        seen |= unseen
    return False
