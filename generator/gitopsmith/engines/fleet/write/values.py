"""Decide which of a part's values stand in its bundles, and which go through the ConfigMaps."""

from collections.abc import Mapping

from gitopsmith.engines.fleet.write.bundles import Bundle
from gitopsmith.engines.fleet.write.division import ConfigMapShare, Divider
from gitopsmith.engines.fleet.write.factor import Row
from gitopsmith.engines.fleet.write.inline import BundleValues, is_templated, refuse_label_texts
from gitopsmith.engines.fleet.write.values_bundles import ValuesBundles
from gitopsmith.engines.layers import split, split_values
from gitopsmith.engines.parts import Install, Part
from gitopsmith.engines.tree import Tree
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.layers import Layers
from gitopsmith.resolve.value import Value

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
