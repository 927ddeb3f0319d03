"""Resolve each service on each cluster."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

from gitopsmith.base import limits, meter
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.resolve import checks, typos
from gitopsmith.resolve.chart_defaults import ChartDefaults
from gitopsmith.resolve.dependencies import Dependencies
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.files import FileList, Manifest
from gitopsmith.resolve.folders import Folders
from gitopsmith.resolve.layers import Layers
from gitopsmith.resolve.objects import Objects
from gitopsmith.resolve.scope import ClusterScope, ServiceScope
from gitopsmith.resolve.set_syntax import DottedKeys, ListEdits
from gitopsmith.resolve.settings import Settings, SettingsReader
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Service, Spec
from gitopsmith.spec.references import KeyPath

_TOO_DEEP = f"references nest past the limit of {limits.NESTING} levels"


class Resolver:
    """`check` raises where the engine could not even be asked for a deployment.

    With `only`, it leaves out every service but those of these definitions and what they wait for.
    """

    def __init__(
        self,
        spec: Spec,
        problems: Problems,
        check: Callable[[Deployment], None],
        only: Collection[str] | None = None,
    ) -> None:
        self.spec, self._problems, self._check, self._only = spec, problems, check, only
        self._layers = Layers(spec, problems, on_demand=only is not None)
        self._settings = SettingsReader(
            spec, Folders(spec, problems), self._layers.compiler.scalars
        )
        self._mistakes = self._layers.compiler.mistakes
        self._scalars = self._layers.compiler.scalars
        self._objects = Objects(self._scalars, self._mistakes, problems)
        self._list_edits = ListEdits(self._mistakes)
        self._dotted_keys = DottedKeys(self._mistakes)
        self._chart_defaults = ChartDefaults(self._mistakes)
        self._size, self._largest_size = 0, limits.ESTATE_SIZE * spec.limit_factor

    def estate(self) -> Estate:
        """Deployments with errors are left out, and the errors go to the problems."""
        meter.set_limit(limits.WORK * self.spec.limit_factor)
        clusters = self._expand()
        estate = Estate(self.spec, self._layers, {name: {} for name in self.spec.clusters})
        # Service by service, as the engines read them: that keeps the processor's cache warm.
        for service in self._needed(estate):
            for cluster in clusters:
                if deployment := self._attempt(cluster, service):
                    estate.clusters[cluster.cluster.name][service.name] = deployment
            if self._layers.is_overspent:
                self._problems.raise_errors()
        self._check_without_chart(estate, clusters)
        for cluster in clusters:
            cluster.close()
        failed = {each.cluster.name: each.failed for each in clusters}
        Dependencies(estate, failed, self._problems).settle()
        checks.across_entries(estate, self._problems, self._mistakes)
        if self._only is None:  # a service that is left out may be the one that uses a value
            typos.check_shared(self.spec, self._layers.compiler.referenced, self._mistakes)
            typos.check_defaults(self.spec, self._layers.compiler, self._mistakes)
        shared = [layer.node for layer in self._layers.shared.values()]
        self._layers.compiler.leaks.check_referenced(shared)
        typos.check_overrides(self.spec, self._mistakes)
        typos.check_selectors(self.spec, self._mistakes)
        typos.check_stages(self.spec, self._mistakes, self._problems)
        return estate

    def _check_without_chart(self, estate: Estate, clusters: list[ClusterScope]) -> None:
        chartless: list[Deployment] = []
        referenced: set[Deployment] = set()
        for cluster in clusters:
            for name, deployment in estate.clusters[cluster.cluster.name].items():
                if deployment.settings.chart is None and (scope := cluster.service(name)):
                    if checks.deploys_something(self.spec, deployment, self._problems):
                        chartless.append(deployment)
                    if scope.values_are_read:
                        referenced.add(deployment)
        if self._only is None:  # a service that is left out may be the one that reads them
            checks.unread_values(estate, chartless, referenced, self._mistakes)

    def _needed(self, estate: Estate) -> Iterator[Service]:
        """What a service waits for is known once the caller has added its deployments."""
        if self._only is None:
            yield from self.spec.services.values()
            return
        spec, pending = self.spec, sorted(self._only, reverse=True)
        estate.left_out.update(spec.services)
        while pending:
            name = pending.pop()
            for each in spec.made_by.get(name, [name]):
                if each in estate.left_out:
                    estate.left_out.remove(each)
                    yield spec.services[each]
                    settings = dict.fromkeys(x.settings for x in estate.deployments_of(each))
                    pending += (other.name for x in settings for other in x.dependencies)

    def _expand(self) -> list[ClusterScope]:
        """Find each cluster's instances. From here on, the spec's services include them."""
        try:
            clusters = [ClusterScope(self._layers, each) for each in self.spec.clusters.values()]
        except RecursionError:
            raise error(_TOO_DEEP, next(iter(self._layers.for_each)).place) from None
        for cluster in clusters:
            for name, failure in cluster.faults.items():
                self._problems.absorb(failure, name, cluster.cluster.name)
                cluster.failed.add(name)
        self.spec = replace(self.spec, services=self._layers.instances.with_the_others())
        self.spec.check_size()
        checks.installed_names(self.spec, self._problems)
        factor = self.spec.limit_factor
        meter.set_limit(limits.WORK * factor)
        self._layers.most_spent = limits.REFERENCE_EXPANSION * factor
        self._largest_size = limits.ESTATE_SIZE * factor
        return clusters

    def _attempt(self, cluster: ClusterScope, service: Service) -> Deployment | None:
        scope = cluster.service(service.name)
        try:
            if scope is None or not scope.enabled:
                return None
            deployment = self._deployment(scope)
            self._check(deployment)
        except GitopsmithError as failure:
            self._problems.absorb(failure, service.name, cluster.cluster.name)
            cluster.failed.add(service.name)
            return None
        except RecursionError:
            self._problems.error(_TOO_DEEP, service.place)
            raise GitopsmithError(*self._problems) from None
        if self._layers.compiler.has_index_keys:
            shared = [each.term for each in cluster.shared_layers]
            self._list_edits.check(shared, self._layers.fold, scope)
            self._list_edits.check(scope.value_layers(), self._layers.fold, scope)
        if deployment.settings.external_secret:
            checks.external_secret(deployment, self._mistakes)
        if deployment.settings.chart and self._layers.compiler.has_dotted_keys:
            self._dotted_keys.check(deployment.values, **deployment.on)
        if deployment.settings.local_chart:
            self._chart_defaults.check(deployment)
        self._count(deployment)
        return deployment

    def _deployment(self, scope: ServiceScope) -> Deployment:
        plan, name = scope.plan, scope.service.name
        on = {"service": name, "cluster": scope.parent.cluster.name}
        failures: list[GitopsmithError] = []

        def attempt(work: Callable[[], object]) -> Any:
            try:
                return work()
            except GitopsmithError as failure:
                failures.append(failure)

        def manifests(lists: tuple[FileList, ...]) -> tuple[Manifest, ...]:
            namespace = scope.lookup(KeyPath(("service", "namespace"))).data
            listed = self._layers.files.manifests(lists, scope, namespace)
            return tuple(Manifest(slot, self._objects.checked(body, **on)) for slot, body in listed)

        settings = attempt(lambda: self._settings.read(plan.options.evaluate(scope), scope, name))
        deployment = Deployment(
            scope.parent.cluster,
            scope.service,
            plan.layers,
            settings,
            attempt(lambda: self._values(scope, settings, on)),
            attempt(lambda: manifests(plan.manifests)) if plan.manifests else (),
            attempt(lambda: manifests(plan.manifests_before)) if plan.manifests_before else (),
        )
        if failures:
            raise GitopsmithError(*(problem for each in failures for problem in each.problems))
        return deployment

    def _values(self, scope: ServiceScope, settings: Settings | None, on: dict[str, str]) -> Value:
        """The final values. Without a chart they reach no cluster, so no scalar is refused."""
        values = scope.values.evaluate(scope)
        if settings and not settings.chart:
            return self._scalars.settle(values).value
        return self._scalars.checked(values, **on)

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
