"""Pair the deployments of two estates: what each cluster had of a service, and what it has."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from gitopsmith.analysis.compare.slices import EntryPair, Slice
from gitopsmith.engines.addresses import paired, renamed_services
from gitopsmith.problems.problem import GitopsmithError, Problem
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Cluster
from gitopsmith.spec.variants import Axes


class DeploymentPair(NamedTuple):
    """A service on an entry or a variant, by their latest names. None where it is not there."""

    cluster: str
    service: str
    old: Deployment | None
    new: Deployment | None


class SlicePairs(NamedTuple):
    """The pairs of some clusters of one entry."""

    clusters: Slice
    pairs: list[DeploymentPair]


def deployment_pairs(old: Estate, new: Estate) -> Iterator[DeploymentPair]:
    """Each deployment that may differ, cluster by cluster, following renamed entries and services.

    For speed, `old` may leave out services that are known to be the same. They are passed over.
    Where a group's selector has changed, a variant has a pair for each one that it comes from.
    """
    for _, pairs in pairs_by_slice(old, new):
        yield from pairs


def pairs_by_slice(old: Estate, new: Estate) -> Iterator[SlicePairs]:
    """The `deployment_pairs`, with the clusters that they are for."""
    new_names = renamed_services(old.spec, new.spec)
    for old_name, new_name in paired(old.spec, new.spec):
        was, now = old.spec.entries.get(old_name), new.spec.entries.get(new_name)
        if (was and was.label_groups) or (now and now.label_groups):
            yield from _variant_pairs(old, new, EntryPair(was, now), new_names)
            continue
        before = {
            new_names.get(service, service): deployment
            for service, deployment in old.clusters.get(old_name, {}).items()
        }
        after = new.clusters.get(new_name, {})
        entry = new_name or old_name
        pairs = [
            DeploymentPair(entry, service, before.get(service), after.get(service))
            for service in after | before
            if service not in old.left_out
        ]
        yield SlicePairs(Slice(entry), pairs)


def _variant_pairs(
    old: Estate, new: Estate, entry: EntryPair, new_names: dict[str, str]
) -> list[SlicePairs]:
    """The pairs of an entry's variants, by the groups that change a service on either side."""
    old_names = {name: name for name in new.spec.services}
    old_names |= {new_names.get(name, name): name for name in old.spec.services}
    by_slice: dict[Slice, list[DeploymentPair]] = {}
    for service, old_service in old_names.items():
        if old_service in old.left_out:
            continue
        old_axes = _axes(old, entry.old, old_service)
        for clusters in entry.slices(old_axes, _axes(new, entry.new, service)):
            old_variant, new_variant = entry.variants(clusters)
            before = old.deployment_on(old_variant, old_service) if old_variant else None
            after = new.deployment_on(new_variant, service) if new_variant else None
            if before or after:
                pair = DeploymentPair(clusters.name, service, before, after)
                by_slice.setdefault(clusters, []).append(pair)
    in_order = sorted(by_slice, key=lambda clusters: (len(clusters.inside), clusters.name))
    return [SlicePairs(clusters, by_slice[clusters]) for clusters in in_order]


def _axes(estate: Estate, entry: Cluster | None, service: str) -> Axes:
    return estate.axes.get((entry, service), ()) if entry else ()


@contextmanager
def blamed_on(revision: str) -> Iterator[None]:
    """Mark a block's errors with a revision, so that nobody looks for them in today's files."""
    try:
        yield
    except GitopsmithError as failure:
        errors = (problem for problem in failure.problems if problem.severity == "error")
        marked = (replace(error, message=f"at {revision}: {error.message}") for error in errors)
        help = "name a commit without these errors"
        summary = Problem(f"cannot compare with {revision}", help=help)
        raise GitopsmithError(*marked, summary) from None
