"""Which deployments of two estates are to be compared with each other."""

from collections.abc import Iterator
from typing import NamedTuple

from gitopsmith.engines.addresses import paired, renamed_services
from gitopsmith.resolve.estate import Deployment, Estate


class DeploymentPair(NamedTuple):
    """A service on a cluster entry, by their latest names. A side is None where it is not there."""

    cluster: str
    service: str
    old: Deployment | None
    new: Deployment | None


def deployment_pairs(old: Estate, new: Estate) -> Iterator[DeploymentPair]:
    """Each deployment that may differ, cluster by cluster, following renamed entries and services.

    For speed, `old` may leave out services that are known to be the same. They are passed over.
    """
    new_names = renamed_services(old.spec, new.spec)
    for old_entry, new_entry in paired(old.spec, new.spec):
        before = {
            new_names.get(service, service): deployment
            for service, deployment in old.clusters.get(old_entry, {}).items()
        }
        after = new.clusters.get(new_entry, {})
        for service in after | before:
            if service not in old.left_out:
                entry = new_entry or old_entry
                yield DeploymentPair(entry, service, before.get(service), after.get(service))
