"""Prove that new values arrive, and that nothing changes with them that should not."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from gitopsmith.analysis.compare.estates import Field
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.effects import Effects, compare, moves
from gitopsmith.commands.edit.patch import ABSENT
from gitopsmith.commands.edit.shared import SharedEdit
from gitopsmith.commands.edit.value_edit import ValueEdit, value_at
from gitopsmith.problems.problem import Problems, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Spec
from gitopsmith.spec.references import KeyPath, paths_in

# Every layer's files count, so no layer hides another's.
_FILE_LISTS = ("valuesFiles", "manifests", "manifestsBefore")

Edit = ValueEdit | SharedEdit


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
    edits: Sequence[Edit],
    after: Estate,
    also: Iterable[Deployment] = (),
    allow_partial: bool = False,
) -> None:
    """Raise unless each value arrives and nothing else changes, but the objects of `also`."""
    problems = Problems()
    for edit in edits:
        # An edit that names no cluster is for those that have no value of their own.
        accepted = draft.warnings if allow_partial or not edit.layer else None
        if isinstance(edit, ValueEdit):
            _check_deployed(edit, after, problems)
        if edit.path[0] not in _FILE_LISTS:
            _check_arrival(edit, after, problems, accepted)
    problems.raise_errors()
    prove_alone(draft, edits, after, also)


def prove_alone(
    draft: Draft, edits: Sequence[Edit], after: Estate, also: Iterable[Deployment] = ()
) -> None:
    """Raise if anything changes that the edits are not for. Note what does change in the draft."""
    problems, before = Problems(), draft.to_compare_with(after)
    effects = compare(before, after)
    asked = _asked([edit for edit in edits if isinstance(edit, ValueEdit)], before, after)
    for each in also:
        own = asked[each.cluster.name].setdefault(each.service.name, _Asked())
        own.paths.append(KeyPath(["manifests"]))
    if shared_layers := [edit.layer for edit in edits if isinstance(edit, SharedEdit)]:
        _check_other_clusters(effects, shared_layers, before.spec, problems)
    else:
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


def _check_deployed(edit: ValueEdit, after: Estate, problems: Problems) -> None:
    if edit.clusters and not edit.deployments(after) and not _switches_off(edit):
        where = f"on {edit.layer}" if edit.layer else "anywhere"
        help = "see its `only`, `except` and `enabled`"
        problems.error(f"{edit.service.name} is not deployed {where}", edit.service.place, help)


def _switches_off(edit: Edit) -> bool:
    return edit.path == ("enabled",) and edit.data is False


def _check_arrival(
    edit: Edit, after: Estate, problems: Problems, accepted: Problems | None
) -> None:
    """Report each miss. If others get the value, one that a layer hides may go to `accepted`."""
    misses = edit.misses(after)
    if isinstance(edit, ValueEdit) and not _switches_off(edit):
        reaches_others = len(misses) < len(edit.deployments(after))
    else:
        missed_clusters = {miss.on["cluster"] for miss in misses}
        reaches_others = len(missed_clusters) < len(after.spec.members(edit.layer))

    for place, hidden_by, on in misses:
        if hidden_by and reaches_others and accepted is not None:
            accepted.warn(f"{hidden_by} overrides {edit.path}", place, **on)
        elif hidden_by:
            step = "add" if edit.layer else "first run this with"
            help = f"to change it there too, {step} --on {hidden_by}"
            if reaches_others:
                help += "; to leave it as it is there, add --allow-partial"
            problems.error(f"{hidden_by} overrides {edit.path}", place, help, **on)
        elif isinstance(edit, ValueEdit) and edit.data is ABSENT:
            help = f"run `gitopsmith set {edit.service.name} {edit.path}:=null --on {edit.layer}`"
            problems.error(f"{edit.path} must go, but others use this line", place, help, **on)
        else:
            help = "make the change by hand"
            problems.error(f"the new {edit.path} would not arrive", place, help, **on)


def _check_other_clusters(
    effects: Effects, layers: list[str], spec: Spec, problems: Problems
) -> None:
    """A shared value may change anything on the clusters of its layers, and nothing elsewhere."""
    meant = {cluster for layer in layers for cluster in spec.members(layer)}
    if others := dict.fromkeys(cluster for _, cluster in effects if cluster not in meant):
        message = f"this edit would also change {some(others)}, through an alias"
        problems.error(message, help="give them a copy in place of their alias, or edit it by hand")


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
    """The services that a value's own references name."""
    return [path[1] for path in paths_in(value.node) if path[0] == "services" and path[1:]]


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
