"""Every definition of a key, layer by layer: those that lost are not in the estate."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from gitopsmith.errors import GitopsmithError
from gitopsmith.resolve.files import FileList, identify
from gitopsmith.resolve.scope import ServiceScope
from gitopsmith.resolve.terms import MapTerm, Term
from gitopsmith.resolve.value import Layer, Value, build
from gitopsmith.spec.references import KeyPath, Reference, has_reference, parse
from gitopsmith.yaml.read import Node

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
        if found := _definition(layer, term, path, scope):
            yield found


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
