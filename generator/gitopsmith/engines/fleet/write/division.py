"""Divide a part's final values between its own bundle and the cluster's ConfigMap.

The ConfigMap gets each leaf that is built from `shared`, and each that Fleet would change if it
stood in a bundle. A list is one leaf. Live values stay in the bundle, where Fleet fills them in.
"""

from functools import cache
from typing import NamedTuple

from gitopsmith.engines.fleet.write.config_map import LONGEST_JSON_KEY
from gitopsmith.engines.object_chart import FLEET_LABEL_PREFIX
from gitopsmith.resolve.template import UNFIT_FOR_JSON
from gitopsmith.resolve.value import LIVE, Value


class Choice(NamedTuple):
    """Which leaves the ConfigMap gets, beyond those that Fleet would change in any bundle."""

    shared: bool = False  # those that are built from `shared`
    unfit_for_templating: bool = False  # those that Fleet's `${ }` pass would change
    everything: bool = False


EVERYTHING = Choice(everything=True)


class Division(NamedTuple):
    """Two maps with no leaf in common. None stands for one that would be empty."""

    inline: Value | None
    stored: Value | None


class Divider:
    """Divides values as one Choice says. Clusters share most of their maps, and so the work."""

    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        self._entries: dict[tuple[str, Value], Division] = {}
        self._is_from_shared = cache(self._holds_shared)
        self._maps: dict[tuple[object, ...], Value] = {}

    def divide(self, values: Value) -> Division:
        """Divide a map."""
        # The leaves that a filter has made do not know their source, but their map does.
        if self._choice.shared and any(x.layer.kind == "shared" for x in values.sources):
            return _stored_but_for_live(values) if values.data else Division(None, None)
        inline, stored = {}, {}
        for entry in values.data.items():
            inline_item, stored_item = self._entries.get(entry) or self._divide_entry(*entry)
            if inline_item:
                inline[entry[0]] = inline_item
            if stored_item:
                stored[entry[0]] = stored_item
        return Division(self._some_of(values, inline), self._some_of(values, stored))

    def _divide_entry(self, key: str, value: Value) -> Division:
        if self._choice.everything or _is_fragile_key(key, self._choice.unfit_for_templating):
            division = _stored_but_for_live(value)
        elif type(value.data) is dict and value.data:
            division = self.divide(value)
        elif self._is_stored(value):
            division = _stored_but_for_live(value)
        else:
            division = Division(value, None)
        self._entries[key, value] = division
        return division

    def _is_stored(self, leaf: Value) -> bool:
        if self._choice.shared and self._is_from_shared(leaf):
            return True
        return _is_fragile(leaf, self._choice.unfit_for_templating)

    def _holds_shared(self, value: Value) -> bool:
        """Whether anything in a value comes from `shared`, through however many references."""
        if value.layer.kind == "shared":
            return True
        return any(map(self._is_from_shared, (*value.sources, *_children(value))))

    def _some_of(self, whole: Value, data: dict[str, Value]) -> Value | None:
        """A map of some entries. Equal ones are one object, so that layering them is quick."""
        if not data:
            return None
        if data == whole.data:
            return whole
        identity = whole.layer, *data, *data.values()
        if identity not in self._maps:
            self._maps[identity] = Value(data, whole.node, whole.layer)
        return self._maps[identity]


def _stored_but_for_live(value: Value) -> Division:
    if not value.owners & LIVE or value.data == {}:
        return Division(None, value)
    if type(value.data) is not dict:
        return Division(value, None)
    divisions = {key: _stored_but_for_live(item) for key, item in value.data.items()}
    inline = {key: item for key, (item, _) in divisions.items() if item}
    stored = {key: item for key, (_, item) in divisions.items() if item}
    return Division(
        Value(inline, value.node, value.layer) if inline else None,
        Value(stored, value.node, value.layer) if stored else None,
    )


def _children(value: Value) -> list[Value]:
    if type(value.data) is dict:
        return list(value.data.values())
    return value.data if type(value.data) is list else []


def _is_fragile(value: Value, is_templated: bool) -> bool:
    """Whether Fleet would change anything in a value that stands in a bundle."""
    data = value.data
    if isinstance(data, str):
        return data.startswith(FLEET_LABEL_PREFIX) or _is_fragile_text(data, is_templated)
    if type(data) is dict and any(_is_fragile_key(key, is_templated) for key in data):
        return True
    return any(_is_fragile(child, is_templated) for child in _children(value))


def _is_fragile_key(key: str, is_templated: bool) -> bool:
    # To template the values, Fleet reads their JSON as YAML, writes that, and reads it again.
    if is_templated and (key == "<<" or len(key) >= LONGEST_JSON_KEY):
        return True
    return _is_fragile_text(key, is_templated)


def _is_fragile_text(text: str, is_templated: bool) -> bool:
    return bool(UNFIT_FOR_JSON.search(text)) or (is_templated and "${" in text)
