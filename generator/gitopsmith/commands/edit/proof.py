"""Prove that new values arrive, and that nothing changes with them that should not."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product

from gitopsmith.analysis.compare.estates import Field, Fields
from gitopsmith.analysis.compare.pairs import DeploymentPair, deployment_pairs
from gitopsmith.analysis.hiding import Hider, passwords_of
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit.draft import Draft, Effect
from gitopsmith.commands.edit.patch import ABSENT
from gitopsmith.commands.edit.value_edit import (
    BY_HAND,
    SharedEdit,
    ValueEdit,
    plain,
    settings_tree,
    value_at,
)
from gitopsmith.problems.problem import Problems, error, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import DEFAULT, Value
from gitopsmith.spec.references import KeyPath, paths_in

# Every layer's files count, so no layer hides another's.
_FILE_LISTS = ("valuesFiles", "manifests", "manifestsBefore")

Edit = ValueEdit | SharedEdit
ChangedFields = dict[DeploymentPair, list[Field]]


@dataclass
class _Asked:
    """The keys of one deployment that an edit is for, and their nodes before and after it."""

    paths: list[KeyPath] = field(default_factory=list)
    nodes: set[Node] = field(default_factory=set)

    def covers(self, path: KeyPath, value: Value) -> bool:
        """Whether a change is asked for. The service's own aliases follow, as they are meant to."""
        return value.node in self.nodes or any(_may_change(key, path) for key in self.paths)


_AskedByCluster = dict[str, dict[str, _Asked]]  # and then by service


def _may_change(asked: KeyPath, path: KeyPath) -> bool:
    """Whether an edit of the key `asked` may rightly show at `path` of the same deployment."""
    if asked[0] == "values":
        return path[: len(asked)] == asked[: len(path)]
    # Any other setting, such as a namespace or a values file, may show anywhere.
    return path[0] == "chart" or asked[0] != "chart"


def prove_arrival(draft: Draft, edits: Sequence[Edit], allow_partial: bool = False) -> None:
    """Raise unless each new value arrives on the clusters that it is for."""
    after = draft.after()
    problems = Problems()
    for edit in edits:
        if isinstance(edit, ValueEdit):
            _check_deployed(edit, after, problems)
        if edit.path[0] not in _FILE_LISTS:
            # An edit that names no cluster is for those that have no value of their own.
            warnings = draft.warnings if allow_partial or not edit.layer else None
            _check_arrival(edit, after, problems, warnings)
    problems.raise_errors()


def prove_no_side_effects(
    draft: Draft, edits: Sequence[Edit], with_new_objects: Iterable[Deployment] = ()
) -> None:
    """Raise if anything changes that the edits are not for. Note what does change in the draft."""
    after = draft.after()
    before = draft.to_compare_with(after)
    changes = changed_fields(before, after)
    if shared_layers := [edit.layer for edit in edits if isinstance(edit, SharedEdit)]:
        meant = {cluster for layer in shared_layers for cluster in before.spec.members(layer)}
        _refuse_other_clusters(changes, meant)
    else:
        asked = _asked_keys([edit for edit in edits if isinstance(edit, ValueEdit)], before, after)
        for deployment in with_new_objects:
            keys = asked[deployment.cluster.name].setdefault(deployment.service.name, _Asked())
            keys.paths.append(KeyPath(["manifests"]))
        _refuse_unasked(changes, asked)
    draft.effects = _effects(changes, before, after)


def prove_others_unchanged(draft: Draft, services: Iterable[str]) -> None:
    """Raise if adding or removing a cluster or `services` changes more than what refers to them."""
    switched = dict.fromkeys(services, _Asked([KeyPath(["enabled"])]))
    asked = dict.fromkeys(draft.before.clusters, switched)
    _refuse_unasked(changed_fields(draft.before, draft.after()), asked)


def changed_fields(before: Estate, after: Estate) -> ChangedFields:
    """What differs in each deployment, service by service, but for clusters that come or go."""
    compare = Fields()
    services = before.spec.services | after.spec.services
    rank = {name: index for index, name in enumerate(services)}
    changes = {}
    for pair in sorted(deployment_pairs(before, after), key=lambda pair: rank[pair.service]):
        if pair.cluster not in before.clusters or pair.cluster not in after.clusters:
            continue
        if not (pair.old and pair.new):
            key = services[pair.service].key
            was, now = (Value(bool(side), key, DEFAULT) for side in (pair.old, pair.new))
            changes[pair] = [Field(KeyPath(["enabled"]), was, now)]
        elif fields := compare(settings_tree(pair.old), settings_tree(pair.new)):
            changes[pair] = fields
    return changes


def _effects(changes: ChangedFields, before: Estate, after: Estate) -> list[Effect]:
    """The changes as they are shown: one effect for all clusters on which a key changes alike."""
    hider = cache(lambda service: Hider(passwords_of(service, before, after)))
    effects = {}
    for pair, fields in changes.items():
        for path, old, new in fields:
            key = pair.service, path, repr((plain(old), plain(new)))
            if key not in effects:
                if pair.old and pair.new:
                    trees = settings_tree(pair.old), settings_tree(pair.new)
                    old, new = hider(pair.service).sides(path, *trees)
                effects[key] = Effect(pair.service, path, plain(old), plain(new), [])
            effects[key].pairs.append(pair)
    return list(effects.values())


def _check_deployed(edit: ValueEdit, after: Estate, problems: Problems) -> None:
    if edit.clusters and not edit.deployments(after) and not _switches_off(edit):
        where = f"on {edit.layer}" if edit.layer else "anywhere"
        help = "see its `only`, `except` and `enabled`"
        problems.error(f"{edit.service.name} is not deployed {where}", edit.service.place, help)


def _switches_off(edit: Edit) -> bool:
    return edit.path == ("enabled",) and edit.data is False


def _check_arrival(
    edit: Edit, after: Estate, problems: Problems, warnings: Problems | None
) -> None:
    """Report each miss. If others get the value, one that a layer hides may go to `warnings`."""
    misses = edit.misses(after)
    if isinstance(edit, ValueEdit) and not _switches_off(edit):
        reaches_others = len(misses) < len(edit.deployments(after))
    else:
        missed_clusters = {miss.on["cluster"] for miss in misses}
        reaches_others = len(missed_clusters) < len(after.spec.members(edit.layer))

    for place, hidden_by, on in misses:
        if hidden_by and reaches_others and warnings is not None:
            warnings.warn(f"{hidden_by} overrides {edit.path}", place, **on)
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
            problems.error(f"the new {edit.path} would not arrive", place, BY_HAND, **on)


def _refuse_other_clusters(changes: ChangedFields, meant: set[str]) -> None:
    """Raise if a cluster changes that is not `meant`. On those, a shared value may change all."""
    if others := dict.fromkeys(pair.cluster for pair in changes if pair.cluster not in meant):
        message = f"this edit would also change {some(others)}, through an alias"
        raise error(message, help="give them a copy in place of their alias, or edit it by hand")


def _asked_keys(edits: Sequence[ValueEdit], before: Estate, after: Estate) -> _AskedByCluster:
    asked: _AskedByCluster = defaultdict(dict)
    for edit in edits:
        for cluster, name in product(edit.clusters, before.spec.made_by[edit.service.name]):
            keys = asked[cluster].setdefault(name, _Asked())
            keys.paths.append(edit.path)
            for estate in (before, after):
                if value := value_at(estate.clusters[cluster].get(name), edit.path):
                    keys.nodes.update(leaf.node for _, leaf in value.leaves())
    return asked


def _refuse_unasked(changes: ChangedFields, asked: _AskedByCluster) -> None:
    """Raise for each changed value that is not asked for, and refers to no edited service."""
    problems = Problems()
    for (cluster, service, _, _), fields in changes.items():
        edited = asked[cluster]
        keys = edited.get(service, _Asked())
        for path, sides in _changed_leaves(fields):
            if any(keys.covers(path, side) or _refers_to(side, edited) for side in sides):
                continue
            value = sides[-1]
            if keys.paths and not any(value.node in other.nodes for other in edited.values()):
                message = f"this edit would also change {path}"
                help = BY_HAND
            else:
                message = "this edit would also change what others get, since they share this text"
                help = "give them a copy in place of their alias or merge key, or edit it by hand"
            problems.error(message, value.place, help, service=service, cluster=cluster)
    problems.raise_errors()


def _changed_leaves(fields: Sequence[Field]) -> Iterator[tuple[KeyPath, list[Value]]]:
    """The path of each leaf that differs, with its old and its new value, if it has them."""
    for key, *sides in fields:
        old, new = (dict(side.leaves(key)) if side else {} for side in sides)
        for path in old | new:
            if not (path in old and path in new and old[path].same(new[path])):
                yield path, [side[path] for side in (old, new) if path in side]


def services_named_by(value: Value) -> list[str]:
    """The services that a value's own references name."""
    return [path[1] for path in paths_in(value.node) if path[0] == "services" and path[1:]]


def _refers_to(value: Value, services: Collection[str]) -> bool:
    """Whether references lead from a value to one of the services, in however many steps."""
    pending = [value]
    seen = {value}
    while pending:
        step = pending.pop()
        if any(name in services for name in services_named_by(step)):
            return True
        unseen = {source for _, leaf in step.leaves() for source in (leaf, *leaf.sources)} - seen
        pending += unseen
        seen |= unseen
    return False
