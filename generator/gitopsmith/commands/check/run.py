"""One run of `check`: choose the deployments, render their clusters, and apply the rules."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gitopsmith import pipeline
from gitopsmith.commands.check import applying, changes, data, experiments, inputs, keys, since
from gitopsmith.commands.check.crds import Elsewhere
from gitopsmith.commands.check.kinds import Kinds
from gitopsmith.commands.check.kubernetes import api_of, newest_version
from gitopsmith.commands.check.policies import Policies
from gitopsmith.commands.check.sites import (
    CheckedEstate,
    ClusterRenderer,
    Hit,
    Progress,
    RenderedCluster,
    SiteName,
)
from gitopsmith.engines.holders import data_kinds
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.problems.rule import Finding
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.problems.secrecy.trees import Finder
from gitopsmith.problems.silencing import select
from gitopsmith.render.work import working
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.system.source import Source


class Baseline(NamedTuple):
    revision: str
    source: Source
    accepted: Container[str]  # the keys of the losses that were accepted since


class CheckOptions(NamedTuple):
    progress: Progress
    seconds: float  # for each run of a program
    engine: str | None
    kube_version: str | None
    ignored: list[str]
    allow_removal: bool


class CheckReport(NamedTuple):
    findings: list[Finding]
    notes: Problems  # what could not be seen
    checked: int  # deployments
    allowed: dict[str, str]  # each loss that `allow_removal` has accepted, by its key


def check(
    estate: Estate, chosen: list[Deployment], past: Baseline | None, options: CheckOptions
) -> CheckReport:
    return _Run(estate, chosen, options).report(past)


class _Run:
    def __init__(self, estate: Estate, chosen: list[Deployment], options: CheckOptions) -> None:
        self._estate, self._chosen, self._options = estate, set(chosen), options
        clusters = estate.spec.clusters.values()
        versions = {
            x.name: options.kube_version or x.kubernetes or newest_version() for x in clusters
        }
        self._side = CheckedEstate(estate, Elsewhere(estate.spec), versions)
        self._policies, self._notes = Policies(self._side), Problems()
        self._kinds = Kinds(self._notes)
        self._data_kinds = data_kinds(estate.spec.project)
        self._allowed: dict[str, str] = {}
        # Those that belong to no one deployment.
        self._findings = [*self._policies.broken, *inputs.refusals(estate, chosen)]

    def report(self, past: Baseline | None) -> CheckReport:
        old = self._old_side(past) if past else None
        wanted, names = self._chosen, {each.cluster.site for each in self._chosen}
        if old:
            changed, touched = since.changes(old, self._side)
            wanted, names = wanted & changed, names & touched
        with working(self._options.seconds) as work:
            renderer = ClusterRenderer(work, self._options.progress)
            sites = renderer.sites("Rendering", self._side, names)
            before = self._past_sites(old, names, renderer) if old else {}
            results = [x for site in sites.values() for x in site.results if x.deployment in wanted]
            hits = [*inputs.check(results, self._side)]
            hits += experiments.check(results, self._side, renderer)
        for name, site in sites.items():
            hits += self._policies.check(site, wanted)
            hits += (x for x in data.recreated(site, self._data_kinds) if x.deployment in wanted)
            hits += self._across(site, before.get(name), wanted)
            if past and name in before:
                hits += self._of_change(before[name], site, past, wanted)
            self._note_gaps(site, wanted)
        self._findings += self._policies.misspelt_kinds(_known_kinds(sites.values()))
        findings = select([*self._findings, *_gathered(hits, self._estate)], self._options.ignored)
        return CheckReport(findings, self._notes, len(wanted), self._allowed)

    def _of_change(
        self, old: RenderedCluster, new: RenderedCluster, past: Baseline, wanted: set[Deployment]
    ) -> list[Hit]:
        """What goes wrong on the way from one state of a cluster to the next."""
        hits = [hit for hit in changes.check(old, new, past.revision) if hit.deployment in wanted]
        losses = data.lost(old, new, self._data_kinds, past.accepted)
        hits += (hit for hit in losses if hit.deployment in self._chosen)
        return [hit for hit in hits if not self._accepts(hit.loss_key, hit.finding, past)]

    def _accepts(self, key: str, finding: Finding, past: Baseline) -> bool:
        """Whether a loss was accepted before, or is now."""
        if key and key not in past.accepted and self._options.allow_removal:
            self._allowed[key] = finding.message
        return key in past.accepted or key in self._allowed

    def _old_side(self, past: Baseline) -> CheckedEstate | None:
        """None where there is nothing to compare with. Then all is checked."""
        spec = self._estate.spec
        if not past.source.kind(spec.file_name):
            self._notes.warn(f"{past.revision} has no {spec.file_name}, so everything is new")
            return None
        try:
            estate = pipeline.resolve(past.source, spec.file_name, Problems(), self._options.engine)
            elsewhere = Elsewhere(estate.spec)
        except GitopsmithError as failure:
            first = next(each for each in failure.problems if each.severity == "error")
            finding = changes.not_compared(past.revision, first, spec.node.place)
            if not self._accepts("uncompared", finding, past):
                self._findings.append(finding)
            return None
        unstated = self._options.kube_version or newest_version()
        versions = {x.name: x.kubernetes or unstated for x in estate.spec.clusters.values()}
        return CheckedEstate(estate, elsewhere, versions)

    def _past_sites(
        self, old: CheckedEstate, names: set[SiteName], renderer: ClusterRenderer
    ) -> dict[SiteName, RenderedCluster]:
        """By the names that they have today."""
        earlier = since.earlier_sites(old, self._side)
        sites = renderer.sites("Rendering the past", old, {earlier[name] for name in names})
        return {name: sites[earlier[name]] for name in names if earlier[name] in sites}

    def _across(
        self, site: RenderedCluster, before: RenderedCluster | None, wanted: set[Deployment]
    ) -> Iterator[Hit]:
        """One hit for each fault of a whole cluster, where a change may break what it leaves alone.

        A deployment that has changed takes the blame. Another takes it only for a new fault.
        """
        old_faults = _on_site(before, Kinds(Problems())) if before else []
        known = {_sign(hit) for hits in old_faults for hit in hits}
        for hits in _on_site(site, self._kinds):
            on_changed = [hit for hit in hits if hit.deployment in wanted]
            on_chosen = [hit for hit in hits if hit.deployment in self._chosen]
            if blamed := on_changed or [hit for hit in on_chosen if _sign(hit) not in known]:
                yield blamed[-1]

    def _note_gaps(self, site: RenderedCluster, wanted: set[Deployment]) -> None:
        for result in site.results:
            deployment, api = result.deployment, result.api
            cluster = deployment.cluster.name
            if deployment in wanted:
                for problem in result.outcome.problems:
                    if problem.severity == "warning":
                        self._notes.add(problem, **deployment.on)
            elif result.failures:
                message = f"{deployment.service.name} does not render, so its objects are not seen"
                self._notes.warn(message, cluster=cluster)
            if not (self._options.kube_version or deployment.cluster.kubernetes):
                message = f"the spec does not say which Kubernetes, so 1.{api.minor} is assumed"
                self._notes.warn(
                    message, None, "set `kubernetes` in a cluster or group", cluster=cluster
                )
            elif api.minor != api.schemas_minor:
                message = f"1.{api.minor} is checked with the schemas of 1.{api.schemas_minor}"
                self._notes.warn(f"Kubernetes {message}", cluster=cluster)


def _on_site(site: RenderedCluster, kinds: Kinds) -> list[list[Hit]]:
    """Each fault of a cluster, with a hit for each deployment that has a part in it."""
    lone_hits = [*kinds.check(site), *keys.check(site), *applying.sizes(site)]
    return [*([hit] for hit in lone_hits), *applying.conflicts(site)]


def _sign(hit: Hit) -> tuple[object, ...]:
    return since.name_of(hit.deployment), hit.finding.rule, hit.finding.message


def _known_kinds(sites: Iterable[RenderedCluster]) -> set[str]:
    kinds = {kind for _, kind in api_of(newest_version()).served}
    for site in sites:
        kinds |= {kind for _, kind in site.crds} | {each.object.kind for each in site.objects}
    return kinds


def _gathered(hits: list[Hit], estate: Estate) -> Iterator[Finding]:
    """Each finding once, with all its clusters. The instances of a definition count as one."""
    reach: dict[tuple[Finding, str], list[Deployment]] = {}
    for deployment, finding, _ in hits:
        reach.setdefault((finding, deployment.service.definition), []).append(deployment)
    finder = Finder()
    for (finding, definition), deployments in reach.items():
        services = {each.service.name for each in deployments}
        clusters = {each.cluster.name for each in deployments}
        message = hide(finding.message, finder.secrets(deployments[0].values, ""))
        service = services.pop() if len(services) == 1 else definition
        in_order = (name for name in estate.clusters if name in clusters)
        yield replace(finding, message=message).reaching(service, in_order)
