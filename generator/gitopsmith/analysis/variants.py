"""A service's variants as a reader needs them: stage by stage, or only as far as they differ."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from gitopsmith.analysis.cluster_choice import ClusterChoice, stage_choices
from gitopsmith.base.groups import grouped
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Cluster, Spec
from gitopsmith.spec.variants import axes_on, completed, in_order, telling_axes, variants_by, within

T = TypeVar("T")


class StagedDeployment(NamedTuple):
    """A deployment on the clusters of one stage. `stage` is empty for those in none."""

    cluster: str
    stage: str
    deployment: Deployment


def by_stage(estate: Estate, service: str) -> list[StagedDeployment]:
    """A service's deployments in stage order. One whose clusters span stages stands in each."""
    deployments = estate.deployments_of(service)
    return [
        StagedDeployment(choice.narrowed(deployment.cluster).name, stage, deployment)
        for stage, choice in stage_choices(estate.spec).items()
        for deployment in deployments
        if choice.meets(deployment.cluster, deployment.outside)
    ]


def stage_of_case(spec: Spec, case: Cluster) -> str:
    """The stage of a cluster that is in just a variant's label groups, or "" for none."""
    return next((layer for layer in spec.stage_layers if case.is_in(layer)), "")


def telling_cases(estate: Estate) -> list[Cluster]:
    """Combinations of label groups that between them show every deployment and every stage."""
    cases: dict[Cluster, set[Cluster]] = {}
    choices = stage_choices(estate.spec).values()
    for entry in estate.spec.entries.values():
        shares = [choice.shares[entry] for choice in choices if entry in choice.shares]
        axes = axes_on(entry, {group for share in shares for group in share.variant.chosen})
        cases[entry] = {_case_of(variant, axes) for variant in variants_by(entry, axes)}
    for (entry, service), axes in estate.axes.items():
        cases[entry] |= {_case_of(variant, axes) for variant in estate.variants_of(entry, service)}
    return [case for entry in cases for case in in_order(entry, cases[entry])]


def _case_of(variant: Cluster, axes: Iterable[str]) -> Cluster:
    outside = [group for group in axes if group not in variant.chosen]
    return completed(variant, outside) if variant.label_groups else variant


def chosen_variants(
    estate: Estate, choice: ClusterChoice, entry: Cluster, service: str
) -> dict[Cluster, Deployment | None]:
    """The variants of a service that a chosen cluster can be in. None where it is not deployed."""
    axes = estate.axes.get((entry, service), ())
    return {
        variant: deployment
        for variant, deployment in estate.variants_of(entry, service).items()
        if choice.meets(variant, [group for group in axes if group not in variant.chosen])
    }


def described(
    estate: Estate,
    choice: ClusterChoice,
    deployments: Iterable[Deployment],
    describe: Callable[[Deployment], T | None],
) -> dict[str, dict[str, T | None]]:
    """What is said of some chosen deployments, by service and cluster, as `told_apart` names it."""
    by_pair = grouped(((one.cluster.entry, one.service.name), one) for one in deployments)
    descriptions: dict[str, dict[str, T | None]] = {}
    for (entry, service), variants in by_pair.items():
        by_cluster = descriptions.setdefault(service, {})
        said = {deployment.cluster: describe(deployment) for deployment in variants}
        if variants[0].axes:
            every_variant = chosen_variants(estate, choice, entry, service)
            by_cluster |= told_apart(
                {variant: said.get(variant) for variant in every_variant}, choice
            )
        elif said[entry] is not None:
            by_cluster[choice.narrowed(entry).name] = said[entry]
    return descriptions


def told_apart(outcomes: Mapping[Cluster, T | None], choice: ClusterChoice) -> dict[str, T | None]:
    """The outcomes on one entry's variants, under names with only the groups that change them.

    Of the names, the one with most of a cluster's groups holds for it. So None, for no outcome,
    is kept only where a plainer name would otherwise claim the clusters.
    """
    if not outcomes:
        return {}
    entry = next(iter(outcomes)).entry
    groups = {group for variant in outcomes for group in variant.chosen}
    axes = telling_axes(axes_on(entry, groups), outcomes)
    joined = {within(variant, axes): outcome for variant, outcome in outcomes.items()}
    present = [variant for variant, outcome in joined.items() if outcome is not None]
    return {
        choice.narrowed(variant).name: outcome
        for variant, outcome in joined.items()
        if any(is_as_plain(other, variant) for other in present)
    }


def is_as_plain(variant: Cluster, other: Cluster) -> bool:
    """Whether a variant's label groups are all among another's."""
    return set(variant.chosen) <= set(other.chosen)
