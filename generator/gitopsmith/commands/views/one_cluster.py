"""The one cluster that `render` is asked for, and all that it gets."""

from dataclasses import replace

from gitopsmith.analysis.cluster_choice import ClusterChoice
from gitopsmith.analysis.data import select_chosen
from gitopsmith.analysis.variants import chosen_variants, is_as_plain
from gitopsmith.commands.views.graph import waves
from gitopsmith.problems.problem import error, some
from gitopsmith.render.live import LiveValues, live_cluster
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Cluster, Spec


def one_cluster(
    spec: Spec, choice: ClusterChoice, given: LiveValues
) -> tuple[Cluster, LiveValues | None]:
    """The variant that has all the cluster's label groups, and its live values.

    A group or a stage will do if its clusters are all of one entry.
    """
    variants = [share.variant for share in choice.shares.values()]
    if len(variants) > 1:
        names = some((variant.name for variant in variants), 12)
        raise error(f"{choice.typed} stands for several clusters", help=f"name one of {names}")
    case, live = live_cluster(spec, variants[0], given)
    outside = [group for group in case.label_groups if group not in case.chosen]
    if not choice.meets(case, outside):
        message = f"a cluster of {case.name} belongs to an earlier stage than {choice.typed}"
        raise error(message, help=f"render it with --cluster {case.name}")
    return case, live


def deployments_in_order(estate: Estate, case: Cluster, service: str | None) -> list[Deployment]:
    """What a cluster gets, each after those that it waits for.

    Each is a copy on the cluster's own variant, which has the Kubernetes version of its groups.
    """
    chosen = select_chosen(estate, service, ClusterChoice.exactly(case))[case.name]
    order = waves({name: deployment.depends_on for name, deployment in chosen.items()})
    return [replace(chosen[name], cluster=case) for wave in order for name in wave]


def other_variants(
    estate: Estate, choice: ClusterChoice, case: Cluster, service: str | None
) -> list[str]:
    """The names of the chosen variants that have a label group which the cluster lacks."""
    services = estate.spec.made_by.get(service, [service]) if service else estate.spec.services
    names = (
        choice.narrowed(variant).name
        for name in services
        for variant in chosen_variants(estate, choice, case.entry, name)
        if not is_as_plain(variant, case)
    )
    return list(dict.fromkeys(names))
