"""Decide which of a part's values stand in its bundles, and which go through the ConfigMaps."""

from collections.abc import Mapping

from gitopsmith.engines.fleet.write.bundles import Bundle
from gitopsmith.engines.fleet.write.division import EVERYTHING, Choice, Divider
from gitopsmith.engines.fleet.write.factor import Row
from gitopsmith.engines.fleet.write.inline import InlineValues, is_templated, refuse_label_texts
from gitopsmith.engines.fleet.write.values_bundles import ValuesBundles
from gitopsmith.engines.layers import split, split_values
from gitopsmith.engines.parts import Install, Part
from gitopsmith.engines.tree import Tree
from gitopsmith.errors import Problems
from gitopsmith.resolve.layers import Layers
from gitopsmith.resolve.value import Value

Rows = Mapping[Bundle, list[Row]]  # the options of each install of each of a part's bundles
Values = dict[Install, Value]


def all_inline(
    part: Part, rows: Rows, layers: Layers, tree: Tree, problems: Problems
) -> InlineValues:
    """All of a part's values, for a project without ConfigMaps."""
    refuse_label_texts(part, problems)
    return InlineValues(part, split(part.installs, layers), rows, tree)


def store_shared(
    part: Part, rows: Rows, layers: Layers, tree: Tree, config_maps: ValuesBundles
) -> InlineValues:
    """Give the ConfigMaps their share of a part's values, and return the rest."""
    choices = {
        install: _choice(install, row)
        for bundle in rows
        for install, row in zip(bundle.installs, rows[bundle], strict=True)
    }
    inline, stored = _divide(part, choices)
    values = InlineValues(part, split_values(inline, layers), rows, tree)
    if values.fits():
        config_maps.store(part, stored)
        return values
    # A bundle has one Secret for the values of all its clusters. Each cluster has a ConfigMap.
    inline, stored = _divide(part, dict.fromkeys(choices, EVERYTHING))
    config_maps.store_large(part, stored)
    return InlineValues(part, split_values(inline, layers), rows, tree)


def _choice(install: Install, row: Row) -> Choice:
    has_templating = is_templated(install, row)
    if has_templating and "helm.templateValues" in row:
        return EVERYTHING  # each of those would replace a whole key of the bundle's values
    return Choice(shared=install.kind == "chart", unfit_for_templating=has_templating)


def _divide(part: Part, choices: Mapping[Install, Choice]) -> tuple[Values, Values]:
    """What stays in the bundles, and what is stored. The second lacks those that store nothing."""
    dividers = {choice: Divider(choice) for choice in set(choices.values())}
    inline: Values = {}
    stored: Values = {}
    for install in part.installs:
        if values := install.values:
            division = dividers[choices[install]].divide(values)
            inline[install] = division.inline or Value({}, values.node, values.layer)
            if division.stored:
                stored[install] = division.stored
    return inline, stored
