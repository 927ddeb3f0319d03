"""`forEach`: one definition as many services."""

from dataclasses import replace

from gitopsmith.base import meter
from gitopsmith.problems.problem import error
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Service
from gitopsmith.spec.names import DNS_LABEL
from gitopsmith.spec.shape import describe, quotable


class Instances:
    """Those of all clusters. A name means the same one wherever it is deployed."""

    def __init__(self, definitions: dict[str, Service]) -> None:
        self._definitions = definitions
        self.by_name: dict[str, Service] = {}
        self._known: dict[tuple[Service, Value], dict[str, Value]] = {}

    def of(self, definition: Service, items: Value) -> dict[str, Value]:
        """Each instance's `each.value`, by its name. `items` is what its `forEach` has come to."""
        if (definition, items) not in self._known:
            found = _by_key(items).items()
            named = {self._add(definition, key, item): item for key, item in found}
            self._known[definition, items] = named
        meter.charge(len(items.data), items)
        return self._known[definition, items]

    def with_the_others(self) -> dict[str, Service]:
        """Every service, with the instances in place of their definition."""
        made: dict[str, list[Service]] = {name: [] for name in self._definitions}
        for name in sorted(self.by_name):  # no order of clusters or layers moves them
            made[self.by_name[name].definition].append(self.by_name[name])
        for name, definition in self._definitions.items():
            if not definition.makes_instances:
                made[name].append(definition)
        return {each.name: each for services in made.values() for each in services}

    def _add(self, definition: Service, key: str, item: Value) -> str:
        name, place = f"{definition.name}-{key}", (item.sources[0] if item.sources else item).place
        if not key or not DNS_LABEL.accepts(name):
            raise error(f"{name[:80]!r} cannot be the name of a service", place, DNS_LABEL.rule)
        other = self._definitions.get(name) or self.by_name.get(name)
        if other is None:
            meter.charge(20)
            self.by_name[name] = replace(definition, name=name, item=key)
        elif other.definition != definition.name:
            help = f"{other.definition} has that name too, at {other.place}"
            raise error(
                f"the instance {name} of {definition.name} has a name that is taken", place, help
            )
        return name


def _by_key(items: Value) -> dict[str, Value]:
    if isinstance(items.data, dict):
        return items.data
    if not isinstance(items.data, list):
        message = f"forEach takes a map or a list of names, not {describe(items.data)}"
        raise error(message, items.place, "write {} for no instance")
    found: dict[str, Value] = {}
    for item in items.data:
        place = (item.sources[0] if item.sources else item).place
        if type(item.data) not in (str, int):
            help = "put a name in quotes; to give instances values, use a map"
            raise error(
                f"an item of forEach must be a name, not {describe(item.data)}", place, help
            )
        name = item.text or item.data
        if name in found:
            raise error(f"forEach lists {quotable(item)} twice", place, "keep one")
        found[name] = Value(name, item.node, item.layer, "", item.sources)
    return found
