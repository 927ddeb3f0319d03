"""The line of the user's own files that a fault in a rendered object leads back to."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile

from gitopsmith.base.place import File, Place
from gitopsmith.base.trees import children, descend, find
from gitopsmith.base.yaml.nodes import map_at, text_of, walk
from gitopsmith.base.yaml.tags import TAGS
from gitopsmith.commands.check.sites import Applied
from gitopsmith.engines.contents import in_kustomization
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.resolve.value import Value

Path = tuple[str, ...]

_resources_of = lru_cache(maxsize=16)(in_kustomization)


def at_path(top: Value, path: Sequence[str]) -> Place:
    """Where the last key is written, or else the last one on the way."""
    value, rest = descend(top, path, children)
    reached = path[: len(path) - len(rest)]
    # Inside a map that a reference has brought, the key stands where that map is defined.
    for each in _with_sources(value):
        if place := _keys(each.node.file).get((*reached[-1:], each.node.line, each.node.column)):
            return place
    return value.place


def _with_sources(value: Value) -> Iterator[Value]:
    yield value
    if value.sources:
        yield from _with_sources(value.sources[0])


@lru_cache(maxsize=16)
def _keys(file: File) -> dict[tuple[object, ...], Place]:
    """By their text and the start of their value. A merged map no longer knows all its keys."""
    found: dict[tuple[object, ...], Place] = {}
    with suppress(GitopsmithError):  # it is the text of a `!file`
        for document in read_documents(file.text.encode(), file.name, Problems(), TAGS):
            for _, node in walk(document):
                for key, child in map_at(node).items():
                    found[key, child.line, child.column] = node.keys[key].place._replace(file=file)
    return found


def of_object(applied: Applied) -> Place:
    manifest = applied.object.manifest
    return at_path(manifest, ["kind"]) if manifest else applied.deployment.service.place


def of_field(applied: Applied, path: Path) -> Place:
    """In a chart's object, that is the value which it most likely came from."""
    if manifest := applied.object.manifest:
        return at_path(manifest, path)
    if place := _in_kustomization(applied, path):
        return place
    values = applied.deployment.values
    data, rest = descend(applied.object.body, path, children)
    equal = [] if rest else [at for at, value in _below(values, ()) if _is_equal(value, data)]
    best = max(equal, key=lambda at: _common_end(at, path), default=None)
    # A lone match may have another name, unless it is too common a value to tell by.
    if best and (_common_end(best, path) or (len(equal) == 1 and data not in (0, 1, "", {}, []))):
        return at_path(values, best)
    return of_object(applied)


def _in_kustomization(applied: Applied, path: Path) -> Place | None:
    """kustomize may have added to the object's name."""
    rendered, kustomization = applied.object, applied.deployment.settings.kustomization
    if not kustomization:
        return None
    resources, may_drop_any = _resources_of(kustomization)
    for each in [] if may_drop_any else resources:
        is_it = each.node and each.kind == rendered.kind and each.name in rendered.name
        parent = find(each.node, path[:-1], children) if is_it else None
        if parent and path and path[-1] in parent.keys:
            return parent.keys[path[-1]].place
    return None


def origin(applied: Applied) -> str:
    """For a finding's help, since the chart's file is no place of the user's."""
    template = applied.object.template
    return f"it comes from {template}" if template else ""


def _below(value: Value, path: Path) -> Iterator[tuple[Path, Value]]:
    for key, child in children(value).items():
        yield (*path, key), child
        yield from _below(child, (*path, key))


def _is_equal(value: Value, data: object) -> bool:
    if isinstance(data, dict | list):
        return type(value.data) is type(data) and bool(value.plain() == data)
    return not isinstance(value.data, dict | list) and text_of(value.data) == text_of(data)


def _common_end(first: Path, second: Path) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
