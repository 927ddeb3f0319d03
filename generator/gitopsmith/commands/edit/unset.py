"""`unset`: take some of a service's settings, or some shared keys, out of a layer."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit.assignments import setting_shape
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.patch import ABSENT, Patch, descend, without
from gitopsmith.commands.edit.placement import ValuesFiles
from gitopsmith.commands.edit.proof import prove_alone
from gitopsmith.commands.edit.shared import (
    SharedEdit,
    below_shared,
    body_of,
    shared_layers_named,
    shared_patches,
)
from gitopsmith.commands.edit.value_edit import ValueEdit, layers_named, service_named
from gitopsmith.problems.problem import GitopsmithError, error, some
from gitopsmith.spec.model import Spec
from gitopsmith.spec.references import KeyPath, parse_path


class Line(NamedTuple):
    """A key that a service has itself or, with a `layer`, in that override."""

    service: str
    layer: str
    path: KeyPath

    def steps(self, spec: Spec) -> tuple[str, ...]:
        """From the service's own node on."""
        override = spec.definitions[self.service].bodies[-1].overrides.get(self.layer)
        start = ("overrides", override.key if override else self.layer) if self.layer else ()
        return *start, *self.path

    def find(self, spec: Spec) -> Node | None:
        return descend(spec.definitions[self.service].node, self.steps(spec))


def unset_values(draft: Draft, name: str, keys: Sequence[str], on: Sequence[str]) -> None:
    spec, files = draft.before.spec, ValuesFiles(draft)
    service = service_named(spec, name)
    paths, edits, lines = list(map(parse_path, keys)), [], []
    in_files: dict[str, tuple[Node, list[Sequence[str]]]] = {}
    for layer in layers_named(on):
        for path in paths:
            setting_shape(path)
            edits.append(edit := ValueEdit(service, layer, spec.members(layer), path, ABSENT))
            if (line := Line(name, layer, path)).find(spec):
                lines.append(line)
            elif roots := files.of_its_layer(edit):
                for file, root in roots.items():
                    in_files.setdefault(file, (root, []))[1].append(path[1:])
            else:
                layers = ["", *service.bodies[-1].overrides]
                raise _not_set(path, layer, [x for x in layers if Line(name, x, path).find(spec)])
    patches = {file: without(root, own) for file, (root, own) in in_files.items()}
    after = draft.try_out(removals(spec, lines) | patches)
    for line in lines:
        is_item = line.path[-1].removeprefix("-").isdecimal()  # the next one takes its place
        if not is_item and (left := line.find(after.spec)):
            raise _inherited(line.path, left)
    prove_alone(draft, edits, after)


def unset_shared(draft: Draft, keys: Sequence[str], on: Sequence[str]) -> None:
    spec, paths = draft.before.spec, [below_shared(parse_path(key)) for key in keys]
    layers = shared_layers_named(spec, on)
    edits = [SharedEdit(layer, path, ABSENT) for layer in layers for path in paths]
    for layer, path, _ in edits:
        if not descend(body_of(spec, layer), path):
            names = ["", *(scope.name for scope in spec.scopes)]
            raise _not_set(
                path, layer, [name for name in names if descend(body_of(spec, name), path)]
            )
    after = draft.try_out(shared_patches(draft.before, edits))
    prove_alone(draft, edits, after)
    for layer, path, _ in edits:
        if left := descend(body_of(after.spec, layer), path):
            raise _inherited(path, left)


def _not_set(path: KeyPath, layer: str, holders: list[str]) -> GitopsmithError:
    ways = [f"with --on {name}" if name else "without --on" for name in holders]
    help = f"unset it {some(ways, 6).replace(' and ', ' or ')}" if ways else ""
    where = f"on {layer}" if layer else "for all clusters"
    return error(f"{path} is not set {where}", help=help or "`gitopsmith explain` finds its line")


def _inherited(path: KeyPath, node: Node) -> GitopsmithError:
    return error(f"{path} comes through a merge key", node.place, "make the change by hand")


def removals(spec: Spec, lines: Sequence[Line]) -> dict[str, Patch]:
    by_service = defaultdict(list)
    for line in lines:
        by_service[line.service].append(line.steps(spec))
    patches: dict[str, Patch] = defaultdict(Patch)
    for name, paths in by_service.items():
        service = spec.definitions[name]
        patches[service.place.file.name].put(("services", name), without(service.node, paths))
    return patches
