"""Every definition of a key, layer by layer: those that lost are not in the estate."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce

from gitopsmith.base.trees import children
from gitopsmith.base.yaml.read import Node
from gitopsmith.problems.problem import GitopsmithError
from gitopsmith.resolve.files import FileList, identify
from gitopsmith.resolve.list_tags import ListEdit, name_of
from gitopsmith.resolve.scope import ServiceScope
from gitopsmith.resolve.terms import MapTerm, Replace, Term, Unset, merge
from gitopsmith.resolve.value import Layer, Value, build
from gitopsmith.spec.references import KeyPath, Reference, has_reference, parse

Spot = tuple[str, int, int, str]  # a file, a line, a column and a layer
Stack = list[tuple[Layer, Term]]  # lowest first


def stack_of(root: str, scope: ServiceScope) -> Stack:
    """What each layer gives for `shared`, for `values` or for another setting."""
    if root == "shared":
        return [(each.layer, each.term) for each in scope.parent.shared_layers]
    stack: Stack = []
    for each in scope.plan.layers:
        terms = [each.options[root]] if root in each.options else []
        for piece in each.pieces:
            if piece.key == root:
                terms.append(piece.term)
            elif root == "values" and isinstance(piece, FileList) and piece.key == "valuesFiles":
                with suppress(GitopsmithError):  # only in a list that a higher layer has reset
                    terms += scope.parent.layers.files.values(piece, scope)
        stack += [(each.layer, term) for term in terms]
    return stack


def objects_like(body: Value, root: str, scope: ServiceScope) -> Stack:
    """The objects of `manifests` or `manifestsBefore` that compete with this one."""
    files, namespace = scope.parent.layers.files, scope.lookup(KeyPath(("service", "namespace")))
    stack: Stack = []
    for layer, listed in stack_of(root, scope):
        with suppress(GitopsmithError):
            for _, term in files.objects(root, listed.evaluate(scope)):
                other = term.evaluate(scope)
                if identify(other, namespace.data) == identify(body, namespace.data):
                    stack.append((layer, other))
    return stack


def definitions(stack: Stack, path: Sequence[str], scope: ServiceScope) -> Iterator[Value]:
    """Highest first. A list or a scalar on the way to the key counts, since it replaces it."""
    for layer, term in reversed(stack):
        if type(term) is not Unset and (found := _definition(layer, term, path, scope)):
            yield found


def tag_on_the_way(stack: Stack, path: Sequence[str], scope: ServiceScope) -> Node | None:
    """The highest tag that decides what becomes of a key, or of the list that holds it."""
    for _, term in reversed(stack):
        with suppress(GitopsmithError):
            for step in (*path, None):
                if isinstance(term, Unset | ListEdit):
                    return term.node
                opened = term.open(scope)
                if isinstance(term, Replace) and step is not None and step not in opened.data:
                    return opened.node
                entries = opened.data | opened.unset if isinstance(opened, MapTerm) else {}
                if step not in entries:
                    break
                term = entries[step]
    return None


def before_each_layer(stack: Stack, path: Sequence[str], scope: ServiceScope) -> Iterator[Value]:
    """What a key in a list was before each layer changed that, highest first.

    An item is known by its name, since `!merge` may move it.
    """
    states = []
    for end in range(len(stack), 0, -1):
        with suppress(GitopsmithError):
            states.append(reduce(merge, (term for _, term in stack[:end])).evaluate(scope))
    for step in path:
        final = children(states[0]).get(step) if states else None
        name = final and isinstance(states[0].data, list) and name_of(final)
        found = (_counterpart(each, step, name) for each in states)
        states = [each for each in found if each]
    yield from {spot(each): each for each in states}.values()


def _counterpart(parent: Value, step: str, name: object) -> Value | None:
    if name and isinstance(parent.data, list):
        return next((item for item in parent.data if name_of(item) == name), None)
    return children(parent).get(step)


def _definition(layer: Layer, term: Term, path: Sequence[str], scope: ServiceScope) -> Value | None:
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


def paths_in(node: Node) -> list[KeyPath]:
    """What the references of one scalar name, in their filters' arguments too."""
    if not has_reference(node.data):
        return []
    references = [part for part in parse(node) if isinstance(part, Reference)]
    calls = (arguments for each in references for _, arguments in each.filters)
    in_arguments = [each for arguments in calls for each in arguments if isinstance(each, KeyPath)]
    return [each.path for each in references] + in_arguments


def spot(value: Value) -> Spot:
    """Equal for values that the same text defines, in the same layer."""
    node = value.node
    return node.file.name, node.line, node.column, value.layer.origin
