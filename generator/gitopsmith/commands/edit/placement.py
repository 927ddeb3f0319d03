"""Turn edits into patches: decide where in the spec, or in which values file, each one goes."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property

from gitopsmith.analysis.trace.definitions import shared_layer_above
from gitopsmith.base.trees import children
from gitopsmith.base.trees import descend as walk_down
from gitopsmith.base.yaml.nodes import plain_map
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import MERGE, REPLACE
from gitopsmith.commands.edit import patching
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.patching import ABSENT, ByName, Copied, Patch, child, descend
from gitopsmith.commands.edit.value_edit import SharedEdit, ValueEdit, bodies_up_to, value_at
from gitopsmith.problems.problem import GitopsmithError, error
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.terms import name_of
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Intersection, Spec
from gitopsmith.spec.references import KeyPath, from_start

_GIVE_WHOLE_LIST = "make the change by hand, or give the whole list as KEY:='[a, b]'"


def value_patches(draft: Draft, edits: Sequence[ValueEdit]) -> dict[str, Patch]:
    """The changes that edits of services come to, by file."""
    patches: dict[str, Patch] = defaultdict(Patch)
    values_files = ValuesFiles(draft)
    for edit in edits:
        if roots := values_files.to_edit(edit):
            for name, root in roots.items():
                _put(edit, draft.before, patches[name], root, start=1)  # past the step `values`
            continue
        path_to_layer = edit.path_to_layer(draft.before.spec)
        patch = patches[edit.service.place.file.name]
        for step in ("services", edit.service.name, *path_to_layer):
            patch = patch.below(step, Patch())
        _put(edit, draft.before, patch, descend(edit.service.node, path_to_layer), start=0)
    return patches


class ValuesFiles:
    """Finds the values files in which an edit belongs. They go by real paths, for symlinks."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._real = cache(draft.source.real)
        self._roots = draft.before.layers.files.values_files

    def to_edit(self, edit: ValueEdit) -> dict[str, Node]:
        """The values files that define the key, if they serve nobody else. Each with its root."""
        if edit.path[0] != "values" or not edit.may_go_in_file or edit.data is patching.UNSET_KEY:
            return {}
        files = {}
        for deployment in edit.reached(self._draft.before):
            value = value_at(deployment, edit.path)
            if not (value and self._can_change_in_file(value, edit, deployment)):
                return {}
            files[self._real(value.node.file.name)] = self._roots[value.node.file]
        meant = set(edit.deployments(self._draft.all_before)) if files else set()
        return files if all(self._readers[name] <= meant for name in files) else {}

    def to_edit_in_layer(self, edit: ValueEdit) -> dict[str, Node]:
        """The files of `to_edit`, but only if the edit's own layer lists them."""
        values = (value_at(target, edit.path) for target in edit.reached(self._draft.before))
        layers = {(value.layer.kind, value.layer.name) for value in values if value}
        edited_layer = "override" if edit.layer else "service", edit.layer
        return self.to_edit(edit) if layers == {edited_layer} else {}

    def _can_change_in_file(self, value: Value, edit: ValueEdit, deployment: Deployment) -> bool:
        if value.node.file not in self._roots or value.layer.kind == "template":
            return False
        is_for_all_clusters = not value.layer.varies_by
        if isinstance(value.data, dict) or (edit.layer and is_for_all_clusters):
            return False
        # The file may have only a reference to the map or list around the value.
        parents = (value_at(deployment, edit.path[:depth]) for depth in range(1, len(edit.path)))
        return not any(parent and parent.sources for parent in parents)

    @cached_property
    def _readers(self) -> dict[str, set[Deployment]]:
        """The deployments that get values from each file, or have it in their chart."""

        @cache
        def files_of(value: Value) -> set[str]:
            is_merged = isinstance(value.data, dict) or value.node.tag
            parts = children(value).values() if is_merged else ()
            return {value.node.file.name}.union(*map(files_of, parts))

        readers = defaultdict(set)
        for deployment in self._draft.all_before.deployments:
            chart = deployment.settings.local_chart
            chart_files = [f"{chart.path}/{name}" for name in chart.files] if chart else []
            for name in (*files_of(deployment.values), *chart_files):
                readers[self._real(name)].add(deployment)
        return readers


def _put(edit: ValueEdit, estate: Estate, patch: Patch, node: Node | None, start: int) -> None:
    """Add an edit to the patch for a layer's `node`, by following its path from step `start` on."""
    step = edit.path[start]
    for depth in range(start + 1, len(edit.path)):
        key = patching.index_of_name(step, node) if isinstance(patch, ByName) else step
        node = child(node, key)
        needed, next_step = _way_in(edit, estate, depth, node)
        patch = patch.below(step, needed)
        if type(patch) is not type(needed):
            help = "make these changes one after the other"
            raise error(f"{KeyPath(edit.path[:depth])} cannot change in two ways", help=help)
        if isinstance(patch, Copied):
            node = patch.node
        step = next_step
    new = edit.spelling or edit.data
    patch[step] = patching.Tagged(REPLACE, new) if isinstance(patch, ByName) else new


def _way_in(edit: ValueEdit, estate: Estate, depth: int, node: Node | None) -> tuple[Patch, str]:
    """An empty patch of the right kind for the path up to `depth`, and the next step within it.

    `node` is what the edited layer has there. Lists do not merge, so an item is changed in that
    layer's own list, or by its name through `!merge`, or else in a copy of a lower layer's list.
    """
    path = KeyPath(edit.path[:depth])
    step = edit.path[depth]
    reached = edit.reached(estate)
    lists = _lists_at(reached, path)
    layer_list = node if node and isinstance(node.data, list) else None
    if not lists:
        if layer_list:
            return Patch(), from_start(step, len(layer_list.data))
        if patching.is_index(step) and _lists_at(edit.deployments(estate), path):
            raise _lists_differ(path)  # only clusters that override the edit have a list there
        return Patch(), step

    is_list_everywhere = len(lists) == len(reached)
    name = _item_name(lists, edit, depth) if is_list_everywhere else ""
    if name and (node is None or (layer_list and layer_list.tag == MERGE)):
        return ByName(), name
    if layer_list:
        return Patch(), _index_in_layer(layer_list, lists[0], step, name)
    if not is_list_everywhere and patching.is_index(step):
        raise _lists_differ(path)
    return Copied(_list_to_copy(lists, path)), from_start(step, len(lists[0].data))


def _lists_at(deployments: list[Deployment], path: KeyPath) -> list[Value]:
    values = (value_at(deployment, path) for deployment in deployments)
    return [value for value in values if value and isinstance(value.data, list)]


def _list_to_copy(lists: list[Value], path: KeyPath) -> Node:
    """The one node that all the resolved lists come from. Raises if there is no such node."""
    node = lists[0].node
    if any(other.node is not node for other in lists):
        raise _lists_differ(path)
    if node.tag:
        message = f"several layers make up {path}, and !merge cannot find this item by its name"
        raise error(message, node.place, _GIVE_WHOLE_LIST)
    return node


def _lists_differ(path: KeyPath) -> GitopsmithError:
    help = "lists do not merge: name one cluster at a time"
    return error(f"{path} differs between these clusters", help=help)


def _item_name(lists: list[Value], edit: ValueEdit, depth: int) -> str:
    """The name by which `!merge` finds the item in all lists, before and after the edit, or ""."""
    items = (child(resolved, edit.path[depth]) for resolved in lists)
    names = {name_of(item) if item else None for item in items}
    name = names.pop() if len(names) == 1 else None
    if not isinstance(name, str):
        return ""
    if any(list(map(name_of, resolved.data)).count(name) > 1 for resolved in lists):
        return ""
    if path_in_item := edit.path[depth + 1 :]:
        return "" if path_in_item == ("name",) else name
    return name if plain_map(edit.data).get("name") == name else ""


def _index_in_layer(layer_list: Node, resolved: Value, step: str, name: str) -> str:
    """The index in a layer's own list of the item that the resolved list has at `step`."""
    if name and (index := patching.index_of_name(name, layer_list)):
        return index
    item = child(resolved, step)
    if item and item.node in layer_list.data and (layer_list.tag or resolved.node.tag):
        return str(layer_list.data.index(item.node))
    if layer_list.tag:
        message = f"the item {step} is not one of those that {layer_list.tag} adds"
        raise error(message, layer_list.place, _GIVE_WHOLE_LIST)
    return from_start(step, len(layer_list.data))


def removal_patches(
    spec: Spec, edits: Sequence[ValueEdit], kept: Collection[Node] = ()
) -> dict[str, Patch]:
    """The changes that take the edits' keys out of their services, by file."""
    patches: dict[str, Patch] = defaultdict(Patch)
    for name in dict.fromkeys(edit.service.name for edit in edits):
        service = spec.definitions[name]
        of_service = [edit for edit in edits if edit.service.name == name]
        paths = [(*edit.path_to_layer(spec), *edit.path) for edit in of_service]
        patch = patching.without(service.node, paths, kept)
        patches[service.place.file.name].put(("services", name), patch)
    return patches


def shared_patches(
    spec: Spec, edits: Sequence[SharedEdit], kept: Collection[Node] = ()
) -> dict[str, Patch]:
    """The changes that edits of shared values come to, by file."""
    by_home = defaultdict(list)
    for edit in edits:
        by_home[_home_of_shared(spec, edit)].append(edit)
    patches: dict[str, Patch] = defaultdict(Patch)
    for (file, path_in_file, body), edits_here in by_home.items():
        going = [edit.path for edit in edits_here if edit.data is ABSENT]
        patch = patching.without(body, going, kept)
        for edit in edits_here:
            if edit.data is not ABSENT:
                patch.put(edit.path, edit.data)
        patches[file].put((*path_in_file, "shared"), patch["shared"])
    return patches


def _home_of_shared(spec: Spec, edit: SharedEdit) -> tuple[str, tuple[str, ...], Node]:
    """The file, the way through it, and the node that has or gets the key `shared`."""
    if not edit.layer:
        # Several files may have `shared`. The one that lacks the fewest steps of the path gets it.
        root = min(spec.files, key=lambda top: len(walk_down(top, edit.path, children)[1]))
        return root.file.name, (), root
    section = "groups" if edit.layer in spec.groups else "clusters"
    entry = spec.groups.get(edit.layer) or spec.clusters[edit.layer]
    return entry.place.file.name, (section, edit.layer), entry.node


def fewest_shared_edits(
    estate: Estate, path: KeyPath, texts: dict[str, str], goal: str
) -> Iterator[SharedEdit]:
    """Edits that give each cluster its text: one in `goal`, if that changes no other cluster."""
    members = [] if isinstance(goal, Intersection) else estate.spec.members(goal)
    reached = {name for name in members if not shared_layer_above(estate, name, goal, path, "")}
    wanted = {texts.get(name) or _shared_text(estate.spec, name, path) for name in reached}
    if len(wanted) == 1 and reached & texts.keys():
        yield SharedEdit(goal, path, wanted.pop())
        texts = {name: text for name, text in texts.items() if name not in reached}
    for name, text in texts.items():
        yield SharedEdit(name, path, text)


def _shared_text(spec: Spec, cluster: str, path: KeyPath) -> str | None:
    nodes = (descend(body, path) for body in reversed(bodies_up_to(spec, cluster)))
    return next((node.text for node in nodes if node), None)
