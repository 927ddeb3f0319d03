"""`set shared.KEY` and `unset shared.KEY`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gitopsmith.base.trees import children
from gitopsmith.base.trees import descend as walk_down
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import OF_FILES, REPLACE, UNSET
from gitopsmith.commands.edit.allowances import Allowances
from gitopsmith.commands.edit.assignments import parse_all
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.effects import compare, moves
from gitopsmith.commands.edit.meant import try_out_values
from gitopsmith.commands.edit.outranked import refuse_outranked
from gitopsmith.commands.edit.patch import ABSENT, Patch, descend, without
from gitopsmith.commands.edit.proof import HidingLayer
from gitopsmith.commands.edit.unread import refuse_unread_shared
from gitopsmith.commands.edit.value_edit import layers_named
from gitopsmith.problems.problem import GitopsmithError, Problems, error, some
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Spec
from gitopsmith.spec.references import KeyPath, has_reference, parse_path


class SharedEdit(NamedTuple):
    """`layer` is a group or a cluster, or "" for the top level. `path` starts with `shared`."""

    layer: str
    path: KeyPath
    data: object


def set_shared(
    draft: Draft, arguments: Sequence[str], on: Sequence[str], allow: Allowances
) -> None:
    estate, edits = draft.before, []
    spec = estate.spec
    everywhere = [spec.node, *(each.node for each in spec.scopes)]
    for layer in _scopes(estate, on):
        below = _stack(estate, spec.members(layer)[0]) if layer else [""]
        here = [_body(estate, name) for name in below[: below.index(layer) + 1]]
        for assignment in parse_all(arguments, allow.literal):
            _refuse_other_list(here, _below_shared(assignment.path))
            edits.append(SharedEdit(layer, assignment.path, assignment.data(here[-1:], everywhere)))
    after = try_out_values(draft, shared_patches(estate, edits), allow.comments)
    _note_effects(draft, edits, after)
    for edit in edits:
        may_miss_some = allow.partial or not edit.layer
        _check_arrival(edit, after, draft.warnings if may_miss_some else None)
        if not allow.unused:
            refuse_unread_shared(edit.path, after.spec.members(edit.layer), after)
    if not allow.partial:
        refuse_outranked(draft, after, given=[])


def unset_shared(draft: Draft, keys: Sequence[str], on: Sequence[str]) -> None:
    estate, paths = draft.before, [_below_shared(parse_path(key)) for key in keys]
    edits = [SharedEdit(layer, path, ABSENT) for layer in _scopes(estate, on) for path in paths]
    for layer, path, _ in edits:
        if not descend(_body(estate, layer), path):
            names = ["", *(each.name for each in estate.spec.scopes)]
            raise not_set(path, layer, [x for x in names if descend(_body(estate, x), path)])
    after = draft.try_out(shared_patches(estate, edits))
    _note_effects(draft, edits, after)
    for layer, path, _ in edits:
        if left := descend(_body(after, layer), path):
            raise inherited(path, left)


def not_set(path: KeyPath, layer: str, holders: list[str]) -> GitopsmithError:
    ways = [f"with --on {name}" if name else "without --on" for name in holders]
    help = f"unset it {some(ways, 6).replace(' and ', ' or ')}" if ways else ""
    where = f"on {layer}" if layer else "for all clusters"
    return error(f"{path} is not set {where}", help=help or "`gitopsmith explain` finds its line")


def inherited(path: KeyPath, node: Node) -> GitopsmithError:
    return error(f"{path} comes through a merge key", node.place, "make the change by hand")


def fewest_edits(
    estate: Estate, path: KeyPath, texts: dict[str, str], goal: str
) -> Iterator[SharedEdit]:
    """Give each cluster its text: in one line of `goal`, if that changes no other cluster."""
    reached = {x for x in estate.spec.members(goal) if not _above(estate, x, goal, path)}
    ends = {texts.get(name) or _text_on(estate, name, path) for name in reached}
    if len(ends) == 1 and reached & texts.keys() and "+" not in goal:
        yield SharedEdit(goal, path, ends.pop())
        texts = {name: text for name, text in texts.items() if name not in reached}
    for name, text in texts.items():
        yield SharedEdit(name, path, text)


def shared_patches(estate: Estate, edits: Sequence[SharedEdit]) -> dict[str, Patch]:
    by_home: dict[tuple[str, tuple[str, ...], Node], list[SharedEdit]] = defaultdict(list)
    for edit in edits:
        by_home[_home(estate.spec, edit)].append(edit)
    patches: dict[str, Patch] = defaultdict(Patch)
    for (name, start, body), own in by_home.items():
        patch = without(body, [each.path for each in own if each.data is ABSENT])
        for each in own:
            if each.data is not ABSENT:
                patch.put(each.path, each.data)
        patches[name].put((*start, "shared"), patch["shared"])
    return patches


def _home(spec: Spec, edit: SharedEdit) -> tuple[str, tuple[str, ...], Node]:
    """The file, the way through it, and the node that has or gets the key `shared`."""
    if not edit.layer:
        # Several files may have `shared`. The one that comes nearest to the key gets it.
        root = min(spec.files, key=lambda each: len(walk_down(each, edit.path, children)[1]))
        return root.file.name, (), root
    section = "groups" if edit.layer in spec.groups else "clusters"
    entry = spec.groups.get(edit.layer) or spec.clusters[edit.layer]
    return entry.place.file.name, (section, edit.layer), entry.node


def _note_effects(draft: Draft, edits: Sequence[SharedEdit], after: Estate) -> None:
    """Put what changes into the draft. Raises if that reaches clusters that were not named."""
    before = draft.before
    effects = compare(before, after)
    meant = {name for edit in edits for name in before.spec.members(edit.layer)}
    if others := [cluster for _, cluster in effects if cluster not in meant]:
        message = f"this edit would also change {some(dict.fromkeys(others))}, through an alias"
        raise error(message, help="give them a copy in place of their alias, or edit it by hand")
    draft.moves = moves(effects, before, after)


def _check_arrival(edit: SharedEdit, after: Estate, accepted: Problems | None) -> None:
    """Raise if a higher layer hides the value. Where others get it, that may be `accepted`."""
    clusters, problems = after.spec.members(edit.layer), Problems()
    hidden = {}
    for name in clusters:
        if layer := _above(after, name, edit.layer, edit.path):
            higher = descend(_body(after, layer), edit.path)
            if not higher or repr(higher.plain()) != repr(edit.data):
                hidden[name] = layer
    reaches_some = len(hidden) < len(clusters)
    for cluster, layer in hidden.items():
        place = walk_down(_body(after, layer), edit.path, children)[0].place
        overridden = HidingLayer(layer, edit.path, place, edit.layer)
        overridden.report(reaches_some, problems, accepted, cluster=cluster)
    problems.raise_errors()


def _below_shared(path: KeyPath) -> KeyPath:
    if path[0] != "shared" or not path[1:]:
        help = "for a service's setting, give the service's name first"
        raise error(f"{path} is not a key below shared", help=help)
    return path


def _scopes(estate: Estate, on: Sequence[str]) -> list[str]:
    layers = layers_named(on)
    for layer in layers:
        estate.spec.members(layer)
        if "+" in layer:
            raise error(f"{layer} has no shared values", help="name one group, or a cluster")
    return layers


def _stack(estate: Estate, cluster: str) -> list[str]:
    return ["", *estate.spec.clusters[cluster].layers]


def _body(estate: Estate, layer: str) -> Node:
    spec = estate.spec
    return (spec.groups.get(layer) or spec.clusters[layer]).node if layer else spec.node


def _above(estate: Estate, cluster: str, layer: str, path: KeyPath) -> str | None:
    """The highest layer that hides what `layer` says of a key, if there is one."""
    stack = _stack(estate, cluster)
    for name in reversed(stack[stack.index(layer) + 1 :]):
        term = estate.layers.shared.get(name)
        if term and _decides(term.node, path[1:]):
            return name
    return None


def _decides(node: Node, path: Sequence[str]) -> bool:
    """Whether a layer leaves nothing of what lower ones have there. Maps merge, unless tagged."""
    if node.tag in OF_FILES or has_reference(node.data):
        return not path
    if node.tag in (REPLACE, UNSET) or not isinstance(node.data, dict):
        return True
    return bool(path) and path[0] in node.data and _decides(node.data[path[0]], path[1:])


def _text_on(estate: Estate, cluster: str, path: KeyPath) -> str | None:
    found = (descend(_body(estate, name), path) for name in reversed(_stack(estate, cluster)))
    return next((each.text for each in found if each), None)


def _refuse_other_list(bodies: list[Node], path: KeyPath) -> None:
    """`bodies` are those of the edited layer, which is the last, and of those below it."""
    for depth in range(2, len(path)):
        *lower, own = (descend(each, path[:depth]) for each in bodies)
        is_own = own and isinstance(own.data, list) and not own.tag
        if not is_own and any(each and isinstance(each.data, list) for each in (*lower, own)):
            help = f"lists do not merge: give the whole list, as {KeyPath(path[:depth])}:='[a, b]'"
            raise error(f"{path} is inside a list", help=help)
