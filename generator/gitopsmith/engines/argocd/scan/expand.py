"""An ApplicationSet's template, rendered and patched for each row."""

import re
from collections import Counter
from contextlib import suppress
from functools import cache, lru_cache

from gitopsmith.base.trees import merge_maps
from gitopsmith.base.yaml.nodes import at, is_true, list_at, map_at, place_of, with_data, with_entry
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.behaviour import FINALIZER
from gitopsmith.engines.argocd.fields import field_faults, is_refused
from gitopsmith.engines.argocd.scan import placeholders
from gitopsmith.engines.argocd.scan.generators import Generators, bare_generators, kinds_of
from gitopsmith.engines.argocd.scan.model import AppDestination, Application, ApplicationSet, World
from gitopsmith.engines.argocd.scan.placeholders import Frozen, Unknowable, frozen, read_embedded
from gitopsmith.engines.inventory import LiveCluster
from gitopsmith.engines.scanning.checks import IGNORED_OPTION
from gitopsmith.problems.rule import Finding, Rule

_NAME_LIMIT = 253
_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")
# The first run of value files that a row lists one to a line, if none needs quotes.
_FILES = re.compile(
    r"^( +- )\$values/[\w/.-]+$(?:\n\1\$values/[\w/.-]+$)*", re.MULTILINE | re.ASCII
)
_HOLE = "(the files of the row)"

_NodePath = tuple[str | int, ...]


INVALID_NAME = Rule(
    "invalid-name",
    "error",
    "Kubernetes refuses an Application's name.",
    "Use lowercase letters, digits, `-` and `.`; in a set, `normalize` does that.",
)


def read_application(node: Node, clusters: list[LiveCluster]) -> Application:
    """An Application, before its sources are looked at."""
    app = Application(node, AppDestination.of(node, clusters))
    is_valid = all(map(_LABEL.fullmatch, app.name.split("."))) and len(app.name) <= _NAME_LIMIT
    if not is_valid and not at(node, "metadata.generateName"):
        message = f"{app.name or 'nothing'} is not a valid name, so the Application is refused"
        help = f"use up to {_NAME_LIMIT} lowercase letters, digits, - and ."
        app.blocked = INVALID_NAME.at(app.place, message, help)
    return app


DUPLICATE_APPLICATION = Rule(
    "duplicate-application",
    "error",
    "Two Applications have one name.",
    "Checked within a set, a file, or the files that one Application deploys. Rename one.",
)


def expand_set(node: Node, world: World) -> ApplicationSet:
    app_set = ApplicationSet(node)
    app_set.failure = next(filter(is_refused, field_faults(node, "ApplicationSet")), None)
    if app_set.failure:
        return app_set
    try:
        for generator in list_at(node, "spec.generators"):
            app_set.faults += bare_generators(generator)
            for kind in kinds_of(generator):
                _add_applications(app_set, generator, kind, world)
    except Frozen as failure:
        app_set.failure = failure.finding
        app_set.applications = []
    names = Counter(made.name for made in app_set.applications)
    for made in app_set.applications:
        if names[made.name] > 1 and not made.blocked:
            message = f"{names[made.name]} rows give the name {made.name}, and none is created"
            help = "put a parameter in the name that tells the rows apart"
            made.blocked = DUPLICATE_APPLICATION.at(made.place, message, help)
    return app_set


def _add_applications(app_set: ApplicationSet, generator: Node, kind: str, world: World) -> None:
    template = at(app_set.node, "spec.template") or with_data(app_set.node, {})
    if own_template := at(generator, f"{kind}.template"):
        template = _underlaid(own_template, template)
    host = at(app_set.node, "spec.templatePatch")
    patch = TemplatePatch(host, app_set.faults) if host else None
    try:
        rows = Generators(app_set, world).rows(generator, kind)
        app_set.rows += rows
        for row in rows:
            node = template
            if row:
                node = _with_finalizer(placeholders.filled_tree(app_set, template, row), app_set)
            if patch:
                node = patch.apply(placeholders.filled_text(app_set, patch.host, row), node)
            made = read_application(node, world.clusters)
            made.set_name = app_set.name
            made.set_node = app_set.node
            made.parameters = row
            app_set.applications.append(made)
    except Unknowable as reason:
        app_set.unknown += reason.problems


def _underlaid(top: Node, base: Node) -> Node:
    """A generator's template, `top`, with whatever it leaves empty taken from the set's."""
    if not isinstance(top.data, dict) or not isinstance(base.data, dict):
        return top if top.data else base
    data = merge_maps(base.data, top.data, lambda lower, higher: _underlaid(higher, lower))
    data |= {key: child for key, child in top.data.items() if key == "valuesObject"}
    return with_data(top, data, base.keys | top.keys)


def _with_finalizer(node: Node, app_set: ApplicationSet) -> Node:
    preserves = is_true(app_set.node, "spec.syncPolicy.preserveResourcesOnDeletion")
    if preserves or list_at(node, "metadata.finalizers"):
        return node
    return with_entry(node, "metadata.finalizers", with_data(node, [with_data(node, FINALIZER)]))


class TemplatePatch:
    """A set's templatePatch. Rows often differ only in value files, so the rest is read once."""

    def __init__(self, host: Node, faults: list[Finding]) -> None:
        self.host, self._faults = host, faults
        self._frame = cache(self._read_frame)
        self._check = cache(self._note_mistakes)

    def apply(self, text: str, node: Node) -> Node:
        """The Application with the patch applied. `text` is the patch as its row renders it."""
        if not (patch := self._read(text)):
            return node
        _refuse_deep_merge(node, patch)
        merged = patched(node, patch)
        project = at(node, "spec.project")
        return with_entry(merged, "spec.project", project) if project else merged

    def _read(self, text: str) -> Node | None:
        if files := _FILES.search(text):
            frame, steps = self._frame(text[: files.end(1)] + _HOLE + text[files.end() :])
            if frame:
                self._check(frame)
                return _with_files(frame, steps, files[0].split()[1::2])
        if patch := read_embedded(text, self.host):
            self._check(patch)
        return patch

    def _read_frame(self, text: str) -> tuple[Node | None, _NodePath]:
        """The patch with a hole, and the way there. None if the hole is no item of one list."""
        with suppress(Frozen):
            frame = read_embedded(text, self.host)
            if frame and len(ways := _ways_to_hole(frame)) == 1:  # it may be in a block of text
                return frame, ways[0]
        return None, ()

    def _note_mistakes(self, patch: Node) -> None:
        for fault in field_faults(patch, "Application"):
            if is_refused(fault):
                raise Frozen(fault)
            self._faults.append(fault)
        if at(patch, "spec.project"):
            message = "a templatePatch cannot set the project, so this is ignored"
            help = "put a placeholder in the template's project instead"
            place = place_of(patch, "spec.project")
            self._faults.append(IGNORED_OPTION.at(place, message, help))


def _ways_to_hole(node: Node) -> list[_NodePath]:
    if not isinstance(node.data, dict | list):
        return [()] if node.text == _HOLE else []
    entries = node.data.items() if isinstance(node.data, dict) else enumerate(node.data)
    return [(step, *steps) for step, child in entries for steps in _ways_to_hole(child)]


def _with_files(node: Node, steps: _NodePath, files: list[str]) -> Node:
    data = node.data.copy()
    step, *rest = steps
    if rest:
        data[step] = _with_files(data[step], tuple(rest), files)
    else:
        index = int(step)
        data[index : index + 1] = [with_data(data[index], file) for file in files]
    return with_data(node, data)


def _refuse_deep_merge(node: Node, patch: Node) -> None:
    """Fail on a merge below `valuesObject`: a strategic merge has no schema for that."""
    written = map_at(node, "spec.source.helm.valuesObject")
    added = at(patch, "spec.source.helm.valuesObject")
    for key, value in map_at(added).items():
        old = written.get(key)
        if added and old and type(old.data) is type(value.data) in (dict, list):
            message = f"a patch cannot merge into {key}, which the template's valuesObject sets too"
            raise frozen(message, added.keys[key].place, "set all of it in the patch")


@lru_cache(maxsize=64)  # the rows of a set share most of their patch
def patched(base: Node | None, patch: Node, key: str = "") -> Node:
    """The base with a patch: maps merge, null deletes, and lists replace, but for finalizers."""
    if key == "finalizers":
        merged = {item.text: item for item in list_at(patch) + list_at(base)}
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
