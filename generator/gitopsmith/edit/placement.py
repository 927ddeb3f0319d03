"""Decide where in the spec, or in which values file, a service's new values go."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property

from gitopsmith.edit.draft import Draft
from gitopsmith.edit.keys import value_at
from gitopsmith.edit.patch import Patch, descend, patched
from gitopsmith.edit.value_edit import ValueEdit
from gitopsmith.errors import error
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import KeyPath
from gitopsmith.yaml.read import Node


def place(draft: Draft, edits: Sequence[ValueEdit]) -> Estate:
    """Put the edits into the draft. Returns the estate as it would then be."""
    patches: dict[str, Patch] = defaultdict(Patch)
    copied_lists: dict[tuple[str, tuple[str, ...]], tuple[Node, Patch]] = {}
    values_files = _ValuesFiles(draft)
    for edit in edits:
        new, service = edit.spelling or edit.data, edit.service
        if files := values_files.to_edit(edit):
            for name in files:
                patches[name].put(edit.path[1:], new)
            continue
        within = ("overrides", edit.layer) if edit.layer else ()
        file, prefix = service.place.file.name, ("services", service.name, *within)
        if found := _list_below(draft.before, edit, descend(service.node, within)):
            depth, node = found
            _, patch = copied_lists.setdefault((file, prefix + edit.path[:depth]), (node, Patch()))
            patch.put(edit.path[depth:], new)
        else:
            patches[file].put(prefix + edit.path, new)
    for (file, path), (node, patch) in copied_lists.items():
        patches[file].put(path, patched(node, patch))
    return draft.try_out(patches)


class _ValuesFiles:
    """Files go by their real paths here, since a symlink makes one file of two."""

    def __init__(self, draft: Draft) -> None:
        self._estate, self._real = draft.before, cache(draft.source.real)
        spec = draft.before.spec
        entries = (*spec.scopes, *spec.services.values())
        self._spec_files = {spec.file_name, *(entry.place.file.name for entry in entries)}

    def to_edit(self, edit: ValueEdit) -> set[str]:
        """The values files that define the key, if they serve nobody else."""
        if edit.path[0] != "values":
            return set()
        files = set()
        for deployment in edit.reached(self._estate):
            value = value_at(deployment, edit.path)
            if value is None or value.node.file.name in self._spec_files:
                return set()
            is_for_all_clusters = not value.layer.owners
            if isinstance(value.data, dict) or (edit.layer and is_for_all_clusters):
                return set()
            parents = (value_at(deployment, edit.path[:at]) for at in range(1, len(edit.path)))
            if any(each and each.sources for each in parents):
                return set()  # the file has only a reference to the map or list around it
            files.add(self._real(value.node.file.name))
        meant = set(edit.deployments(self._estate))
        return files if all(self._users[name] <= meant for name in files) else set()

    @cached_property
    def _users(self) -> dict[str, set[Deployment]]:
        @cache
        def origins(value: Value) -> set[str]:
            data = value.data
            parts = data.values() if isinstance(data, dict) else ()
            return {value.node.file.name}.union(*map(origins, parts))

        users = defaultdict(set)
        for deployment in self._estate.deployments:
            chart = deployment.settings.local_chart
            defaults = [f"{chart.path}/values.yaml"] if chart else []
            for name in (*origins(deployment.values), *defaults):
                users[self._real(name)].add(deployment)
        return users


def _list_below(estate: Estate, edit: ValueEdit, layer: Node | None) -> tuple[int, Node] | None:
    """A list on the way that a lower layer gives. Lists do not merge, so it must be copied."""
    deployments, reached = edit.deployments(estate), edit.reached(estate)
    for depth in range(1, len(edit.path)):
        path = KeyPath(edit.path[:depth])
        lists = {each: _list_at(each, path) for each in deployments}
        own = descend(layer, path)
        if not any(lists.values()) or (own and isinstance(own.data, list)):
            continue
        nodes = {lists[each] for each in reached}
        if len(nodes) > 1 or (None in nodes and edit.path[depth].isdecimal()):
            help = "lists do not merge: name one cluster at a time"
            raise error(f"{path} differs between these clusters", help=help)
        if node := next(iter(nodes), None):
            return depth, node
    return None


def _list_at(deployment: Deployment, path: KeyPath) -> Node | None:
    value = value_at(deployment, path)
    return value.node if value and isinstance(value.data, list) else None
