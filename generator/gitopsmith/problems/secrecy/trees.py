"""The secrets in a file's nodes or in resolved values, by their keys and by where they come from.

Each part of a tree has a `name`, which says what it holds: mostly its key, or SECRET or PUBLIC.
"""

from functools import cache
from itertools import starmap
from typing import Any

from gitopsmith.base.yaml.read import Located
from gitopsmith.problems.secrecy import hints, signs
from gitopsmith.problems.secrecy.lines import Span
from gitopsmith.problems.secrecy.signs import PUBLIC, entry_text, scalar_text
from gitopsmith.problems.secrecy.text import joined, random_spans, replaced, spans_in

SECRET = "(secret)"  # in place of a key's name: everything below this is a secret

# For a map with one of these names, the names of some of its entries.
_SPECIAL = {
    "Secret": {"data": SECRET, "metadata": "Secret.metadata"},
    "Secret.metadata": {"annotations": "Secret.annotations"},
    "Secret.annotations": {signs.LAST_APPLIED: SECRET},
    "secretGenerator": {"literals": SECRET},
    # With these settings, a spec names its secrets.
    "secrets": {"keys": PUBLIC},
    "credentials": {"charts": PUBLIC, "git": PUBLIC},
    "valuesFrom": {"secret": PUBLIC},
}
_PASSED_TO_ITEMS = (SECRET, PUBLIC, "secretGenerator", "valuesFrom")


def named_children(parent: Located, name: str) -> dict[str, tuple[Any, str]]:
    """Each entry or item with its name, by its key or index."""
    if isinstance(parent.data, list):
        return _named_items(parent.data, name)
    if not isinstance(parent.data, dict):
        return {}
    if name in (SECRET, PUBLIC):
        return {key: (item, name) for key, item in parent.data.items()}
    special = _SPECIAL.get("Secret" if entry_text(parent, "kind") == "Secret" else name, {})
    names = {
        key: _entry_name(parent, name, key, holds)
        for key, holds in signs.entry_names(parent, name).items()
    }
    names |= special | {"stringData": SECRET}
    return {key: (item, names[key]) for key, item in parent.data.items()}


def _entry_name(parent: Located, name: str, key: str, holds: str) -> str:
    """The name of a map's entry, given the map's name and what the entry's key says it holds."""
    if key == "value" and holds == name:  # {key: password, value: …}, or a JSON patch
        holds = entry_text(parent, "key") or entry_text(parent, "path") or name
    return holds if holds in ("", PUBLIC) else hints.name_within(name, holds)


def _named_items(items: list[Any], name: str) -> dict[str, tuple[Any, str]]:
    """An item holds what the list's name says, or else what a flag before it does."""
    is_passed_on = name in _PASSED_TO_ITEMS or hints.hint_of(name) is not hints.Hint.NONE
    named = {}
    previous = ""
    for index, item in enumerate(items):
        text = scalar_text(item)
        after_flag = "" if text.startswith("-") else hints.name_of_argument(previous)
        named[str(index)] = item, name if is_passed_on else after_flag
        previous = text
    return named


class Finder:
    """Finds the secrets in trees. Clusters share most of their values, so each is seen once."""

    def __init__(self, known: frozenset[str] = frozenset()) -> None:
        """Also find copies of the `known` secrets, where no reference shows that they are such."""
        self._known = known
        self.spans = cache(self._spans)
        self.secrets = cache(self._secrets)

    def shown(self, scalar: Located, name: str = "") -> str:
        return replaced(scalar_text(scalar), self.spans(scalar, name))

    def children(self, parent: Located, name: str) -> dict[str, tuple[Any, str]]:
        """The named children of a tree. A list that a filter has cut out of a secret is one too."""
        if isinstance(parent.data, list):
            texts = (source for source in _sources(parent) if isinstance(source.data, str))
            if any(self.secrets(source, "") for source in texts):
                name = SECRET
        return named_children(parent, name)

    def _spans(self, scalar: Located, name: str) -> list[Span]:
        """Where the secrets stand within a scalar's text."""
        if scalar.data is None:
            return []
        text = scalar_text(scalar)
        place = scalar.place
        inherited = {secret for source in _sources(scalar) for secret in self.secrets(source, "")}
        is_whole = (
            name == SECRET
            or hints.may_be_secret(name, text)
            or (place.line, place.column) in place.file.passwords
            or (bool(inherited) and _has_filter(scalar))  # which may have disguised it
        )
        if is_whole:
            return [(0, len(text))]
        spans = spans_in(text, self._known | inherited if inherited else self._known)
        if name == PUBLIC or hints.identifies(name):
            return spans
        return joined([*spans, *random_spans(text)])

    def _secrets(self, tree: Located, name: str) -> frozenset[str]:
        if not isinstance(tree.data, dict | list):
            text = scalar_text(tree)
            return frozenset(text[start:end] for start, end in self.spans(tree, name))
        return frozenset().union(*starmap(self.secrets, self.children(tree, name).values()))


def _has_filter(value: Any) -> bool:
    return "|" in value.node.text


def _sources(tree: Located) -> tuple[Located, ...]:
    """What a value's references led to. A node has none."""
    return getattr(tree, "sources", ())
