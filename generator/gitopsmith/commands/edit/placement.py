"""Decide where in the spec, or in which values file, a service's new values go."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property

from gitopsmith.base.trees import children
from gitopsmith.base.yaml.nodes import plain_map
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import MERGE, REPLACE
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.fragments import Tagged
from gitopsmith.commands.edit.patch import ByName, Copied, Patch, child, position_of
from gitopsmith.commands.edit.value_edit import ValueEdit, value_at
from gitopsmith.problems.problem import GitopsmithError, error
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.list_tags import name_of
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Intersection, Spec
from gitopsmith.spec.references import KeyPath, from_start

_WHOLE = "make the change by hand, or give the whole list as KEY:='[a, b]'"


def patches_for(draft: Draft, edits: Sequence[ValueEdit]) -> dict[str, Patch]:
    """The changes that the edits come to, by file."""
    patches: dict[str, Patch] = defaultdict(Patch)
    values_files = ValuesFiles(draft)
    for edit in edits:
        if roots := values_files.to_edit(edit):
            for name, root in roots.items():
                _put(edit, draft.before, patches[name], root, start=1)
            continue
        body = edit.service.bodies[-1]
        key, own = body.overrides.get(
            edit.layer, (_as_people_say(edit.layer, draft.before.spec), None)
        )
        patch = patches[body.place.file.name]
        for step in ("services", body.name, *(("overrides", key) if edit.layer else ())):
            patch = patch.below(step, Patch())
        _put(edit, draft.before, patch, own if edit.layer else body.node, start=0)
    return patches


def _put(edit: ValueEdit, estate: Estate, patch: Patch, own: Node | None, start: int) -> None:
    """Follow the edit's path through one layer, whose node is `own`, from the step `start` on."""
    new, step = edit.spelling or edit.data, edit.path[start]
    for depth in range(start + 1, len(edit.path)):
        if isinstance(patch, ByName):
            at = position_of(step, own)
            own = None if at is None else child(own, str(at))
        else:
            own = child(own, step)
        deeper, following = _way_in(edit, estate, depth, own)
        patch, step = patch.below(step, deeper), following
        if type(patch) is not type(deeper):
            help = "make these changes one after the other"
            raise error(f"{KeyPath(edit.path[:depth])} cannot change in two ways", help=help)
        own = patch.node if isinstance(patch, Copied) else own
    patch[step] = Tagged(REPLACE, new) if isinstance(patch, ByName) else new


class ValuesFiles:
    """Files go by their real paths here, since a symlink makes one file of two."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._estate, self._real = draft, draft.before, cache(draft.source.real)
        self._roots = draft.before.layers.files.values_files

    def to_edit(self, edit: ValueEdit) -> dict[str, Node]:
        """The values files that define the key, if they serve nobody else. Each with its root."""
        if edit.path[0] != "values":
            return {}
        files = {}
        for deployment in edit.reached(self._estate):
            value = value_at(deployment, edit.path)
            if (
                value is None
                or value.node.file not in self._roots
                or value.layer.kind == "template"
            ):
                return {}
            is_for_all_clusters = not value.layer.varies_by
            if isinstance(value.data, dict) or (edit.layer and is_for_all_clusters):
                return {}
            parents = (value_at(deployment, edit.path[:at]) for at in range(1, len(edit.path)))
            if any(each and each.sources for each in parents):
                return {}  # the file has only a reference to the map or list around it
            files[self._real(value.node.file.name)] = self._roots[value.node.file]
        meant = set(edit.deployments(self._draft.all_before)) if files else set()
        return files if all(self._users[name] <= meant for name in files) else {}

    def of_its_layer(self, edit: ValueEdit) -> dict[str, Node]:
        """As `to_edit`, if the edit's own layer lists those files."""
        found = (value_at(each, edit.path) for each in edit.reached(self._estate))
        layers = {(each.layer.kind, each.layer.name) for each in found if each}
        is_own = layers == {("override" if edit.layer else "service", edit.layer)}
        return self.to_edit(edit) if is_own else {}

    @cached_property
    def _users(self) -> dict[str, set[Deployment]]:
        @cache
        def origins(value: Value) -> set[str]:
            data = value.data
            parts = children(value).values() if isinstance(data, dict) or value.node.tag else ()
            return {value.node.file.name}.union(*map(origins, parts))

        users = defaultdict(set)
        for deployment in self._draft.all_before.deployments:
            chart = deployment.settings.local_chart
            carried = [f"{chart.path}/{name}" for name in chart.files] if chart else []
            for name in (*origins(deployment.values), *carried):
                users[self._real(name)].add(deployment)
        return users


def _as_people_say(layer: str, spec: Spec) -> str:
    """`GROUP+GROUP` in the order of the spec's groups."""
    if not isinstance(layer, Intersection):
        return layer
    return "+".join(name for name in spec.groups if name in layer.groups)


def _way_in(edit: ValueEdit, estate: Estate, depth: int, own: Node | None) -> tuple[Patch, str]:
    """The kind of patch for what the first steps of the path lead to, and the next step in it."""
    path, step = KeyPath(edit.path[:depth]), edit.path[depth]
    finals = [value_at(each, path) for each in edit.reached(estate)]
    lists = [each for each in finals if each and isinstance(each.data, list)]
    own_list = own if own and isinstance(own.data, list) else None
    if not lists:
        if not own_list:
            _refuse_an_index(edit, estate, path, step)
        return Patch(), from_start(step, len(own_list.data)) if own_list else step
    name = _agreed_name(lists, step, edit, depth) if len(lists) == len(finals) else ""
    if own_list and not (name and own_list.tag == MERGE):
        return Patch(), _own_position(own_list, lists[0], step, name)
    if name and (own is None or own_list):
        return ByName(), name
    if len(lists) < len(finals) and _is_index(step):
        raise _differs(path)
    return Copied(_to_copy(lists, path)), from_start(step, len(lists[0].data))


def _refuse_an_index(edit: ValueEdit, estate: Estate, path: KeyPath, step: str) -> None:
    """If only clusters that override the edit have a list there."""
    found = (value_at(each, path) for each in edit.deployments(estate))
    if _is_index(step) and any(each and isinstance(each.data, list) for each in found):
        raise _differs(path)


def _is_index(step: str) -> bool:
    return step.removeprefix("-").isdecimal()


def _to_copy(lists: list[Value], path: KeyPath) -> Node:
    node = lists[0].node
    if any(each.node is not node for each in lists):
        raise _differs(path)
    if node.tag:
        message = f"several layers make up {path}, and !merge cannot find this item by its name"
        raise error(message, node.place, _WHOLE)
    return node


def _differs(path: KeyPath) -> GitopsmithError:
    help = "lists do not merge: name one cluster at a time"
    return error(f"{path} differs between these clusters", help=help)


def _agreed_name(lists: list[Value], step: str, edit: ValueEdit, depth: int) -> str:
    """By which `!merge` finds the item on every cluster. The edit must leave that as it is."""
    names = {name_of(item) if (item := child(each, step)) else None for each in lists}
    name = names.pop() if len(names) == 1 else None
    if not isinstance(name, str) or any(list(map(name_of, x.data)).count(name) > 1 for x in lists):
        return ""
    if rest := edit.path[depth + 1 :]:
        return "" if rest == ("name",) else name
    return name if plain_map(edit.data).get("name") == name else ""


def _own_position(own: Node, final: Value, step: str, name: str) -> str:
    """Where the layer's own list has an item of the final one."""
    item = child(final, step)
    at = position_of(name, own) if name else None
    if at is None and item and item.node in own.data:
        at = own.data.index(item.node) if own.tag or final.node.tag else None
    if at is None and own.tag:
        raise error(f"the item {step} is not one of those that {own.tag} adds", own.place, _WHOLE)
    return from_start(step, len(own.data)) if at is None else str(at)
