"""Where a spec names a cluster or a service, apart from its own definition and from references."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gitopsmith.base.yaml.nodes import list_at, map_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.spec.model import Entry, Spec


class Mention(NamedTuple):
    """`node` is the name, which `path` leads to within `holder`. `start` leads to that."""

    file: str
    start: tuple[str, ...]
    holder: Node
    path: tuple[str, ...]
    node: Node


def cluster_mentions(spec: Spec, name: str) -> Iterator[Mention]:
    """As the key of an override, and as an item of `only`, `except` or `stages`."""
    for at, item in enumerate(list_at(spec.node, "stages")):
        if item.text == name:
            yield Mention(spec.file_name, (), spec.node, ("stages", str(at)), item)
    sections: dict[str, Mapping[str, Entry]] = {
        "templates": spec.templates,
        "services": spec.definitions,
        "rules": spec.rules,
    }
    for section, entries in sections.items():
        for entry in entries.values():
            for path, node in _in_entry(entry, name):
                yield Mention(entry.place.file.name, (section, entry.name), entry.node, path, node)


def _in_entry(entry: Entry, name: str) -> Iterator[tuple[tuple[str, ...], Node]]:
    if name in map_at(entry.node, "overrides"):
        yield ("overrides", name), entry.node.data["overrides"].keys[name]
    for key in ("only", "except"):
        for at, item in enumerate(list_at(entry.node, key)):
            if item.text == name:
                yield (key, str(at)), item


def dependencies(spec: Spec) -> Iterator[tuple[Entry | None, Node]]:
    """Each item of any `dependsOn`, with the entry that holds it."""
    layers: list[tuple[Entry | None, Node | None]] = [(None, spec.node.get("defaults"))]
    layers += [(each, each.node.get("defaults")) for each in spec.scopes]
    for entry in (*spec.templates.values(), *spec.definitions.values()):
        layers += [
            (entry, node) for node in (entry.node, *map_at(entry.node, "overrides").values())
        ]
    for holder, layer in layers:
        for item in list_at(layer, "dependsOn"):
            yield holder, item


def names_service(text: str, spec: Spec, name: str) -> bool:
    """Whether a name is that of a definition, or of one of its instances."""
    if text in spec.services or text in spec.definitions:
        return text == name or text in spec.made_by[name]
    return spec.definitions[name].makes_instances and text.startswith(f"{name}-")
