"""Values and files as a diff or an edit prints them: these end up in comments and logs."""

from collections.abc import Collection, Sequence
from functools import cache, lru_cache

from gitopsmith.base.place import File
from gitopsmith.base.trees import find
from gitopsmith.problems.secrecy.files import spans_in_file
from gitopsmith.problems.secrecy.lines import Span
from gitopsmith.problems.secrecy.signs import is_random, scalar_text
from gitopsmith.problems.secrecy.text import HIDDEN, Label, replaced
from gitopsmith.problems.secrecy.trees import Finder
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.value import Value

CHANGED = "(hidden, changed)"

Named = tuple[Value, str]  # a value and its name, as in secrecy/trees.py


class Hider:
    def __init__(self, known: frozenset[str] = frozenset()) -> None:
        self._finder = Finder(known)
        self._pair = cache(self._hide_pair)
        self._children = lru_cache(maxsize=64)(self._finder.children)

    def sides(
        self, path: Sequence[str], old: Value, new: Value
    ) -> tuple[Value | None, Value | None]:
        """What two trees hold at a path, without its secrets. None where one holds nothing."""
        return self._pair(self._at(old, path), self._at(new, path))

    def _at(self, tree: Value, path: Sequence[str]) -> Named | None:
        return find((tree, ""), path, lambda named: self._children(*named))

    def _hide_pair(self, old: Named | None, new: Named | None) -> tuple[Value | None, Value | None]:
        label = _marking(self._finder.secrets(*old) if old else None)
        before = self._hidden(*old, _marking(None)) if old else None
        after = self._hidden(*new, label) if new else None
        if after and after.data == CHANGED:  # alone, it is in a diff only because it has changed
            after = Value(HIDDEN, after.node, after.layer)
        return before, after

    def _hidden(self, value: Value, name: str, label: Label) -> Value:
        if not self._finder.secrets(value, name):
            return value
        if not isinstance(value.data, dict | list):
            text = replaced(scalar_text(value), self._finder.spans(value, name), label)
            return Value(text, value.node, value.layer)
        children = self._children(value, name).items()
        entries = {key: self._hidden(item, below, label) for key, (item, below) in children}
        data = entries if isinstance(value.data, dict) else list(entries.values())
        return Value(data, value.node, value.layer)


def _marking(earlier: Collection[str] | None) -> Label:
    """Within a longer text or a list, a changed secret must not look like the same line."""
    return lambda secret: HIDDEN if earlier is None or secret in earlier else CHANGED


def file_sides(
    path: str, old: str | None, new: str | None, is_secret: bool
) -> tuple[str | None, str | None]:
    """Two texts of a chart's or a kustomization's file, without their secrets."""

    def spans(text: str) -> list[Span]:
        return [(0, len(text))] if is_secret else spans_in_file(File(path, text))

    before = after = earlier = None
    if old is not None:
        found = spans(old)
        before, earlier = replaced(old, found), {old[start:end] for start, end in found}
    if new is not None:
        after = replaced(new, spans(new), _marking(None if is_secret else earlier))
    return before, after


def passwords_of(service: str, *estates: Estate) -> frozenset[str]:
    """Its secrets on any cluster, to know a copy by. `password: postgres` must hide no host."""
    finder = Finder()
    found: set[str] = set()
    for estate in estates:
        for deployment in estate.deployments_of(service):
            objects = (each.body for each in deployment.manifests + deployment.manifests_before)
            for tree in deployment.values, deployment.settings.value, *objects:
                found |= finder.secrets(tree, "")
    return frozenset(filter(is_random, found))
