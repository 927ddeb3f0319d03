"""All that one cluster gets, rendered. Several entries of the spec may stand for that cluster."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, TypeVar

from gitopsmith import engines
from gitopsmith.base.meter import Progress
from gitopsmith.commands.check.charts import ChartFacts, facts_of
from gitopsmith.commands.check.kubernetes import KubernetesApi, api_of
from gitopsmith.commands.check.schemas import Crd, Elsewhere
from gitopsmith.kube.object import CLUSTER_SCOPED
from gitopsmith.problems.problem import Problem
from gitopsmith.problems.rule import Finding
from gitopsmith.render.cache import Cache
from gitopsmith.render.live import stand_in
from gitopsmith.render.objects import RenderedObject
from gitopsmith.render.renderer import ClusterFacts, Renderer, RenderResult
from gitopsmith.render.work import RenderPool
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.scope import ServiceScope

T = TypeVar("T")
SiteName = tuple[str, str]


class CheckedEstate:
    """A spec at one commit. `versions` has the version of Kubernetes of each cluster entry."""

    def __init__(self, estate: Estate, versions: dict[str, str]) -> None:
        self.estate = estate
        self.versions = versions
        self.elsewhere = Elsewhere(estate.spec)
        self.engine = estate.spec.project.engine
        self.rendering = engines.named(self.engine).rendering()
        self._cluster_scope = cache(estate.scope)

    def scope(self, deployment: Deployment) -> ServiceScope:
        """The scope that a deployment was resolved in. It still has layers and unused values."""
        scope = self._cluster_scope(deployment.cluster.name).service(deployment.service.name)
        assert scope
        return scope


@dataclass(frozen=True, eq=False)
class RenderedDeployment:
    deployment: Deployment
    target: ClusterFacts
    facts: ChartFacts | None
    outcome: RenderResult

    @property
    def api(self) -> KubernetesApi:
        return api_of(self.target.kube_version)

    @property
    def failures(self) -> list[Problem]:
        return [problem for problem in self.outcome.problems if problem.severity == "error"]


class Hit(NamedTuple):
    """A finding, and the deployment that has it. Equal findings are joined in the report."""

    deployment: Deployment
    finding: Finding
    loss_key: str = ""  # if --allow-removal can accept it


class Applied(NamedTuple):
    """An object on a cluster."""

    result: RenderedDeployment
    part: str
    object: RenderedObject
    namespace: str  # empty if its kind has none

    @property
    def deployment(self) -> Deployment:
        return self.result.deployment

    @property
    def identity(self) -> tuple[str, str, str, str]:
        return self.object.group, self.object.kind, self.namespace, self.object.name


class RenderedCluster:
    """The objects of one cluster, its CRDs by group and kind, and the `providers` of those."""

    def __init__(
        self,
        checked: CheckedEstate,
        results: list[RenderedDeployment],
        crd_of: Callable[[RenderedObject], Crd],
    ) -> None:
        self.results = results
        self.elsewhere = checked.elsewhere
        self.rendering = checked.rendering
        self.crds = {crd.defined_kind: crd for crd in self.elsewhere.crds}
        self.crds_from_elsewhere = set(self.crds)
        self.providers: dict[tuple[str, str], list[Applied]] = {}
        unplaced = [
            Applied(result, part, rendered, namespace="")
            for result in results
            for part, objects in result.outcome.parts.items()
            for rendered in objects
        ]
        for applied in unplaced:
            if kind := applied.object.defined_kind:
                self.crds[kind] = crd_of(applied.object)
                self.providers.setdefault(kind, []).append(applied)
        self.objects = list(map(self._in_its_namespace, unplaced))

    def _in_its_namespace(self, applied: Applied) -> Applied:
        rendered = applied.object
        crd = self.crds.get((rendered.group, rendered.kind))
        is_namespaced = crd.is_namespaced if crd else not CLUSTER_SCOPED.fullmatch(rendered.kind)
        namespace = rendered.namespace or applied.deployment.settings.namespace
        return applied._replace(namespace=namespace) if is_namespaced else applied

    def apis_from_others(self, result: RenderedDeployment) -> set[str]:
        """The APIs that a deployment's chart may test for, and that other services bring."""
        if not result.facts or not result.facts.may_ask_for:
            return set()
        apis: set[str] = set()
        for kind, providers in self.providers.items():
            if any(provider.result is not result for provider in providers):
                apis |= self.crds[kind].capabilities & result.facts.may_ask_for
        return apis


class ClusterRenderer:
    """Renders whole clusters for one run of `check`, in parallel and through the cache."""

    def __init__(self, pool: RenderPool, progress: Progress) -> None:
        self._pool = pool
        self._progress = progress
        self._cache = Cache()
        self.for_engine = cache(lambda engine: Renderer(engine, pool, self._cache))
        self._crd_of = cache(Crd)

    def in_parallel(self, label: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
        if not tasks:
            return []
        with self._progress(label, len(tasks)) as advance:
            return self._pool.each(operator.call, tasks, advance)

    def render_sites(
        self, label: str, checked: CheckedEstate, names: set[SiteName]
    ) -> dict[SiteName, RenderedCluster]:
        tasks = [
            partial(self._render, checked, deployment, set())
            for deployment in checked.estate.deployments
            if deployment.cluster.site in names
        ]
        results = self.in_parallel(label, tasks)
        sites = self._by_site(checked, results)
        # Only now is it known which CRDs a chart would find.
        retries = {}
        for result in results:
            apis = sites[result.deployment.cluster.site].apis_from_others(result)
            if not apis.issubset(result.target.api_versions):
                retries[result] = partial(self._render, checked, result.deployment, apis)
        if not retries:
            return sites
        redone = dict(zip(retries, self.in_parallel(label, [*retries.values()]), strict=True))
        return self._by_site(checked, [redone.get(result, result) for result in results])

    def _by_site(
        self, checked: CheckedEstate, results: list[RenderedDeployment]
    ) -> dict[SiteName, RenderedCluster]:
        groups: dict[SiteName, list[RenderedDeployment]] = {}
        for result in results:
            groups.setdefault(result.deployment.cluster.site, []).append(result)
        return {name: RenderedCluster(checked, groups[name], self._crd_of) for name in groups}

    def _render(
        self, checked: CheckedEstate, deployment: Deployment, custom_apis: set[str]
    ) -> RenderedDeployment:
        renderer = self.for_engine(checked.engine)
        chart = renderer.chart_of(deployment.settings)
        facts = self._pool.once(facts_of, chart, cache=self._cache) if chart else None
        if facts:
            custom_apis = custom_apis.union(filter(checked.elsewhere.serves, facts.may_ask_for))
        version = checked.versions[deployment.cluster.name]
        apis = self._pool.once(api_of, version).capabilities, *sorted(custom_apis)
        target = ClusterFacts(stand_in(deployment.cluster), version, apis)
        return RenderedDeployment(deployment, target, facts, renderer.render(deployment, target))
