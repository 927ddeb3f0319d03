"""`image.tag` is a path to `helm --set`, but in values it is one key. Refuse it where it shows."""

from gitopsmith.base import meter
from gitopsmith.base.trees import find
from gitopsmith.kube.image import is_image_version
from gitopsmith.resolve.value import Value
from gitopsmith.spec.mistakes import Mistakes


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
