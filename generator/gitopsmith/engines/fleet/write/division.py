"""Divide a part's final values between its own bundle and the cluster's ConfigMap.

The ConfigMap gets each leaf that is built from `shared`, and each that Fleet would change if it
stood in a bundle. A list is one leaf. Live values stay in the bundle, where Fleet fills them in.
"""

from typing import NamedTuple

from gitopsmith.engines.fleet.write.config_map import LONGEST_JSON_KEY
from gitopsmith.engines.object_chart import FLEET_LABEL_PREFIX
from gitopsmith.resolve.template import UNFIT_FOR_JSON
from gitopsmith.resolve.value import LIVE, Value


class ConfigMapShare(NamedTuple):
    """Which leaves the ConfigMap gets, beyond those that Fleet would change in any bundle."""

    shared: bool = False  # those that are built from `shared`
    unfit_for_templating: bool = False  # those that Fleet's `${ }` pass would change
    everything: bool = False


# What stays in the bundle, and what is stored. None stands for nothing.
Division = tuple[Value | None, Value | None]


class Divider:
    """Divides values as one Choice says. Clusters share most of their maps, and so the work."""

    def __init__(self, choice: ConfigMapShare) -> None:
        self._choice = choice
        self._divisions: dict[Value, Division] = {}
        self._plain_keys: set[str] = set()
        self._from_shared: dict[Value, bool] = {}
        self._inline_maps: dict[tuple[object, ...], Value] = {}

    def divide(self, values: Value) -> Division:
        """Divide a part's values into two maps that have no leaf in common."""
        if not values.data:
            return None, None
        return _stored_but_for_live(values) if self._choice.everything else self._divide(values)

    def _divide(self, value: Value) -> Division:
        division: Division
        if type(value.data) is not dict or not value.data:
            division = _stored_but_for_live(value) if self._is_stored(value) else (value, None)
        elif value.sources and self._is_shared_map(value):
            division = _stored_but_for_live(value)
        else:
            division = self._divide_entries(value)
        self._divisions[value] = division
        return division

    def _divide_entries(self, parent: Value) -> Division:
        inline, stored = {}, {}
        known, plain_keys = self._divisions, self._plain_keys
        for key, item in parent.data.items():
            if key in plain_keys or self._is_plain_key(key):
                inline_item, stored_item = known.get(item) or self._divide(item)
            else:
                inline_item, stored_item = _stored_but_for_live(item)
            if inline_item:
                inline[key] = inline_item
            if stored_item:
                stored[key] = stored_item
        if not stored:
            return parent, None
        if not inline:
            return None, parent
        # Clusters that are left with the same values get one object, which is layered only once.
        identity = parent.layer, *inline, *inline.values()
        if identity not in self._inline_maps:
            self._inline_maps[identity] = Value(inline, parent.node, parent.layer)
        return self._inline_maps[identity], Value(stored, parent.node, parent.layer)

    def _is_plain_key(self, key: str) -> bool:
        if not _is_fragile_key(key, self._choice.unfit_for_templating):
            self._plain_keys.add(key)
        return key in self._plain_keys

    def _is_stored(self, leaf: Value) -> bool:
        if self._choice.shared and self._holds_shared(leaf):
            return True
        return _is_fragile(leaf, self._choice.unfit_for_templating)

    def _is_shared_map(self, value: Value) -> bool:
        """The leaves that a filter has made do not know their source, but their map does."""
        return self._choice.shared and any(x.layer.kind == "shared" for x in value.sources)

    def _holds_shared(self, value: Value) -> bool:
        """Whether anything in a value comes from `shared`, through however many references."""
        for source in value.sources:
            if source.layer.kind == "shared":
                return True
        if value not in self._from_shared:
            inputs = (*value.sources, *_children(value))
            self._from_shared[value] = any(map(self._holds_shared, inputs))
        return self._from_shared[value]


def _stored_but_for_live(value: Value) -> Division:
    if not value.owners & LIVE or value.data == {}:
        return None, value
    if type(value.data) is not dict:
        return value, None
    divisions = {key: _stored_but_for_live(item) for key, item in value.data.items()}
    inline = {key: item for key, (item, _) in divisions.items() if item}
    stored = {key: item for key, (_, item) in divisions.items() if item}
    return (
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
