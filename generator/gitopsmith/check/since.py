"""Which deployments have changed since a commit, in anything that `check` looks at."""

from itertools import product

from gitopsmith.check.policies import Policies, reads_shared
from gitopsmith.check.sites import Side, SiteName
from gitopsmith.engines.parts import objects_of
from gitopsmith.engines.tree import unordered
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Cluster, Policy

_Name = tuple[SiteName, str, str]


def name_of(deployment: Deployment) -> _Name:
    return deployment.cluster.site, deployment.cluster.name, deployment.service.name


def changes(old: Side, new: Side) -> tuple[set[Deployment], set[SiteName]]:
    """The new and changed deployments, and the clusters where any comes, changes or goes."""
    before = {name_of(each): each for each in old.estate.deployments}
    engines = {side.estate.spec.project.engine for side in (old, new)}
    is_alike = len(engines) == 1 and old.elsewhere.same(new.elsewhere)
    was, now = _Inputs(old), _Inputs(new)
    changed = set()
    for deployment in new.estate.deployments:
        earlier = before.pop(name_of(deployment), None)
        if not (is_alike and earlier and _same(was.of(earlier), now.of(deployment))):
            changed.add(deployment)
    return changed, {each.cluster.site for each in (*changed, *before.values())}


def earlier_sites(old: Side, new: Side) -> dict[SiteName, SiteName]:
    """What each was called then. A selector stands for the same clusters under any name."""
    before, now = old.estate.spec.clusters, new.estate.spec.clusters
    names = {each.site: each.site for each in now.values()}
    for was, each in product(before.values(), now.values()) if before.keys() - now.keys() else ():
        is_renamed = was.name not in now and each.name not in before
        if is_renamed and each.selector is not None and _address(was) == _address(each):
            names[each.site] = was.site
    return names


def _address(entry: Cluster) -> tuple[object, str]:
    return unordered(entry.selector), entry.workspace


class _Inputs:
    def __init__(self, side: Side) -> None:
        self._side, self._policies = side, Policies(side.estate)

    def of(self, deployment: Deployment) -> list[object]:
        settings, cluster = deployment.settings, deployment.cluster
        rules = [each for each in self._side.estate.spec.rules.values() if each.goes_to(cluster)]
        parts = ("secrets", "manifestsBefore", "manifests")
        return [
            self._side.versions[cluster.name],
            settings.namespace,
            settings.value,
            deployment.values,
            settings.local_chart and settings.local_chart.files,
            settings.kustomization and settings.kustomization.files,
            [len(objects_of(deployment, part)) for part in parts],
            list(map(_meaning, rules)),
            rules and cluster.groups,
            any(map(reads_shared, rules)) and self._policies.shared(deployment),
            *(each.body for part in parts for each in objects_of(deployment, part)),
        ]


def _meaning(policy: Policy) -> tuple[object, ...]:
    return policy.name, policy.kinds, policy.assertion.text, policy.message, policy.severity


def _same(old: list[object], new: list[object]) -> bool:
    return len(old) == len(new) and all(
        a.same(b) if isinstance(a, Value) and isinstance(b, Value) else a == b
        for a, b in zip(old, new, strict=True)
    )
