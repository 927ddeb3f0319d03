"""Compile a spec's layers once, then resolve each service on each cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

from gitopsmith import limits, meter
from gitopsmith.errors import GitopsmithError, Problems
from gitopsmith.resolve import checks, typos
from gitopsmith.resolve.compile import Compiler
from gitopsmith.resolve.estate import Deployment, Estate, Manifest
from gitopsmith.resolve.files import FileList, Files
from gitopsmith.resolve.filters import Unfit
from gitopsmith.resolve.folders import Folders
from gitopsmith.resolve.lists import ListEdits
from gitopsmith.resolve.objects import faults_of
from gitopsmith.resolve.plan import Plan, SettingsLayer
from gitopsmith.resolve.scope import ClusterScope, ServiceScope
from gitopsmith.resolve.settings import SettingsReader
from gitopsmith.resolve.terms import MapOnly, Term, merge
from gitopsmith.resolve.value import CLUSTER, FIRST_GROUP, Layer, Value
from gitopsmith.spec.model import Service, Spec
from gitopsmith.spec.references import KeyPath

T = TypeVar("T")


def group_bits(spec: Spec) -> dict[str, int]:
    return {name: FIRST_GROUP << index for index, name in enumerate(spec.groups)}


class Resolver:
    """`shared`, `defaults` and each of `services` map a group or cluster, or "", to its layer."""

    def __init__(self, spec: Spec, problems: Problems) -> None:
        self.spec, self._problems = spec, problems
        compiler = self._compiler = Compiler(problems)
        self.files = Files(spec, compiler, problems)
        self._settings = SettingsReader(Folders(spec, problems))
        self._merged: Callable[..., Term] = cache(merge)
        self._list_edits = ListEdits(problems)
        self.secret_name = cache(_secret_name)
        self._faults_of = cache(faults_of)
        self._spent = self._size = 0
        self._most_spent = limits.REFERENCE_EXPANSION * spec.limit_factor
        self._largest_size = limits.ESTATE_SIZE * spec.limit_factor

        owners = {"": 0, **group_bits(spec), **dict.fromkeys(spec.clusters, CLUSTER)}
        scopes = [("", "", spec.node)]
        scopes += [(name, f"groups.{name}.", each.node) for name, each in spec.groups.items()]
        scopes += [(name, f"clusters.{name}.", each.node) for name, each in spec.clusters.items()]
        self.shared: dict[str, Term] = {}
        self.defaults: dict[str, SettingsLayer] = {}
        for name, prefix, node in scopes:
            if (shared := node.get("shared")) and isinstance(shared.data, dict):
                term = compiler.data(shared, Layer(f"{prefix}shared", owners[name]))
                self.shared[name] = MapOnly.of(term, "shared")
            if defaults := node.get("defaults"):
                layer = Layer(f"{prefix}defaults", owners[name])
                self.defaults[name] = SettingsLayer(defaults, layer, compiler)

        self.services: dict[str, dict[str, SettingsLayer]] = {}
        self.service_names: dict[str, Value] = {}
        for service in spec.services.values():
            own = Layer(f"services.{service.name}")
            layers = {"": SettingsLayer(service.node, own, compiler)}
            for name, node in service.overrides.items():
                layer = Layer(f"{own.label}.overrides.{name}", owners[name])
                layers[name] = SettingsLayer(node, layer, compiler)
            self.services[service.name] = layers
            self.service_names[service.name] = Value(service.name, service.key, own)

        project, layer = spec.project, Layer("project")
        if repo := project.node.get("repo"):
            compiler.leaks.check(repo, name="project.repo")
        fields = {"name": project.name, "repo": project.repo, "branch": project.branch}
        self.project = Value(
            {
                k: Value(text, project.node.get(k) or project.node, layer)
                for k, text in fields.items()
            },
            project.node,
            layer,
        )
        self._nothing = Value({}, spec.node, Layer(""))
        self.empty_plan = Plan((), self._nothing)

    def fold(self, layers: Iterable[Term]) -> Term:
        """Merge layers one at a time, lowest first."""
        merged: Term = self._nothing
        for layer in layers:
            merged = self._merged(merged, layer)
        return merged

    def spend(self, size: int) -> None:
        self._spent += size
        if self._spent > self._most_spent:
            limit = limits.spell(self._most_spent)
            raise Unfit(f"all references together expand past the limit of {limit}")

    def estate(self) -> Estate:
        """Deployments with errors are left out, and the errors go to the problems."""
        meter.set_limit(limits.WORK * self.spec.limit_factor)
        estate = Estate(self.spec, {name: {} for name in self.spec.clusters})
        clusters = [ClusterScope(self, cluster) for cluster in self.spec.clusters.values()]
        # Service by service, as the engines read them: that keeps the processor's cache warm.
        for service in self.spec.services.values():
            for cluster in clusters:
                if deployment := self._attempt(cluster, service):
                    estate.clusters[cluster.cluster.name][service.name] = deployment
            if self._spent > self._most_spent:
                self._problems.raise_errors()
        for cluster in clusters:
            deployments = estate.clusters[cluster.cluster.name]
            for name, deployment in deployments.items():
                if deployment.settings.chart is None and (scope := cluster.service(name)):
                    checks.without_chart(self.spec, deployment, scope, self._problems)
            checks.dependencies(self.spec, deployments, cluster.failed, self._problems)
            cluster.close()
        checks.across_entries(estate, self._problems)
        typos.check_shared(self.spec, self._compiler.referenced, self._problems)
        typos.check_defaults(self.spec, self._compiler, self._problems)
        typos.check_overrides(self.spec, self._problems)
        typos.check_selectors(self.spec, self._problems)
        return estate

    def _attempt(self, cluster: ClusterScope, service: Service) -> Deployment | None:
        scope = cluster.service(service.name)
        try:
            if scope is None or not scope.enabled:
                return None
            deployment = self._deployment(scope)
            if deployment.settings.argocd and self.spec.project.engine == "argocd":
                checks.argocd_nulls(deployment)
        except GitopsmithError as failure:
            self._problems.absorb(failure, service.name, cluster.cluster.name)
            cluster.failed.add(service.name)
            return None
        except RecursionError:
            message = f"references nest past the limit of {limits.NESTING} levels"
            self._problems.error(message, service.place)
            raise GitopsmithError(*self._problems) from None
        if self._compiler.has_index_keys:
            self._list_edits.check(cluster.shared_layers, self.fold, scope)
            self._list_edits.check(scope.value_layers(), self.fold, scope)
        if deployment.settings.external_secret:
            checks.external_secret(deployment, self._problems)
        for manifest in deployment.manifests_before + deployment.manifests:
            for problem in self._faults_of(manifest.body):
                self._problems.add(problem, **deployment.on)
        self._count(deployment)
        return deployment

    def _deployment(self, scope: ServiceScope) -> Deployment:
        plan, name = scope.plan, scope.service.name
        failures: list[GitopsmithError] = []

        def attempt(work: Callable[[], T]) -> Any:
            try:
                return work()
            except GitopsmithError as failure:
                failures.append(failure)

        def manifests(lists: tuple[FileList, ...]) -> tuple[Manifest, ...]:
            namespace = scope.lookup(KeyPath(("service", "namespace"))).data
            return self.files.manifests(lists, scope, namespace)

        project = self.spec.project.name
        deployment = Deployment(
            scope.parent.cluster,
            scope.service,
            attempt(
                lambda: self._settings.read(plan.options.evaluate(scope), scope, project, name)
            ),
            attempt(lambda: scope.values.evaluate(scope)),
            attempt(lambda: manifests(plan.manifests)) if plan.manifests else (),
            attempt(lambda: manifests(plan.manifests_before)) if plan.manifests_before else (),
        )
        if failures:
            raise GitopsmithError(*(problem for each in failures for problem in each.problems))
        return deployment

    def _count(self, deployment: Deployment) -> None:
        meter.charge(-limits.WORK_PER_DEPLOYMENT)
        self._size += deployment.values.size + deployment.settings.value.size
        for manifest in deployment.manifests + deployment.manifests_before:
            self._size += manifest.body.size
        if self._size > self._largest_size:
            limit = limits.spell(self._largest_size)
            message = f"all deployments together are over the limit of {limit}"
            self._problems.error(message, deployment.service.place, "use `selector` entries")
            self._problems.raise_errors()


def _secret_name(release: Value) -> Value:
    return Value(f"{release.data}-secrets", release.node, release.layer, "", release.sources)
