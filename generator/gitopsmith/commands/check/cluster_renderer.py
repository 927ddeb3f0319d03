"""Render all that some clusters get, each chart with the APIs that it would find there."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, TypeVar

from gitopsmith.analysis.reach import Reach, simplified
from gitopsmith.base.groups import grouped
from gitopsmith.base.meter import Progress
from gitopsmith.commands.check.charts import facts_of
from gitopsmith.commands.check.kubernetes import api_of
from gitopsmith.commands.check.sites import CheckedEstate, RenderedDeployment, by_site
from gitopsmith.render.live import stand_in
from gitopsmith.render.renderer import ClusterFacts, Renderer
from gitopsmith.render.work import Cache, RenderPool
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.model import Cluster

T = TypeVar("T")
_MOST_API_CASES = 16  # of one deployment


class _ApiCase(NamedTuple):
    """Some of a deployment's clusters, and the APIs that other services bring to them."""

    reach: Reach
    apis: frozenset[str] = frozenset()
    is_sampled: bool = False


def _api_cases(reach: Reach, brought: dict[frozenset[str], list[Reach]]) -> list[_ApiCase]:
    """A reach, split by the APIs that its clusters have.

    Past a limit, each further API is tried only on the clusters that have none of the others.
    """
    cases = [_ApiCase(reach)]
    by_place = grouped((tuple(simplified(reaches)), apis) for apis, reaches in brought.items())
    for reaches, api_sets in by_place.items():
        apis = frozenset[str]().union(*api_sets)
        finer = []
        for case in cases:
            if not (lacking := case.reach.without(reaches)):
                finer.append(case._replace(apis=case.apis | apis))
            elif not any(map(case.reach.meets, reaches)):
                finer.append(case)
            elif len(cases) >= _MOST_API_CASES and case is not cases[0]:
                finer.append(case._replace(is_sampled=True))
            else:
                finer += (case._replace(reach=part) for part in lacking)
                having = case.reach.without(lacking)
                finer += (case._replace(reach=part, apis=case.apis | apis) for part in having)
        cases = finer
    return cases


class ClusterRenderer:
    """Renders whole clusters for one run of `check`, in parallel and through the cache."""

    def __init__(self, pool: RenderPool, progress: Progress) -> None:
        self._pool = pool
        self._progress = progress
        self._cache = Cache()
        self.for_engine = cache(lambda engine: Renderer(engine, pool, self._cache))

    def in_parallel(self, label: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
        if not tasks:
            return []
        with self._progress(label, len(tasks)) as advance:
            return self._pool.each(operator.call, tasks, advance)

    def render_entries(
        self, label: str, checked: CheckedEstate, reaches: Mapping[Cluster, Reach]
    ) -> list[RenderedDeployment]:
        """All that some clusters get. `reaches` must have every entry of their sites."""
        tasks = []
        for deployment in checked.estate.deployments:
            chosen = reaches.get(deployment.cluster.entry)
            if chosen and (reach := Reach.of(deployment).shared_with(chosen)):
                for part, version in checked.versions_in(reach):
                    tasks.append(
                        partial(self._render, checked, deployment, version, _ApiCase(part))
                    )
        results = self.in_parallel(label, tasks)
        # Only now is it known which CRDs a chart would find.
        sites = by_site(checked, results)
        retries: list[tuple[RenderedDeployment, _ApiCase]] = []
        for result in results:
            if brought := sites[result.reach.entry.site].apis_from_others(result):
                retries += ((result, case) for case in _api_cases(result.reach, brought))
        tasks = [partial(self._render_again, checked, result, case) for result, case in retries]
        pairs = zip(retries, self.in_parallel(label, tasks), strict=True)
        redone = grouped((result, again) for (result, _), again in pairs)
        return [final for result in results for final in redone.get(result, [result])]

    def _render_again(
        self, checked: CheckedEstate, result: RenderedDeployment, case: _ApiCase
    ) -> RenderedDeployment:
        if case.apis:
            result = self._render(checked, result.deployment, result.target.kube_version, case)
        return replace(result, reach=case.reach, is_sampled=case.is_sampled)

    def _render(
        self, checked: CheckedEstate, deployment: Deployment, version: str, case: _ApiCase
    ) -> RenderedDeployment:
        renderer = self.for_engine(deployment.settings.engine)
        custom_apis = case.apis
        chart = renderer.chart_of(deployment.settings)
        facts = self._pool.once(facts_of, chart, cache=self._cache) if chart else None
        if facts:
            custom_apis = custom_apis.union(filter(checked.elsewhere.serves, facts.may_ask_for))
        api = self._pool.once(api_of, version)
        apis = api.capabilities, *sorted(custom_apis)
        target = ClusterFacts(stand_in(deployment.cluster), version, apis)
        outcome = renderer.render(deployment, target)
        return RenderedDeployment(deployment, case.reach, api, target, facts, outcome)
