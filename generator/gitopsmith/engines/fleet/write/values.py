"""Decide which of a part's values stand in its bundles, and which go through the ConfigMaps.

The ConfigMap gets each leaf that is built from `shared`, and each that Fleet would change if it
stood in a bundle. A list is one leaf. Live values stay in the bundle, where Fleet fills them in.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from gitopsmith.engines.fleet.write.bundles import Bundle
from gitopsmith.engines.fleet.write.config_map import LONGEST_JSON_KEY
from gitopsmith.engines.fleet.write.factor import Row
from gitopsmith.engines.fleet.write.inline import BundleValues, is_templated, refuse_label_texts
from gitopsmith.engines.fleet.write.values_bundles import ValuesBundles
from gitopsmith.engines.layers import split, split_values
from gitopsmith.engines.object_chart import FLEET_LABEL_PREFIX
from gitopsmith.engines.parts import Install, Part
from gitopsmith.engines.tree import Tree
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.layers import Layers
from gitopsmith.resolve.template import UNFIT_FOR_JSON
from gitopsmith.resolve.value import LIVE, Value

Rows = Mapping[Bundle, list[Row]]  # the options of each install of each of a part's bundles
Values = dict[Install, Value]


def all_inline(
    part: Part, rows: Rows, layers: Layers, tree: Tree, problems: Problems
) -> BundleValues:
    """All of a part's values, for a project without ConfigMaps."""
    refuse_label_texts(part, problems)
    return BundleValues(part, split(part.installs, layers), rows, tree)


def store_shared(
    part: Part, rows: Rows, layers: Layers, tree: Tree, config_maps: ValuesBundles
) -> BundleValues:
    """Give the ConfigMaps their share of a part's values, and return the rest."""
    for_chart = part.kind == "chart"
    usual = Divider(ConfigMapShare(shared=for_chart))
    templated = Divider(ConfigMapShare(shared=for_chart, unfit_for_templating=True))
    everything = Divider(ConfigMapShare(everything=True))
    dividers = dict.fromkeys(part.installs, usual)
    for bundle in rows:
        for install, row in zip(bundle.installs, rows[bundle], strict=True):
            if is_templated(install, row):
                # Each of `templateValues` would replace a whole key of the bundle's values.
                dividers[install] = everything if "helm.templateValues" in row else templated
    inline, stored = _divide(dividers)
    values = BundleValues(part, split_values(inline, layers), rows, tree)
    if values.fits():
        config_maps.store(part, stored)
        return values
    # A bundle has one Secret for the values of all its clusters. Each cluster has a ConfigMap.
    inline, stored = _divide(dict.fromkeys(dividers, everything))
    config_maps.store_large(part, stored)
    return BundleValues(part, split_values(inline, layers), rows, tree)


def _divide(dividers: Mapping[Install, Divider]) -> tuple[Values, Values]:
    """What stays in the bundles, and what is stored. The second lacks those that store nothing."""
    inline: Values = {}
    stored: Values = {}
    for install, divider in dividers.items():
        if values := install.values:
            inline_part, stored_part = divider.divide(values)
            inline[install] = inline_part or Value({}, values.node, values.layer)
            if stored_part:
                stored[install] = stored_part
    return inline, stored


class ConfigMapShare(NamedTuple):
    """Which leaves the ConfigMap gets, beyond those that Fleet would change in any bundle."""

    shared: bool = False  # those that are built from `shared`
    unfit_for_templating: bool = False  # those that Fleet's `${ }` pass would change
    everything: bool = False


# What stays in the bundle, and what is stored. None stands for nothing.
Division = tuple[Value | None, Value | None]


class Divider:
    """Divides values by one choice. Clusters share most of their maps, and so the work."""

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
    if not value.varies_by & LIVE or value.data == {}:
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
