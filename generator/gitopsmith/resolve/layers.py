"""A spec's layers, compiled once for all clusters."""

from collections.abc import Callable, Iterable
from functools import cache, reduce
from typing import NamedTuple

from gitopsmith import limits
from gitopsmith.errors import Problems
from gitopsmith.resolve.compile import Compiler
from gitopsmith.resolve.files import Files
from gitopsmith.resolve.filters import InvalidReference
from gitopsmith.resolve.plan import Plan, SettingsLayer
from gitopsmith.resolve.terms import MapOnly, Term, merge
from gitopsmith.resolve.value import CLUSTER, FIRST_GROUP, Layer, Value
from gitopsmith.spec.model import Project, Service, Spec
from gitopsmith.yaml.read import Node


class SharedLayer(NamedTuple):
    node: Node
    layer: Layer
    term: Term


class Layers:
    """`shared`, `defaults` and each of `services` map a group or cluster, or "", to its layer."""

    def __init__(self, spec: Spec, problems: Problems) -> None:
        self.spec, self.compiler = spec, Compiler(problems)
        self.files = Files(spec, self.compiler, problems)
        self.secret_name = cache(_secret_name)
        self._merged: Callable[..., Term] = cache(merge)
        self._spent, self._most_spent = 0, limits.REFERENCE_EXPANSION * spec.limit_factor

        self.group_bits = {name: FIRST_GROUP << index for index, name in enumerate(spec.groups)}
        self._owners = {"": 0, **self.group_bits, **dict.fromkeys(spec.clusters, CLUSTER)}
        self.shared: dict[str, SharedLayer] = {}
        self.defaults: dict[str, SettingsLayer] = {}
        self._add_scope("", "", spec.node)
        for section, entries in ("groups", spec.groups), ("clusters", spec.clusters):
            for name, entry in entries.items():
                self._add_scope(name, f"{section}.{name}.", entry.node)

        self.services = {name: self._of_service(each) for name, each in spec.services.items()}
        self.service_names = {
            name: Value(name, each.key, self.services[name][""].layer)
            for name, each in spec.services.items()
        }
        if repo := spec.project.node.get("repo"):
            self.compiler.leaks.check(repo, name="project.repo")
        self.project = _project_fields(spec.project)
        self.nothing = Value({}, spec.node, Layer("unset", "", ""))
        self.empty_plan = Plan((), self.nothing)

    def _add_scope(self, name: str, prefix: str, node: Node) -> None:
        if (shared := node.get("shared")) and isinstance(shared.data, dict):
            layer = Layer("shared", name, f"{prefix}shared", self._owners[name])
            term = MapOnly.of(self.compiler.data(shared, layer), "shared")
            self.shared[name] = SharedLayer(shared, layer, term)
        if defaults := node.get("defaults"):
            layer = Layer("defaults", name, f"{prefix}defaults", self._owners[name])
            self.defaults[name] = self._settings(defaults, layer)

    def _of_service(self, service: Service) -> dict[str, SettingsLayer]:
        origin = f"services.{service.name}"
        layers = {"": self._settings(service.node, Layer("service", "", origin))}
        for name, node in service.overrides.items():
            layer = Layer("override", name, f"{origin}.overrides.{name}", self._owners[name])
            layers[name] = self._settings(node, layer)
        return layers

    def _settings(self, node: Node, layer: Layer) -> SettingsLayer:
        return SettingsLayer(node, layer, self.spec.format.settings, self.compiler)

    def fold(self, terms: Iterable[Term]) -> Term:
        """Merge layers one at a time, lowest first."""
        lowest: Term = self.nothing
        return reduce(self._merged, terms, lowest)

    @property
    def is_overspent(self) -> bool:
        return self._spent > self._most_spent

    def spend(self, size: int) -> None:
        self._spent += size
        if self._spent > self._most_spent:
            limit = limits.spell(self._most_spent)
            raise InvalidReference(f"all references together expand past the limit of {limit}")


def _project_fields(project: Project) -> Value:
    layer, node = Layer("project", "", "project"), project.node
    texts = {"name": project.name, "repo": project.repo, "branch": project.branch}
    fields = {key: Value(text, node.get(key) or node, layer) for key, text in texts.items()}
    return Value(fields, node, layer)


def _secret_name(release: Value) -> Value:
    return Value(f"{release.data}-secrets", release.node, release.layer, "", release.sources)
