"""Read services, templates and stages: all that says which layers there are."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal

from gitopsmith.base import limits, meter
from gitopsmith.base.yaml.nodes import list_at, map_at, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import INCLUDE
from gitopsmith.problems.problem import Problems, suggest
from gitopsmith.spec.model import (
    Body,
    Cluster,
    Entry,
    Override,
    Service,
    last_to_set,
    layer_name,
    names_in,
)
from gitopsmith.spec.references import has_reference
from gitopsmith.spec.shape import WHERE_TAGS_WORK

_IF_EMPTY = {
    "only": "write [] for no cluster, or remove it for all",
    "forEach": "write {} for no instance, or remove it for one service",
}


class ServiceReader:
    def __init__(
        self, groups: Collection[str], layers: Collection[str], problems: Problems
    ) -> None:
        """`layers` are the names of all groups and clusters."""
        self._groups, self._layers, self._problems = groups, layers, problems
        self.templates: dict[str, Body] = {}
        self._stacks: dict[str, tuple[Body, ...]] = {}

    def add_templates(self, entries: list[Entry]) -> None:
        self.templates = {each.name: self._body(each, "templates") for each in entries}
        for template in self.templates.values():  # one that nobody extends is checked too
            if given := template.node.get("installedAs"):
                self._problems.error("`installedAs` belongs to one service", given.place)
            self._service(self._stack(template.name, ()))

    def service(self, entry: Entry) -> Service:
        return self._service(self._with_templates(self._body(entry, "services"), ()))

    def _service(self, bodies: tuple[Body, ...]) -> Service:
        own = bodies[-1]
        only, excluded, for_each = (
            last_to_set(key, bodies).get(key) for key in ("only", "except", "forEach")
        )
        return Service(
            own.name,
            own.key,
            own.node,
            flawed=any(each.flawed for each in bodies),
            bodies=bodies,
            only=self.layers_in(only) if only else None,
            excluded=self.layers_in(excluded),
            for_each=for_each,
            definition=own.name,
        )

    def _body(self, entry: Entry, section: Literal["templates", "services"]) -> Body:
        self._check_structure(entry.node)
        overrides: dict[str, Override] = {}
        for typed, node in map_at(entry.node, "overrides").items():
            key = entry.node.data["overrides"].keys[typed]
            if layer_name(typed) in overrides:
                message = f"{typed} is the same as {overrides[layer_name(typed)].key}"
                self._problems.error(message, key.place, "join the two")
            elif self.is_layer(key):
                overrides[layer_name(typed)] = Override(typed, node)
        return Body(**vars(entry), section=section, overrides=overrides)

    def _check_structure(self, body: Node) -> None:
        """These decide which layers there are, before any reference has a value."""
        given = map_at(body)
        structure = {key: given.get(key) for key in ("only", "except", "overrides", "extends")}
        structure |= {f"overrides.{key}": node for key, node in map_at(body, "overrides").items()}
        for name, node in structure.items():
            if node and has_reference(node.data):
                help = "write it out, or share it through a YAML anchor"
                self._problems.error(f"{name} cannot be a reference", node.place, help)
            for each in (node, *list_at(node)):
                if each and each.tag:
                    self._problems.error(
                        f"{each.tag} cannot stand here", each.place, WHERE_TAGS_WORK
                    )
        if (items := given.get("forEach")) and items.tag not in ("", INCLUDE):
            help = "it replaces a template's whole: let it be a reference to a shared value"
            self._problems.error(f"{items.tag} cannot stand here", items.place, help)
        for key, help in _IF_EMPTY.items():
            # Its last entry was commented out, which must not change what the service is.
            if (node := given.get(key)) and node.data is None and not node.text and not node.tag:
                self._problems.error(f"`{key}` is empty", body.keys[key].place, help)

    def _stack(self, template: str, users: tuple[str, ...]) -> tuple[Body, ...]:
        if template not in self._stacks:
            body = self.templates[template]
            self._stacks[template] = self._with_templates(body, (*users, template))
        return self._stacks[template]

    def _with_templates(self, body: Body, users: tuple[str, ...]) -> tuple[Body, ...]:
        """Lowest first, and the body itself last. `users` are the templates on the way here."""
        stack: dict[Body, None] = {}
        extends = body.node.get("extends")
        for node in [extends] if extends and extends.text else list_at(extends):
            if not node.text:
                continue
            if not self._can_extend(node, users):
                body = replace(body, flawed=True)
                continue
            stack |= dict.fromkeys(self._stack(node.text, users))
            meter.charge(len(stack), node)
        return *stack, body

    def _can_extend(self, name: Node, users: tuple[str, ...]) -> bool:
        if name.text not in self.templates:
            help = suggest(name.text, self.templates) or "define it under `templates`"
            self._problems.error(f"{name.text} is not a template", name.place, help)
        elif name.text in users:
            cycle = [*users[users.index(name.text) :], name.text]
            self._problems.error(f"templates form a cycle: {' -> '.join(cycle)}", name.place)
        elif len(users) >= limits.REFERENCE_CHAIN:
            message = f"templates extend others past the limit of {limits.REFERENCE_CHAIN} steps"
            self._problems.error(message, name.place)
        else:
            return True
        return False

    def layers_in(self, names: Node | None) -> frozenset[str]:
        known = (each for each in list_at(names) if each.text and self.is_layer(each))
        return frozenset(layer_name(each.text) for each in known)

    def is_layer(self, node: Node) -> bool:
        names = names_in(node.text)
        if len(names) == 1:
            names = [node.text]  # blanks are allowed only around a +
        known, kind = (
            (self._groups, "a group") if names[1:] else (self._layers, "a group or a cluster")
        )
        for name in names:
            if name not in known:
                help = suggest(name, known) or "define it under `groups` or `clusters`"
                if name in self._layers:
                    help = "+ joins groups: for one cluster, write its name alone"
                self._problems.error(f"{name or 'nothing'} is not {kind}", node.place, help)
        return all(name in known for name in names)


def read_stages(
    listed: Node | None, clusters: dict[str, Cluster], reader: ServiceReader, problems: Problems
) -> dict[str, list[str]]:
    """A cluster belongs to the first stage that holds it. A stage without any is left out."""
    for _, each in walk(listed):
        if each.tag:
            problems.error(f"{each.tag} cannot stand here", each.place, WHERE_TAGS_WORK)
    stages: dict[str, list[str]] = {}
    free = dict(clusters)
    for node in list_at(listed):
        if not node.text or not reader.is_layer(node):
            continue
        name = layer_name(node.text)
        if name in stages:
            problems.error(f"the stage {node.text} is listed twice", node.place, "keep one")
            continue
        stages[name] = [each.name for each in free.values() if each.is_in(name)]
        for cluster in stages[name]:
            del free[cluster]
    return {name: members for name, members in stages.items() if members}
