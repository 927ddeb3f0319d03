"""A spec's layers, compiled once for all clusters."""

from collections.abc import Callable, Iterable
from functools import cache, reduce
from typing import NamedTuple

from gitopsmith.base import limits, meter
from gitopsmith.base.yaml.nodes import with_data
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import INCLUDE
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.compile import Compiler
from gitopsmith.resolve.files import ListedFiles
from gitopsmith.resolve.filters import InvalidReference
from gitopsmith.resolve.instances import Instances
from gitopsmith.resolve.paths import Paths
from gitopsmith.resolve.plan import Plan, SettingsLayer
from gitopsmith.resolve.terms import MapOnly, Term, merge
from gitopsmith.resolve.value import CLUSTER, FIRST_GROUP, Layer, LayerKind, Value
from gitopsmith.spec.model import Body, Cluster, Intersection, Project, Service, Spec, last_to_set


class SharedLayer(NamedTuple):
    node: Node
    layer: Layer
    term: Term


class Layers:
    """`shared`, `defaults` and each `of_service` map a group or cluster, or "", to its layers."""

    def __init__(self, spec: Spec, problems: Problems, on_demand: bool = False) -> None:
        paths = Paths(spec, problems)
        self.spec, self.compiler = spec, Compiler(spec.source, paths, problems)
        self.files = ListedFiles(spec.source, paths, self.compiler, problems)
        self.instances = Instances(spec.definitions)
        self.secret_name = cache(_secret_name)
        self.name_of, self.key_of = cache(self._name_of), cache(self._key_of)
        self.groups_of = cache(self._groups_of)
        self._merged: Callable[..., Term] = cache(merge)
        self._spent, self.most_spent = 0, limits.REFERENCE_EXPANSION * spec.limit_factor
        bodies = [*spec.templates.values(), *(x.bodies[-1] for x in spec.definitions.values())]
        overridden = {name for body in bodies for name in body.overrides}
        self._intersections = sorted(name for name in overridden if isinstance(name, Intersection))
        groups = [*spec.groups, *self._intersections]
        meter.charge(len(self._intersections) * (len(spec.clusters) + len(groups) // 8))
        self.group_bits = {name: FIRST_GROUP << index for index, name in enumerate(groups)}
        self._owners = {"": 0, **self.group_bits, **dict.fromkeys(spec.clusters, CLUSTER)}
        self.shared: dict[str, SharedLayer] = {}
        self.defaults: dict[str, SettingsLayer] = {}
        self._add_scope("", "", spec.node)
        for section, entries in ("groups", spec.groups), ("clusters", spec.clusters):
            for name, entry in entries.items():
                self._add_scope(name, f"{section}.{name}.", entry.node)
        self._of_body, self.of_service = cache(self._body), cache(self._stacked)
        for body in () if on_demand else bodies:
            self._of_body(body)  # what no cluster gets is checked too
        self.for_each = {
            each: self.compiler.data(each.for_each, self._layer_of("forEach", each))
            for each in spec.definitions.values()
            if each.for_each
        }
        if repo := spec.project.node.get("repo"):
            self.compiler.leaks.check(repo, name="project.repo")
        if options := spec.project.node.get(spec.project.engine):
            self.compiler.leaks.check(options)
        self.project = _project_fields(spec.project)
        self.nothing = Value({}, spec.node, Layer("unset", "", ""))
        self.empty_plan = Plan((), self.nothing)

    def _add_scope(self, name: str, prefix: str, node: Node) -> None:
        if (shared := node.get("shared")) and (type(shared.data) is dict or shared.tag == INCLUDE):
            layer = Layer("shared", name, f"{prefix}shared", self._owners[name])
            term = MapOnly.of(self.compiler.data(shared, layer), "shared")
            self.shared[name] = SharedLayer(shared, layer, term)
        if defaults := node.get("defaults"):
            layer = Layer("defaults", name, f"{prefix}defaults", self._owners[name])
            self.defaults[name] = self._settings(defaults, layer)

    def _body(self, body: Body) -> dict[str, SettingsLayer]:
        is_template, origin = body.section == "templates", f"{body.section}.{body.name}"
        own = Layer("template" if is_template else "service", "", origin)
        layers = {"": self._settings(body.node, own)}
        for name, (key, node) in body.overrides.items():
            kind: LayerKind = "template" if is_template else "override"
            layer = Layer(kind, name, f"{origin}.overrides.{key}", self._owners[name])
            layers[name] = self._settings(node, layer)
        return layers

    def _stacked(self, definition: str) -> dict[str, list[SettingsLayer]]:
        service = self.spec.definitions[definition]
        layers: dict[str, list[SettingsLayer]] = {}
        for body in service.bodies:
            meter.charge(1 + len(body.overrides), service)
            for name, layer in self._of_body(body).items():
                layers.setdefault(name, []).append(layer)
        return layers

    def _layer_of(self, key: str, service: Service) -> Layer:
        holder = last_to_set(key, service.bodies)
        return next(x.layer for x in self.of_service(service.definition)[""] if x.node is holder)

    def _name_of(self, service: Service) -> Value:
        return Value(service.name, service.key, self.of_service(service.definition)[""][-1].layer)

    def _key_of(self, instance: Service) -> Value:
        node = with_data(instance.for_each or instance.key, instance.item)
        return Value(instance.item, node, self._layer_of("forEach", instance))

    def _groups_of(self, cluster: Cluster) -> tuple[str, ...]:
        """With each `GROUP+GROUP` that it is in: to an engine's layers, that is one more group."""
        return *cluster.groups, *filter(cluster.is_in, self._intersections)

    def _settings(self, node: Node, layer: Layer) -> SettingsLayer:
        return SettingsLayer(node, layer, self.spec.format.settings, self.compiler)

    def fold(self, terms: Iterable[Term]) -> Term:
        """Merge layers one at a time, lowest first."""
        lowest: Term = self.nothing
        return reduce(self._merged, terms, lowest)

    @property
    def is_overspent(self) -> bool:
        return self._spent > self.most_spent

    def spend(self, size: int) -> None:
        self._spent += size
        if self._spent > self.most_spent:
            limit = limits.spell(self.most_spent)
            raise InvalidReference(f"all references together expand past the limit of {limit}")


def _project_fields(project: Project) -> Value:
    layer, node = Layer("project", "", "project"), project.node
    texts = {"name": project.name, "repo": project.repo, "branch": project.branch}
    fields = {key: Value(text, node.get(key) or node, layer) for key, text in texts.items()}
    return Value(fields, node, layer)


def _secret_name(release: Value) -> Value:
    return Value(f"{release.data}-secrets", release.node, release.layer, "", release.sources)
