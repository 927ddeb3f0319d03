"""Refuse keys in values that are written as for `helm --set`, where they would be paths.

In values, `image.tag` is one key. And a layer replaces a list whole, so `hosts[0]` changes no item.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from gitopsmith.base import meter
from gitopsmith.base.place import Place
from gitopsmith.base.trees import entries, find
from gitopsmith.kube.image import is_image_version
from gitopsmith.problems.problem import GitopsmithError
from gitopsmith.resolve.terms import Scope, Term
from gitopsmith.resolve.value import Value
from gitopsmith.spec.mistakes import Mistakes

# A key with a list index in it: `0`, `[0]`, `hosts[0].name` or `hosts.0.name`.
INDEX = re.compile(r"(^|\.)\d+(\.|$)|\[\d+\]")
_HELP = "lists are replaced whole, unless you write !merge [{name: …}] or !append […]"

Fold = Callable[[Sequence[Term]], Term]


class ListEdits:
    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        self._checked: set[tuple[Term, Term]] = set()

    def check(self, layers: Sequence[Term], fold: Fold, scope: Scope) -> None:
        """Compare each layer with all that lies below it."""
        if not layers:
            return
        below = layers[0]
        for layer in layers[1:]:
            if (below, layer) not in self._checked:
                self._checked.add((below, layer))
                self._compare(below, layer, scope)
            below = fold((below, layer))

    def _compare(self, low: Term, high: Term, scope: Scope) -> None:
        with suppress(GitopsmithError):  # of a reference that a higher layer replaces
            upper = high.open(scope)
            if not isinstance(upper.data, dict) or not upper.data:
                return
            meter.charge(2 * len(upper.data))
            lower = low.open(scope).data
            if isinstance(lower, list) and all(map(INDEX.match, upper.data)):
                message = "this map replaces the list of a lower layer, and changes no item of it"
                self._refuse(message, upper.node.place)
            for key, term in upper.data.items() if isinstance(lower, dict) else ():
                if key in lower:
                    self._compare(lower[key], term, scope)
                elif (index := INDEX.search(key)) and _has_list(low, key[: index.start()], scope):
                    message = f"{key} is one key here, and changes no item of the lower list"
                    place = (upper.node.keys.get(key) or upper.node).place
                    self._refuse(message, place)

    def _refuse(self, message: str, place: Place) -> None:
        self._mistakes.refuse_unless_allowed("list-index", message, place, _HELP)


def _has_list(term: Term, dotted_path: str, scope: Scope) -> bool:
    found = find(term, dotted_path.split("."), lambda each: entries(each.open(scope)))
    return found is not None and isinstance(found.open(scope).data, list)


class DottedKeys:
    """Looks at each map once, however many clusters and services share it."""

    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        self._known: dict[Value, list[tuple[str, Value]]] = {}

    def check(self, values: Value, **on: str) -> None:
        for key, parent in self._beside_nested(values):
            message = f"{key} is one key here, and does not override the nested one"
            self._refuse(message, key, parent, on)
        for key in values.data:
            # The nested one is then in the chart's own values, which we may not have.
            if is_dotted(key) and is_image_version(key.split("."), []) and not _nests(values, key):
                message = f"{key} is one key here, and does not set the image's version"
                self._refuse(message, key, values, on)

    def _beside_nested(self, parent: Value) -> list[tuple[str, Value]]:
        """Each dotted key in or below a map that has the same path nested too, with that map."""
        if parent not in self._known:
            meter.charge(len(parent.data))
            dotted = []
            for key, item in parent.data.items():
                if is_dotted(key) and _nests(parent, key):
                    dotted.append((key, parent))
                if type(item.data) is dict:
                    dotted += self._beside_nested(item)
            self._known[parent] = dotted
        return self._known[parent]

    def _refuse(self, message: str, key: str, parent: Value, on: dict[str, str]) -> None:
        # A merged map has the key nodes of its highest layer only.
        place = (parent.node.keys.get(key) or parent.data[key]).place
        *outer, last = key.split(".")
        nested = "".join(f"{step}: {{" for step in outer) + f"{last}: …" + "}" * len(outer)
        self._mistakes.refuse_unless_allowed(
            "dotted-key", message, place, f"nest it: {nested}", **on
        )


def is_dotted(key: str) -> bool:
    """Whether a key could be meant as a path. One with a slash is a label or an annotation."""
    return "." in key and "/" not in key


def _nests(parent: Value, dotted_key: str) -> bool:
    return find(parent, dotted_key.split(".")) is not None
