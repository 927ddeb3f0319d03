"""All that one cluster gets, rendered, and the user's own lines that each object leads back to.

A site is one cluster, for which several entries of the spec may stand, or all the clusters of a
selector entry. Those differ by their labels, so each render has the `Reach` that it is for.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import takewhile
from typing import NamedTuple

from gitopsmith import engines
from gitopsmith.analysis.reach import Reach
from gitopsmith.base.groups import grouped
from gitopsmith.base.place import File, Place
from gitopsmith.base.trees import TreePath, children, descend, descendants, find
from gitopsmith.base.yaml.nodes import map_at, text_at, text_of, walk
from gitopsmith.base.yaml.tags import TAGS
from gitopsmith.commands.check.charts import ChartFacts
from gitopsmith.commands.check.kubernetes import KubernetesApi, newest_version
from gitopsmith.commands.check.rule_cases import RuleCases
from gitopsmith.commands.check.schemas import Crd, Elsewhere
from gitopsmith.engines.contents import in_kustomization
from gitopsmith.engines.rendering import Rendering
from gitopsmith.kube.object import CLUSTER_SCOPED
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems
from gitopsmith.problems.rule import Finding
from gitopsmith.render.objects import RenderedObject
from gitopsmith.render.renderer import ClusterFacts, RenderResult
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.scope import ClusterScope, ServiceScope
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Cluster, Site

crd_of = lru_cache(maxsize=4096)(Crd)  # clusters share most of their CRDs
_resources_of = lru_cache(maxsize=16)(in_kustomization)


@cache
def rendering_of(engine: str) -> Rendering:
    return engines.named(engine).rendering()


class CheckedEstate:
    """A spec at one commit.

    `forced` replaces each cluster's version of Kubernetes, and `unstated` fills a missing one.
    """

    def __init__(self, estate: Estate, forced: str | None, unstated: str | None = None) -> None:
        self.estate = estate
        self.elsewhere = Elsewhere(estate.spec)
        self.rule_cases = RuleCases(estate)
        self._forced = forced
        self._unstated = unstated or newest_version()
        self._cluster_scope = cache(partial(ClusterScope, estate.layers))

    def scope(self, deployment: Deployment, reach: Reach | None = None) -> ServiceScope:
        """The scope of a deployment, or of some of its clusters, with layers and unused values."""
        cluster = reach.case if reach else deployment.cluster
        scope = self._cluster_scope(cluster).service(deployment.service.name)
        scope = scope or self._cluster_scope(deployment.cluster).service(deployment.service.name)
        assert scope
        return scope

    def versions_in(self, reach: Reach) -> Iterator[tuple[Reach, str]]:
        """The parts of a reach that each have one version of Kubernetes, with that version."""
        if self._forced:
            yield reach, self._forced
            return
        for name, version in reversed(versions_by_label(reach.entry).items()):
            if inside := reach.in_group(name):
                yield inside, version
                if not (outside := reach.not_in_group(name)):
                    return
                reach = outside
        yield reach, reach.entry.kubernetes or self._unstated


def versions_by_label(entry: Cluster) -> dict[str, str]:
    """The `kubernetes` of each label group that has one. The last that holds a cluster counts."""
    groups = entry.label_groups.items()
    return {name: text for name, group in groups if (text := text_at(group.node, "kubernetes"))}


@dataclass(frozen=True, eq=False)
class RenderedDeployment:
    """A deployment's objects on those of its clusters that agree in Kubernetes and its APIs."""

    deployment: Deployment
    reach: Reach
    api: KubernetesApi
    target: ClusterFacts
    facts: ChartFacts | None
    outcome: RenderResult
    is_sampled: bool = False  # some of its clusters have further APIs that its chart asks for

    @property
    def rendering(self) -> Rendering:
        return rendering_of(self.deployment.settings.engine)

    @property
    def failures(self) -> list[Problem]:
        return [problem for problem in self.outcome.problems if problem.severity == "error"]


class Hit(NamedTuple):
    """A finding, and the deployment that has it. Equal findings are joined in the report."""

    result: RenderedDeployment
    finding: Finding
    loss_key: str = ""  # if --allow-removal can accept it
    reaches: Sequence[Reach] = ()  # if it hits other clusters than just the result's

    @property
    def deployment(self) -> Deployment:
        return self.result.deployment

    @property
    def clusters(self) -> Sequence[Reach]:
        return self.reaches or [self.result.reach]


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
    def reach(self) -> Reach:
        return self.result.reach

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
    """The objects of one site, its CRDs by group and kind, and the `providers` of those.

    Two objects are on one cluster only where their reaches meet.
    """

    def __init__(self, checked: CheckedEstate, results: list[RenderedDeployment]) -> None:
        self.results = results
        self.elsewhere = checked.elsewhere
        self.rendering = results[0].rendering
        self.crds_from_elsewhere = {crd.defined_kind: crd for crd in self.elsewhere.crds}
        self.crds = dict(self.crds_from_elsewhere)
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

    def apis_from_others(self, result: RenderedDeployment) -> dict[frozenset[str], list[Reach]]:
        """The APIs that a deployment's chart may test for, and where other services bring them."""
        if not result.facts or not result.facts.may_ask_for:
            return {}
        brought: dict[frozenset[str], list[Reach]] = {}
        for providers in self.providers.values():
            for provider in providers:
                apis = result.facts.may_ask_for & crd_of(provider.object).capabilities
                is_new = not apis.issubset(result.target.api_versions)
                if is_new and provider.result is not result and result.reach.meets(provider.reach):
                    reach = Reach(result.reach.entry, provider.reach.conditions)
                    brought.setdefault(apis, []).append(reach)
        return brought


def by_site(
    checked: CheckedEstate, results: Collection[RenderedDeployment]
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
