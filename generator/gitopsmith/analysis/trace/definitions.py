"""Every definition of a key, layer by layer, and which of them lose.

The estate holds only what won. What lost is worked out here on demand, from the resolver's own
terms and with its own `merge`, so that `generate` pays nothing for it.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import dropwhile

from gitopsmith.base.trees import children, entries
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import APPEND, MERGE
from gitopsmith.problems.problem import GitopsmithError
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.files import FileList, identify
from gitopsmith.resolve.layers import SharedLayer
from gitopsmith.resolve.list_tags import ListEdit, name_of
from gitopsmith.resolve.scope import ServiceScope
from gitopsmith.resolve.terms import MapTerm, Replace, Scope, Term, Undefined, Unset, merge
from gitopsmith.resolve.value import DEFAULT, Layer, Value, build
from gitopsmith.spec.references import KeyPath

Position = tuple[str, int, int, str]  # a file, a line, a column and a layer
LayerTerms = list[tuple[Layer, Term]]  # lowest first
_PROBE_KEY = "\0"  # no YAML file can hold it unescaped


def position(value: Value) -> Position:
    """Where a value is defined: equal for values of the same text in the same layer."""
    node = value.node
    return node.file.name, node.line, node.column, value.layer.origin


def layer_terms(root: str, scope: ServiceScope) -> LayerTerms:
    """What each layer gives for `shared`, for `values` or for another setting."""
    if root == "shared":
        return [(shared.layer, shared.term) for shared in scope.parent.shared_layers]
    stack: LayerTerms = []
    for settings in scope.plan.layers:
        terms = [settings.options[root]] if root in settings.options else []
        for part in settings.pieces:
            if part.key == root:
                terms.append(part.term)
            elif root == "values" and isinstance(part, FileList) and part.key == "valuesFiles":
                with suppress(GitopsmithError):  # only in a list that a higher layer has reset
                    terms += scope.parent.layers.files.values(part, scope)
        stack += [(settings.layer, term) for term in terms]
    return stack


def rival_objects(body: Value, root: str, scope: ServiceScope) -> LayerTerms:
    """The objects in `manifests` or `manifestsBefore` with the identity of `body`, itself too."""
    namespace = scope.lookup(KeyPath(("service", "namespace"))).data
    stack: LayerTerms = []
    for layer, listed in layer_terms(root, scope):
        with suppress(GitopsmithError):
            for _, term in scope.parent.layers.files.objects(root, listed.evaluate(scope)):
                other = term.evaluate(scope)
                if identify(other, namespace) == identify(body, namespace):
                    stack.append((layer, other))
    return stack


def overridden(
    stack: LayerTerms, path: Sequence[str], scope: ServiceScope, winner: Value
) -> list[Value]:
    """The definitions of a key that have lost, highest first. Maps that merge do not lose."""
    tag = tag_on_the_way(stack, path, scope)
    if tag and tag.tag in (APPEND, MERGE):  # the lower list goes on, and only its scalars can lose
        earlier = [] if children(winner) else _states_in_list(stack, path, scope)
        return [value for value in earlier if position(value) != position(winner)]
    rivals = definitions(stack, path, scope)
    for index, rival in enumerate(rivals):
        if _contains(rival, winner):
            lower = rivals[index + 1 :]
            if isinstance(winner.data, dict):
                lower = list(dropwhile(lambda value: isinstance(value.data, dict), lower))
            return rivals[:index] + lower
    return rivals


def _contains(value: Value, part: Value) -> bool:
    items = children(value).values()
    return position(value) == position(part) or any(_contains(item, part) for item in items)


def definitions(stack: LayerTerms, path: Sequence[str], scope: ServiceScope) -> list[Value]:
    """Each layer's value at a path, highest first. A list or scalar on the way stands in for it."""
    given = [(layer, term) for layer, term in reversed(stack) if type(term) is not Unset]
    return [value for layer, term in given if (value := _value_at(layer, term, path, scope))]


def _value_at(layer: Layer, term: Term, path: Sequence[str], scope: ServiceScope) -> Value | None:
    try:
        for step in path:
            opened = term.open(scope)
            if not isinstance(opened, MapTerm) and not isinstance(opened.data, dict):
                return opened
            if step not in opened.data:
                return None
            term = opened.data[step]
        return term.evaluate(scope)
    except GitopsmithError:
        # What is overridden is never evaluated, so its references need not lead anywhere.
        node: Node | None = getattr(term, "node", None)
        return build(node.plain(), node, layer) if node else None


def tag_on_the_way(stack: LayerTerms, path: Sequence[str], scope: ServiceScope) -> Node | None:
    """The highest tag that decides what becomes of a key, or of the list that holds it."""
    for _, term in reversed(stack):
        with suppress(GitopsmithError):
            for step in (*path, None):
                if isinstance(term, Unset | ListEdit):
                    return term.node
                opened = term.open(scope)
                if isinstance(term, Replace) and step is not None and step not in opened.data:
                    return opened.node
                below = opened.data | opened.unset if isinstance(opened, MapTerm) else {}
                if step not in below:
                    break
                term = below[step]
    return None


def _states_in_list(stack: LayerTerms, path: Sequence[str], scope: ServiceScope) -> list[Value]:
    """The values that a key inside a list has had as the layers changed it, the last one first.

    An item is known by its name, since `!merge` may move it.
    """
    states = []
    for end in range(len(stack), 0, -1):
        with suppress(GitopsmithError):
            states.append(reduce(merge, (term for _, term in stack[:end])).evaluate(scope))
    for step in path:
        final = children(states[0]).get(step) if states else None
        name = name_of(final) if final and isinstance(states[0].data, list) else None
        states = [child for state in states if (child := _child_by_name_or_step(state, name, step))]
    return list({position(state): state for state in states}.values())


def _child_by_name_or_step(parent: Value, name: object, step: str) -> Value | None:
    if name and isinstance(parent.data, list):
        return next((item for item in parent.data if name_of(item) == name), None)
    return children(parent).get(step)


def shared_layer_above(
    estate: Estate, cluster: str, layer: str, path: Sequence[str], data: object
) -> str | None:
    """The highest layer of a cluster that would hide the data that `layer` gives a shared key.

    Each higher layer is merged over a probe at that key, to see whether the probe survives.
    """
    names = ["", *estate.spec.clusters[cluster].layers]
    higher = [name for name in names[names.index(layer) + 1 :] if name in estate.layers.shared]
    if not higher:
        return None
    services = map(estate.scope(cluster).service, estate.spec.services)
    scope: Scope = next(filter(None, services), None) or _NoService()
    steps = [*path[1:], _PROBE_KEY] if isinstance(data, dict) else path[1:]  # maps merge
    for name in reversed(higher):
        if not _lets_through(estate.layers.shared[name], steps, scope):
            return name
    return None


def _lets_through(shared: SharedLayer, steps: Sequence[str], scope: Scope) -> bool:
    """Whether a lower layer's value at a path is still there after a merge with this layer."""
    probe = lower = Value(None, shared.node, DEFAULT)
    for step in reversed(steps):
        lower = Value({step: lower}, shared.node, DEFAULT)
    term: Term | None = merge(lower, shared.term)
    try:
        for step in steps:
            term = entries(term.open(scope)).get(step) if term else None
    except GitopsmithError:
        return False  # such as an !append, which stands for a list
    return term is probe


class _NoService:
    """The scope of a cluster without services, on which no reference is ever followed."""

    def lookup(self, path: KeyPath) -> Value:
        raise Undefined(0, ())

    def spend(self, size: int) -> None:
        pass
