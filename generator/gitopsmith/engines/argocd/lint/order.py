"""Waves and steps of a set that put nothing in order."""

from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import at, list_at, map_at, place_of, text_at, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.scan import ApplicationSet, ArgoScan
from gitopsmith.engines.argocd.write.apps import WAVE
from gitopsmith.problems.rule import Finding, Rule

Labels = dict[str, str]


ORDER_NOOP = Rule(
    "order-noop",
    "warning",
    "A wave or a step of a set puts nothing in order.",
    """A `sync-wave` in a set's template, a `RollingSync` step that selects nothing, or steps
    without `type: RollingSync`. Order the rows with steps that match the template's labels.""",
)


def check(scan: ArgoScan) -> Iterator[Finding]:
    for each in scan.sets:
        if not each.kustomized_by:
            yield from _waves(each)
            yield from _steps(each)


def _waves(found: ApplicationSet) -> Iterator[Finding]:
    nodes = [at(found.node, "spec.template"), *(each.node for each in found.applications)]
    annotations = (at(node, "metadata.annotations") for node in nodes)
    if marked := next((each for each in annotations if each and each.get(WAVE)), None):
        message = "a wave orders the objects of one sync, and no sync makes a set's Applications"
        help = "drop it, or move it to the set's own metadata; RollingSync orders a set's rows"
        yield ORDER_NOOP.at(marked.keys[WAVE].place, message, help)


def _steps(found: ApplicationSet) -> Iterator[Finding]:
    steps = list_at(found.node, "spec.strategy.rollingSync.steps")
    if steps and text_at(found.node, "spec.strategy.type") != "RollingSync":
        place = place_of(found.node, "spec.strategy.rollingSync")
        message = "these steps are ignored, and all Applications sync at once"
        yield ORDER_NOOP.at(place, message, "set the strategy's type: RollingSync")
    elif steps:
        labelled = _labels(found)
        # With clusters, a step may well wait for one that is yet to come.
        generators = walk(at(found.node, "spec.generators"))
        is_open = bool(found.unknown) or any("clusters" in trail for trail, _ in generators)
        for step in steps if labelled else ():
            terms = list_at(step, "matchExpressions")
            if not any(all(_may_hold(x, labels, is_open) for x in terms) for labels in labelled):
                message = "this step selects no Application, so it orders nothing"
                help = "it matches the labels of the template's metadata; set them there"
                yield ORDER_NOOP.at(place_of(step, "matchExpressions"), message, help)


def _labels(found: ApplicationSet) -> list[Labels]:
    """Of each Application. None at all, if a patch may give labels that are not seen here."""
    is_patched = "labels" in text_at(found.node, "spec.templatePatch")
    if is_patched or found.failure:
        return []
    nodes = [each.node for each in found.applications or filter(None, [found.sketch])]
    return [{k: x.text for k, x in map_at(node, "metadata.labels").items()} for node in nodes]


def _may_hold(term: Node, labels: Labels, is_open: bool) -> bool:
    key, wants = text_at(term, "key"), text_at(term, "operator") == "In"
    if key not in labels:
        return not wants or any("{{" in each for each in labels)
    return is_open or (labels[key] in [each.text for each in list_at(term, "values")]) == wants
