"""`!append` and `!merge`: a list that builds on that of the lower layers."""

from gitopsmith.base import meter
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import APPEND
from gitopsmith.problems.problem import error
from gitopsmith.resolve.terms import Edit, ListTerm, Scope, Term, Unset, merge
from gitopsmith.resolve.value import Layer, Value
from gitopsmith.spec.shape import describe


class Removal(Unset):
    """The item `!unset {name: NAME}`."""

    def __init__(self, node: Node, item: Term) -> None:
        super().__init__(node)
        self.item = item


class ListEdit(Edit):
    def __init__(self, own: Term, node: Node, layer: Layer, low: Term | None = None) -> None:
        self._own, self.node, self._layer, self._low = own, node, layer, low
        self._results: dict[tuple[object, ...], ListTerm] = {}

    def over(self, low: Term) -> Term:
        return ListEdit(self._own, self.node, self._layer, low)

    def evaluate(self, scope: Scope) -> Value:
        low = self._low.evaluate(scope) if self._low else None
        # The items stay terms, so that tags inside them meet the lower items.
        own = self._own if type(self._own) is ListTerm else self._own.evaluate(scope)
        items = own.items if isinstance(own, ListTerm) else self._own_items(own)
        names = [] if self.node.tag == APPEND else [_name(each, scope) for each in items]
        meter.charge(1 + 4 * len(names), self.node)
        if (key := (low, own, *names)) not in self._results:
            below = self._lower_items(low)
            meter.charge(2 * len(below))
            result = _merged(below, items, names) if names else [*below, *items]
            self._results[key] = ListTerm(result, self.node, self._layer)
        return self._results[key].evaluate(scope)

    open = evaluate

    def without_base(self) -> Node | None:
        """The lowest edit of this list, if no layer sets anything below that."""
        if isinstance(self._low, ListEdit):
            return self._low.without_base()
        return None if self._low else self.node

    def _own_items(self, own: Value) -> list[Term]:
        if not isinstance(own.data, list):
            raise error(f"{self.node.tag} takes a list, not {describe(own.data)}", self.node.place)
        return own.data

    def _lower_items(self, low: Value | None) -> list[Value]:
        if low is None or low.data is None:
            return []
        if not isinstance(low.data, list):
            message = f"{self.node.tag} needs a list below it, and there is {describe(low.data)}"
            raise error(message, self.node.place, f"that is set at {low.place}")
        return low.data


def name_of(item: Value) -> object:
    """What `!merge` knows an item by, or None."""
    name = item.data.get("name") if isinstance(item.data, dict) else None
    return None if name is None or isinstance(name.data, dict | list) else name.data


def _name(item: Term, scope: Scope) -> object:
    opened = (item.item if isinstance(item, Removal) else item).open(scope)
    name = opened.data.get("name") if isinstance(opened.data, dict) else None
    found = name and name.evaluate(scope).data
    if found is None or isinstance(found, dict | list):
        help = "give it `name: …`, or use !append"
        raise error("this item of !merge has no name", opened.node.place, help)
    return found


def _merged(below: list[Value], items: list[Term], names: list[object]) -> list[Term]:
    result: dict[int, Term] = dict(enumerate(below))
    places: dict[object, list[int]] = {}
    for at, each in enumerate(below):
        places.setdefault(name_of(each), []).append(at)
    for end, (name, item) in enumerate(zip(names, items, strict=True), len(below)):
        if isinstance(item, Removal):
            for at in places.pop(name, ()):
                del result[at]
        elif name in places:
            result.update((at, merge(result[at], item)) for at in places[name])
        else:
            result[end], places[name] = item, [end]
    return list(result.values())
