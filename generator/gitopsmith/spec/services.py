"""Read services, templates and stages: all that says which layers there are."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from gitopsmith.base import limits, meter
from gitopsmith.base.yaml.nodes import list_at, map_at, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import INCLUDE
from gitopsmith.problems.problem import Problems, suggest
from gitopsmith.spec.model import (
    Cluster,
    Entry,
    Group,
    Override,
    Service,
    ServiceBody,
    last_to_set,
    layer_name,
    names_in,
)
from gitopsmith.spec.references import has_reference
from gitopsmith.spec.shape import WHERE_TAGS_WORK

_STRUCTURE = ("only", "except", "overrides", "extends")  # read before any reference has a value
_IF_EMPTY = {
    "only": "write [] for no cluster, or remove it for all",
    "forEach": "write {} for no instance, or remove it for one service",
}


class ServiceReader:
    """Checks each name of a layer against the groups and the clusters."""

    def __init__(
        self, groups: dict[str, Group], clusters: dict[str, Cluster], problems: Problems
    ) -> None:
        self._groups, self._clusters, self._problems = groups, clusters, problems
        self._layers = groups | clusters
        self.templates: dict[str, ServiceBody] = {}
        self._stacks: dict[str, tuple[ServiceBody, ...]] = {}

    def add_templates(self, entries: list[Entry]) -> None:
        self.templates = {entry.name: self._body(entry, "templates") for entry in entries}
        for template in self.templates.values():  # one that nobody extends is checked too
            if given := template.node.get("installedAs"):
                self._problems.error("`installedAs` belongs to one service", given.place)
            self._service(self._stack(template.name, ()))

    def service(self, entry: Entry) -> Service:
        return self._service(self._with_templates(self._body(entry, "services"), ()))

    def _service(self, bodies: tuple[ServiceBody, ...]) -> Service:
        only = last_to_set("only", bodies).get("only")
        return Service(
            name=bodies[-1].name,
            key=bodies[-1].key,
            node=bodies[-1].node,
            flawed=any(body.flawed for body in bodies),
            bodies=bodies,
            only=self.layers_in(only) if only else None,
            excluded=self.layers_in(last_to_set("except", bodies).get("except")),
            for_each=last_to_set("forEach", bodies).get("forEach"),
            definition=bodies[-1].name,
        )

    def _body(self, entry: Entry, section: Literal["templates", "services"]) -> ServiceBody:
        self._check_structure(entry.node)
        overrides: dict[str, Override] = {}
        for typed, node in map_at(entry.node, "overrides").items():
            key = entry.node.data["overrides"].keys[typed]
            if earlier := overrides.get(layer_name(typed)):
                message = f"{typed} is the same as {earlier.key}"
                self._problems.error(message, key.place, "join the two")
            elif self._check_layer(key):
                overrides[layer_name(typed)] = Override(typed, node)
        return ServiceBody(**vars(entry), section=section, overrides=overrides)

    def _check_structure(self, body: Node) -> None:
        """Refuse references and tags in the keys that decide which layers there are."""
        given = map_at(body)
        structure = {key: given[key] for key in _STRUCTURE if key in given}
        structure |= {f"overrides.{key}": node for key, node in map_at(body, "overrides").items()}
        for name, node in structure.items():
            if has_reference(node.data):
                help = "write it out, or share it through a YAML anchor"
                self._problems.error(f"{name} cannot be a reference", node.place, help)
            refuse_tags([node, *list_at(node)], self._problems)
        if (items := given.get("forEach")) and items.tag not in ("", INCLUDE):
            help = "it replaces a template's whole: let it be a reference to a shared value"
            self._problems.error(f"{items.tag} cannot stand here", items.place, help)
        for key, help in _IF_EMPTY.items():
            # Its last entry was commented out, which must not change what the service is.
            if (item := given.get(key)) and item.data is None and not item.text and not item.tag:
                self._problems.error(f"`{key}` is empty", body.keys[key].place, help)

    def _stack(self, template: str, users: tuple[str, ...]) -> tuple[ServiceBody, ...]:
        if template not in self._stacks:
            body = self.templates[template]
            self._stacks[template] = self._with_templates(body, (*users, template))
        return self._stacks[template]

    def _with_templates(self, body: ServiceBody, users: tuple[str, ...]) -> tuple[ServiceBody, ...]:
        """A body's templates, lowest first, and then the body. `users` are those on the way."""
        stack: dict[ServiceBody, None] = {}
        extends = body.node.get("extends")
        names = [extends] if extends and extends.text else scalars_in(extends)
        for node in names:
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
        known = filter(self._check_layer, scalars_in(names))
        return frozenset(layer_name(node.text) for node in known)

    def stages(self, listed: Node | None) -> list[str]:
        """The layer of each stage, in order."""
        refuse_tags((node for _, node in walk(listed)), self._problems)
        stages: dict[str, None] = {}
        for node in filter(self._check_layer, scalars_in(listed)):
            if (name := layer_name(node.text)) in stages:
                message = f"the stage {node.text} is listed twice"
                self._problems.error(message, node.place, "keep one")
            stages[name] = None
        return list(stages)

    def _check_layer(self, node: Node) -> bool:
        """Whether a text names a group, a cluster or `GROUP+GROUP`. If not, that is reported."""
        is_joined = "+" in node.text
        names = names_in(node.text) if is_joined else [node.text]  # blanks only around a +
        known = self._groups if is_joined else self._layers
        kind = "a group" if is_joined else "a group or a cluster"
        unknown = [name for name in names if name not in known]
        if is_joined and len(unknown) == 1 and self._is_split_by_labels(unknown[0], names):
            return True
        for name in unknown:
            help = suggest(name, known) or "define it under `groups` or `clusters`"
            if name in self._layers:
                help = "+ joins groups: for one cluster, write its name alone"
            self._problems.error(f"{name or 'nothing'} is not {kind}", node.place, help)
        return not unknown

    def _is_split_by_labels(self, name: str, joined: list[str]) -> bool:
        """Whether a name is a selector entry's, and is joined with a label group."""
        is_selector_entry = name in self._clusters and not self._clusters[name].target
        return is_selector_entry and any(
            self._groups[key].selector for key in joined if key != name
        )


def scalars_in(listed: Node | None) -> list[Node]:
    """The items of a list that have text. The check of its shape reports the others."""
    return [item for item in list_at(listed) if item.text]


def refuse_tags(nodes: Iterable[Node], problems: Problems) -> None:
    for node in nodes:
        if node.tag:
            problems.error(f"{node.tag} cannot stand here", node.place, WHERE_TAGS_WORK)
