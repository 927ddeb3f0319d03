"""All that one cluster gets, rendered, and the user's own lines that each object leads back to.

A site is one cluster, for which several entries of the spec may stand.
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import takewhile
from typing import NamedTuple, TypeVar

from gitopsmith import engines
from gitopsmith.base.groups import grouped
from gitopsmith.base.meter import Progress
from gitopsmith.base.place import File, Place
from gitopsmith.base.trees import TreePath, children, descend, descendants, find
from gitopsmith.base.yaml.nodes import map_at, text_of, walk
from gitopsmith.base.yaml.tags import TAGS
from gitopsmith.commands.check.charts import ChartFacts, facts_of
from gitopsmith.commands.check.kubernetes import KubernetesApi, api_of
from gitopsmith.commands.check.schemas import Crd, Elsewhere
from gitopsmith.engines.contents import in_kustomization
from gitopsmith.kube.object import CLUSTER_SCOPED
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems
from gitopsmith.problems.rule import Finding
from gitopsmith.render.live import stand_in
from gitopsmith.render.objects import RenderedObject
from gitopsmith.render.renderer import ClusterFacts, Renderer, RenderResult
from gitopsmith.render.work import Cache, RenderPool
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.scope import ServiceScope
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Site

T = TypeVar("T")
_crd_of = lru_cache(maxsize=4096)(Crd)  # clusters share most of their CRDs
_resources_of = lru_cache(maxsize=16)(in_kustomization)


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
    api: KubernetesApi
    target: ClusterFacts
    facts: ChartFacts | None
    outcome: RenderResult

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

    @property
    def place(self) -> Place:
        manifest = self.object.manifest
        return key_place(manifest, ["kind"]) if manifest else self.deployment.service.place

    def place_of(self, path: TreePath) -> Place:
        """The place of a field or, in a chart's object, of the value that is most likely in it."""
        if manifest := self.object.manifest:
            return key_place(manifest, path)
        return _in_kustomization(self, path) or _in_values(self, path) or self.place

    @property
    def origin(self) -> str:
        """Help that names the object's template, since a chart's file is no place of the user's."""
        return f"it comes from {self.object.template}" if self.object.template else ""


class RenderedCluster:
    """The objects of one cluster, its CRDs by group and kind, and the `providers` of those."""

    def __init__(self, checked: CheckedEstate, results: list[RenderedDeployment]) -> None:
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
                self.crds[kind] = _crd_of(applied.object)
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

    def in_parallel(self, label: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
        if not tasks:
            return []
        with self._progress(label, len(tasks)) as advance:
            return self._pool.each(operator.call, tasks, advance)

    def render_sites(
        self, label: str, checked: CheckedEstate, names: set[Site]
    ) -> dict[Site, RenderedCluster]:
        tasks = [
            partial(self._render, checked, deployment, set())
            for deployment in checked.estate.deployments
            if deployment.cluster.site in names
        ]
        results = self.in_parallel(label, tasks)
        sites = _by_site(checked, results)
        # Only now is it known which CRDs a chart would find.
        retries = {}
        for result in results:
            apis = sites[result.deployment.cluster.site].apis_from_others(result)
            if not apis.issubset(result.target.api_versions):
                retries[result] = partial(self._render, checked, result.deployment, apis)
        if not retries:
            return sites
        redone = dict(zip(retries, self.in_parallel(label, [*retries.values()]), strict=True))
        return _by_site(checked, [redone.get(result, result) for result in results])

    def _render(
        self, checked: CheckedEstate, deployment: Deployment, custom_apis: set[str]
    ) -> RenderedDeployment:
        renderer = self.for_engine(checked.engine)
        chart = renderer.chart_of(deployment.settings)
        facts = self._pool.once(facts_of, chart, cache=self._cache) if chart else None
        if facts:
            custom_apis = custom_apis.union(filter(checked.elsewhere.serves, facts.may_ask_for))
        version = checked.versions[deployment.cluster.name]
        api = self._pool.once(api_of, version)
        apis = api.capabilities, *sorted(custom_apis)
        target = ClusterFacts(stand_in(deployment.cluster), version, apis)
        outcome = renderer.render(deployment, target)
        return RenderedDeployment(deployment, api, target, facts, outcome)


def _by_site(
    checked: CheckedEstate, results: list[RenderedDeployment]
) -> dict[Site, RenderedCluster]:
    groups = grouped((result.deployment.cluster.site, result) for result in results)
    return {name: RenderedCluster(checked, group) for name, group in groups.items()}


def key_place(top: Value, path: Sequence[str]) -> Place:
    """The place of a path's last key, or else of the last key on the way that is written."""
    value, rest = descend(top, path, children)
    reached = path[: len(path) - len(rest)]
    # Inside a map that a reference has brought, the key stands where that map is defined.
    source: Value | None = value
    while source is not None:
        node = source.node
        if place := _places_of_keys(node.file).get((*reached[-1:], node.line, node.column)):
            return place
        source = source.sources[0] if source.sources else None
    return value.place


@lru_cache(maxsize=16)
def _places_of_keys(file: File) -> dict[tuple[object, ...], Place]:
    """Each key's place, by its text and its value's start. A merged map has lost some of those."""
    places: dict[tuple[object, ...], Place] = {}
    with suppress(GitopsmithError):  # it is the text of a `!file`
        for document in read_documents(file.text.encode(), file.name, Problems(), TAGS):
            for _, node in walk(document):
                for key, child in map_at(node).items():
                    places[key, child.line, child.column] = node.keys[key].place._replace(file=file)
    return places


def _in_kustomization(applied: Applied, path: TreePath) -> Place | None:
    kustomization = applied.deployment.settings.kustomization
    if not kustomization or not path:
        return None
    resources, may_drop_any = _resources_of(kustomization)
    if may_drop_any:
        return None
    for resource in resources:
        # kustomize may have added to the object's name.
        if resource.kind == applied.object.kind and resource.name in applied.object.name:
            parent = find(resource.node, path[:-1], children)
            if parent and path[-1] in parent.keys:
                return parent.keys[path[-1]].place
    return None


def _in_values(applied: Applied, path: TreePath) -> Place | None:
    """The place of the value that equals an object's field, and whose path ends most like it."""
    data, rest = descend(applied.object.body, path, children)
    if rest:
        return None

    def common_end(value_path: TreePath) -> int:
        pairs = zip(reversed(value_path), reversed(path), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    values = applied.deployment.values
    equal = [value_path for value_path, value in descendants(values) if _is_equal(value, data)]
    best = max(equal, key=common_end, default=())
    # A lone match may have another name, unless it is too common a value to tell by.
    if common_end(best) or (len(equal) == 1 and data not in (0, 1, "", {}, [])):
        return key_place(values, best)
    return None


def _is_equal(value: Value, data: object) -> bool:
    if isinstance(data, dict | list):
        return type(value.data) is type(data) and bool(value.plain() == data)
    return not isinstance(value.data, dict | list) and text_of(value.data) == text_of(data)
