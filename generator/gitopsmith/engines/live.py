"""The labels and annotations that a cluster must have, because a live value has no default.

A template that failed for one cluster would stop the engine for all of them. So each engine sends
such a cluster to read values that do not exist. That fails there alone, and uninstalls nothing.
"""

import re

from gitopsmith.engines.parts import Install
from gitopsmith.kube.selector import Selector
from gitopsmith.resolve.value import LIVE, LiveField, live_fields_in
from gitopsmith.spec.model import Cluster

MISSING_PREFIX = "cluster-lacks-"


def is_required(live: LiveField) -> bool:
    """Whether it is a label or annotation without a default."""
    return live.field != "name" and live.default is None


def selected_labels(entry: Cluster) -> set[str]:
    """The keys of the labels that every cluster of a selector entry has."""
    requirements = Selector.of(entry.selector).requirements
    return {requirement.key for requirement in requirements if not requirement.holds(None)}


def may_be_lacking(install: Install) -> list[LiveField]:
    """The required fields of an install that its entry's selector does not guarantee, sorted."""
    if install.values is None or not install.values.varies_by & LIVE:
        return []
    required = {live for live, _ in live_fields_in(install.values) if is_required(live)}
    guaranteed = {LiveField("labels", key) for key in selected_labels(install.deployment.cluster)}
    return sorted(required - guaranteed)


def missing_name(live: LiveField) -> str:
    """The name of the values that do not exist. An operator reads it in the engine's error."""
    key = re.sub(r"[^A-Za-z0-9.-]", "_", live.key)
    return f"{MISSING_PREFIX}{live.field.removesuffix('s')}-{key}"
