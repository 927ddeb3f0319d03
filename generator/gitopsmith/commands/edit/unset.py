"""`unset`: take some of a service's settings out of one layer."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit.assignments import setting_shape
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.patch import ABSENT, Patch, descend, without
from gitopsmith.commands.edit.placement import ValuesFiles
from gitopsmith.commands.edit.proof import prove_alone
from gitopsmith.commands.edit.shared import inherited, not_set
from gitopsmith.commands.edit.value_edit import ValueEdit, layers_named, service_named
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
                raise not_set(path, layer, [x for x in layers if Line(name, x, path).find(spec)])
    patches = {file: without(root, own) for file, (root, own) in in_files.items()}
    after = draft.try_out(removals(spec, lines) | patches)
    for line in lines:
        is_item = line.path[-1].removeprefix("-").isdecimal()  # the next one takes its place
        if not is_item and (left := line.find(after.spec)):
            raise inherited(line.path, left)
    prove_alone(draft, edits, after)


def removals(spec: Spec, lines: Sequence[Line]) -> dict[str, Patch]:
    by_service = defaultdict(list)
    for line in lines:
        by_service[line.service].append(line.steps(spec))
    patches: dict[str, Patch] = defaultdict(Patch)
    for name, paths in by_service.items():
        service = spec.definitions[name]
        patches[service.place.file.name].put(("services", name), without(service.node, paths))
    return patches
