"""A set's templatePatch, read and applied for each row."""

import re
from contextlib import suppress
from functools import cache, lru_cache

from gitopsmith.base.yaml.nodes import at, list_at, map_at, place_of, with_data, with_entry
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.fields import field_faults, is_refused
from gitopsmith.engines.argocd.scan.placeholders import Frozen, frozen, read_embedded
from gitopsmith.engines.scanning.checks import IGNORED_OPTION
from gitopsmith.problems.rule import Finding

# The first run of value files that a row lists one to a line, if none needs quotes.
_FILES = re.compile(
    r"^( +- )\$values/[\w/.-]+$(?:\n\1\$values/[\w/.-]+$)*", re.MULTILINE | re.ASCII
)
_HOLE = "(the files of the row)"

Route = tuple[str | int, ...]


class TemplatePatch:
    """Rows often differ in their value files alone, so the rest is read and checked once."""

    def __init__(self, host: Node, faults: list[Finding]) -> None:
        self.host, self._faults = host, faults
        self._frame, self._check = cache(self._read_frame), cache(self._note_mistakes)

    def apply(self, text: str, node: Node) -> Node:
        """`text` is the patch as a row renders it."""
        if not (patch := self._read(text)):
            return node
        _check_values_patch(node, patch)
        merged, project = patched(node, patch), at(node, "spec.project")
        return with_entry(merged, "spec.project", project) if project else merged

    def _read(self, text: str) -> Node | None:
        if files := _FILES.search(text):
            frame, route = self._frame(text[: files.end(1)] + _HOLE + text[files.end() :])
            if frame:
                self._check(frame)
                return _filled(frame, route, files[0].split()[1::2])
        if patch := read_embedded(text, self.host):
            self._check(patch)
        return patch

    def _read_frame(self, text: str) -> tuple[Node | None, Route]:
        """None unless the hole is an item of one list: the line may stand in a block of text."""
        with suppress(Frozen):
            frame = read_embedded(text, self.host)
            if frame and len(routes := _routes_to_hole(frame)) == 1:
                return frame, routes[0]
        return None, ()

    def _note_mistakes(self, patch: Node) -> None:
        for misfit in field_faults(patch, "Application"):
            if is_refused(misfit):
                raise Frozen(misfit)
            self._faults.append(misfit)
        if at(patch, "spec.project"):
            message = "a templatePatch cannot set the project, so this is ignored"
            help = "put a placeholder in the template's project instead"
            place = place_of(patch, "spec.project")
            self._faults.append(IGNORED_OPTION.at(place, message, help))


def _routes_to_hole(node: Node) -> list[Route]:
    if not isinstance(node.data, dict | list):
        return [()] if node.text == _HOLE else []
    children = node.data.items() if isinstance(node.data, dict) else enumerate(node.data)
    return [(step, *route) for step, child in children for route in _routes_to_hole(child)]


def _filled(node: Node, route: Route, files: list[str]) -> Node:
    data, (step, *rest) = node.data.copy(), route
    if rest:
        data[step] = _filled(data[step], tuple(rest), files)
    else:
        index = int(step)
        data[index : index + 1] = [with_data(data[index], file) for file in files]
    return with_data(node, data)


def _check_values_patch(node: Node, patch: Node) -> None:
    """A strategic merge needs a schema to go deeper, and `valuesObject` has none."""
    written = map_at(node, "spec.source.helm.valuesObject")
    added = at(patch, "spec.source.helm.valuesObject")
    for key, value in map_at(added).items():
        old = written.get(key)
        if added and old and type(old.data) is type(value.data) in (dict, list):
            message = f"a patch cannot merge into {key}, which the template's valuesObject sets too"
            raise frozen(message, added.keys[key].place, "set all of it in the patch")


@lru_cache(maxsize=64)  # the rows of a set share most of their patch
def patched(base: Node | None, patch: Node, key: str = "") -> Node:
    """Maps merge, null deletes, and lists replace, but for the finalizers."""
    if key == "finalizers":
        merged = {each.text: each for each in list_at(patch) + list_at(base)}
        return with_data(patch, list(merged.values()))
    if not isinstance(patch.data, dict):
        return patch
    data = map_at(base).copy()
    for name, child in patch.data.items():
        if child.data is None:
            data.pop(name, None)
        else:
            data[name] = patched(data.get(name), child, name)
    return with_data(base or patch, data, (base.keys if base else {}) | patch.keys)
