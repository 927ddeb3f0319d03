"""A layer replaces a list whole. Refuse one that tries to change one item, as `helm --set` can."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from gitopsmith.base import meter
from gitopsmith.base.place import Place
from gitopsmith.base.trees import entries, find
from gitopsmith.problems.problem import GitopsmithError
from gitopsmith.resolve.terms import Scope, Term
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
