"""All that one cluster gets, rendered. Several entries of the spec may stand for that cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeVar

from gitopsmith import engines
from gitopsmith.commands.check.charts import Facts, facts_of
from gitopsmith.commands.check.crds import Crd, Elsewhere
from gitopsmith.commands.check.kubernetes import Api, api_of
from gitopsmith.kube.object import CLUSTER_SCOPED, CRD
from gitopsmith.problems.problem import Problem
from gitopsmith.problems.rule import Finding
from gitopsmith.render.cache import Cache
from gitopsmith.render.live import stand_in
from gitopsmith.render.objects import RenderedObject
from gitopsmith.render.renderer import ClusterFacts, Renderer, RenderResult
from gitopsmith.render.work import RenderPool
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.scope import ClusterScope, ServiceScope

T = TypeVar("T")
Item = TypeVar("Item")
SiteName = tuple[str, str]
# Takes a label and a number of steps, and gives the function that counts one.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


@dataclass(frozen=True, eq=False)
class CheckedEstate:
    """A spec at one commit, with each entry's version of Kubernetes."""

    estate: Estate
    elsewhere: Elsewhere
    versions: dict[str, str]
    _scopes: dict[str, ClusterScope] = field(default_factory=dict)

    def scope(self, deployment: Deployment) -> ServiceScope:
        """For what a deployment no longer knows: its layers, and values that it does not use."""
        cluster = deployment.cluster.name
        if cluster not in self._scopes:
            self._scopes[cluster] = self.estate.scope(cluster)
        scope = self._scopes[cluster].service(deployment.service.name)
        assert scope
        return scope


@dataclass(frozen=True, eq=False)
class Result:
    deployment: Deployment
    target: ClusterFacts
    facts: Facts | None  # of its chart
    outcome: RenderResult

    @property
    def api(self) -> Api:
        return api_of(self.target.kube_version)

    @property
    def failures(self) -> list[Problem]:
        return [each for each in self.outcome.problems if each.severity == "error"]


class Hit(NamedTuple):
    """A finding, and the deployment that has it. Equal findings are joined in the report."""

    deployment: Deployment
    finding: Finding
    loss_key: str = ""  # if --allow-removal can accept it


class Applied(NamedTuple):
    """An object on a cluster."""

    result: Result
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
    def __init__(
        self, side: CheckedEstate, results: list[Result], crd_of: Callable[[RenderedObject], Crd]
    ) -> None:
        self.results, self.elsewhere = results, side.elsewhere
        self.engine = engines.named(side.estate.spec.project.engine)
        self.rendering = self.engine.rendering()
        self.crds = {(each.group, each.kind): each for each in side.elsewhere.crds}
        self.crds_from_elsewhere = set(self.crds)
        self.providers: dict[tuple[str, str], list[Applied]] = {}
        everything = [
            (result, part, rendered)
            for result in results
            for part, objects in result.outcome.parts.items()
            for rendered in objects
        ]
        for result, part, rendered in everything:
            if rendered.kind == CRD:
                crd = crd_of(rendered)
                self.crds[crd.group, crd.kind] = crd
                provider = Applied(result, part, rendered, "")
                self.providers.setdefault((crd.group, crd.kind), []).append(provider)
        self.objects = [
            Applied(result, part, rendered, self._namespace(result, rendered))
            for result, part, rendered in everything
        ]

    def _namespace(self, result: Result, rendered: RenderedObject) -> str:
        crd = self.crds.get((rendered.group, rendered.kind))
        is_namespaced = crd.is_namespaced if crd else not CLUSTER_SCOPED.fullmatch(rendered.kind)
        if not is_namespaced:
            return ""
        return rendered.namespace or result.deployment.settings.namespace

    def capabilities_for(self, result: Result) -> set[str]:
        """The APIs that its chart may test for, and that other services bring."""
        asked = result.facts.may_ask_for if result.facts else frozenset()
        found: set[str] = set()
        for kind, providers in self.providers.items() if asked else ():
            if any(each.result is not result for each in providers):
                found |= self.crds[kind].capabilities & asked
        return found


class ClusterRenderer:
    """Renders whole clusters for one run of `check`, in parallel and through the cache."""

    def __init__(self, work: RenderPool, progress: Progress) -> None:
        self._work, self._progress, self._cache = work, progress, Cache()
        self.for_engine = cache(lambda engine: Renderer(engine, work, self._cache))
        self._crd_of = cache(Crd)

    def each(self, label: str, task: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
        if not items:
            return []
        with self._progress(label, len(items)) as advance:
            return self._work.each(task, items, advance)

    def sites(
        self, label: str, side: CheckedEstate, names: set[SiteName]
    ) -> dict[SiteName, RenderedCluster]:
        deployments = [each for each in side.estate.deployments if each.cluster.site in names]
        results = self.each(label, lambda each: self._render(side, each, set()), deployments)
        sites = self._sites(side, results)
        # Only now is it known which CRDs a chart would find.
        further = {x: sites[x.deployment.cluster.site].capabilities_for(x) for x in results}
        asking = [x for x in results if further[x] - set(x.target.api_versions)]
        again = self.each(label, lambda x: self._render(side, x.deployment, further[x]), asking)
        better = dict(zip(asking, again, strict=True))
        return self._sites(side, [better.get(x, x) for x in results]) if better else sites

    def _sites(self, side: CheckedEstate, results: list[Result]) -> dict[SiteName, RenderedCluster]:
        by_site: dict[SiteName, list[Result]] = {}
        for result in results:
            by_site.setdefault(result.deployment.cluster.site, []).append(result)
        return {name: RenderedCluster(side, own, self._crd_of) for name, own in by_site.items()}

    def _render(self, side: CheckedEstate, deployment: Deployment, further: set[str]) -> Result:
        renderer = self.for_engine(side.estate.spec.project.engine)
        chart = renderer.chart_of(deployment.settings)
        facts = self._work.once(facts_of, chart, cache=self._cache) if chart else None
        version, elsewhere = side.versions[deployment.cluster.name], side.elsewhere
        present = further | {
            api
            for api in (facts.may_ask_for if facts else ())
            if elsewhere.provides(api.partition("/")[0])
            or any(api in crd.capabilities for crd in elsewhere.crds)
        }
        apis = self._work.once(api_of, version).capabilities, *sorted(present)
        target = ClusterFacts(stand_in(deployment.cluster), version, apis)
        return Result(deployment, target, facts, renderer.render(deployment, target))
