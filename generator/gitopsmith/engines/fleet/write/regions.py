"""The clusters of one selector entry that label a namespace, as selectors that need no order.

Several services may label it, each on its own variants. The combinations of all their label groups
would be too many, so each service adds selectors of its own, which may overlap with the others'.
"""

from collections.abc import Iterator
from dataclasses import replace

from gitopsmith.kube.selector import Selector, can_match
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Cluster
from gitopsmith.spec.variants import selectors_of, telling_axes, within

Labels = dict[str, str]  # of a namespace
_OPPOSITE = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}


def labelled_regions(estate: Estate, labelling: list[Deployment]) -> dict[Cluster, Labels]:
    """The labels that some deployments of one entry give their namespace, by where they do so.

    Each key is the entry, or a copy of it with a narrower selector. Two that overlap agree.
    """
    entry = labelling[0].cluster.entry
    regions: dict[Selector, Labels] = {}
    for service in dict.fromkeys(deployment.service.name for deployment in labelling):
        for selector, labels in _regions_of(estate, entry, service):
            if not any(wider.covers(selector) for wider in regions):
                regions = {old: given for old, given in regions.items() if not selector.covers(old)}
                regions[selector] = labels
    clusters = {}
    for number, (selector, labels) in enumerate(regions.items(), 1):
        if selector.covers(entry.labels_asked):
            return {entry: labels}
        name = f"{entry.name}+{number}"
        clusters[replace(entry, name=name, selector=selector.as_data(), variant_of=entry)] = labels
    return clusters


def lies_within(deployment: Deployment, regions: list[Cluster]) -> bool:
    """Whether each cluster of a deployment is in one of some regions of its entry."""
    variant = deployment.cluster
    outside = selectors_of(variant.entry, deployment.outside)
    outside += (region.labels_asked for region in regions)
    return not can_match([variant.labels_asked], outside)


def _regions_of(estate: Estate, entry: Cluster, service: str) -> Iterator[tuple[Selector, Labels]]:
    """The selectors of the clusters on which one service labels its namespace."""
    labels_on = {
        variant: deployment.namespace_labels if deployment else None
        for variant, deployment in estate.variants_of(entry, service).items()
    }
    axes = telling_axes(estate.axes.get((entry, service), ()), labels_on)
    coarser = {within(variant, axes): labels for variant, labels in labels_on.items() if labels}
    for variant, labels in coarser.items():
        selectors = [variant.labels_asked]
        for group in selectors_of(entry, (name for name in axes if name not in variant.chosen)):
            selectors = [rest for selector in selectors for rest in _without(selector, group)]
        for selector in selectors:
            yield selector, labels


def _without(selector: Selector, excluded: Selector) -> list[Selector]:
    """Selectors that together match all that one does, less what another matches."""
    if not selector.overlaps(excluded):
        return [selector]
    opposites = (term._replace(operator=_OPPOSITE[term.operator]) for term in excluded.requirements)
    narrower = (Selector((*selector.requirements, opposite)) for opposite in opposites)
    return [candidate for candidate in narrower if can_match([candidate])]
