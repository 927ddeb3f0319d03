"""The holds of an estate, for the views that mark them."""

from collections.abc import Iterable
from typing import NamedTuple

from gitopsmith.analysis.cluster_choice import ClusterChoice
from gitopsmith.analysis.tables import MOST_NAMES, ClusterNames
from gitopsmith.analysis.variants import described
from gitopsmith.base.groups import grouped
from gitopsmith.problems.problem import printable, some
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Spec


class Hold(NamedTuple):
    cluster: str
    service: str
    reason: str | None  # None for a variant that is free, though a plainer one is held


def holds_in(estate: Estate, choice: ClusterChoice, deployments: list[Deployment]) -> list[Hold]:
    """The holds on some chosen deployments. Variants that agree share a name."""
    held = {deployment.service for deployment in deployments if deployment.settings.hold}
    of_held = (deployment for deployment in deployments if deployment.service in held)
    reasons = described(
        estate, choice, of_held, lambda deployment: deployment.settings.hold or None
    )
    return [
        Hold(cluster, service, reason)
        for service, by_cluster in reasons.items()
        for cluster, reason in by_cluster.items()
    ]


def hold_lines(spec: Spec, holds: Iterable[Hold]) -> list[str]:
    """Each reason once, below the services and clusters that are held for it."""
    names = ClusterNames(spec, MOST_NAMES)
    lines = []
    for reason, held in grouped((hold.reason, hold) for hold in dict.fromkeys(holds)).items():
        reach = grouped((hold.service, hold.cluster) for hold in held)
        services_on = grouped((names(reach[service]), service) for service in reach)
        for where, services in services_on.items():
            lines.append(
                f"{'held' if reason else 'not held'}: {some(services, MOST_NAMES)} on {where}"
            )
        lines += (f"  {line}" for line in hide(reason or "").splitlines())
    return list(map(printable, lines))
