"""Which deployments have changed since a commit, in anything that `check` looks at."""

from gitopsmith.analysis.compare.pairs import deployment_pairs
from gitopsmith.commands.check.policies import reads_shared, shared_in
from gitopsmith.commands.check.sites import CheckedEstate, SiteName
from gitopsmith.engines.addresses import paired
from gitopsmith.engines.parts import PLAIN_PARTS, objects_of
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Policy

_Name = tuple[SiteName, str, str]


def name_of(deployment: Deployment) -> _Name:
    return deployment.cluster.site, deployment.cluster.name, deployment.service.name


def changes(old: CheckedEstate, new: CheckedEstate) -> tuple[set[Deployment], set[SiteName]]:
    """The new and changed deployments, and the clusters where any comes, changes or goes."""
    engines = {side.estate.spec.project.engine for side in (old, new)}
    is_alike = len(engines) == 1 and old.elsewhere.same(new.elsewhere)

    def is_unchanged(was: Deployment, now: Deployment) -> bool:
        return name_of(was) == name_of(now) and _same(_inputs(was, old), _inputs(now, new))

    changed: set[Deployment] = set()
    sites: set[SiteName] = set()
    for _, _, was, now in deployment_pairs(old.estate, new.estate):
        if is_alike and was and now and is_unchanged(was, now):
            continue
        sites.update(side.cluster.site for side in (was, now) if side)
        if now:
            changed.add(now)
    return changed, sites


def earlier_sites(old: CheckedEstate, new: CheckedEstate) -> dict[SiteName, SiteName]:
    """What each was called then. A selector stands for the same clusters under any name."""
    before, now = old.estate.spec, new.estate.spec
    names = {each.site: each.site for each in now.clusters.values()}
    for was, name in paired(before, now):
        if was and name and was != name:
            names[now.clusters[name].site] = before.clusters[was].site
    return names


def _inputs(deployment: Deployment, side: CheckedEstate) -> list[object]:
    settings, cluster = deployment.settings, deployment.cluster
    rules = [each for each in side.estate.spec.rules.values() if each.goes_to(cluster)]
    return [
        side.versions[cluster.name],
        settings.namespace,
        settings.value,
        deployment.values,
        settings.local_chart and settings.local_chart.files,
        settings.kustomization and settings.kustomization.files,
        [len(objects_of(deployment, part)) for part in PLAIN_PARTS],
        list(map(_meaning, rules)),
        rules and cluster.groups,
        any(map(reads_shared, rules)) and shared_in(side.scope(deployment)),
        *(each.body for part in PLAIN_PARTS for each in objects_of(deployment, part)),
    ]


def _meaning(policy: Policy) -> tuple[object, ...]:
    return policy.name, policy.kinds, policy.assertion.text, policy.message, policy.severity


def _same(old: list[object], new: list[object]) -> bool:
    return len(old) == len(new) and all(
        a.same(b) if isinstance(a, Value) and isinstance(b, Value) else a == b
        for a, b in zip(old, new, strict=True)
    )
