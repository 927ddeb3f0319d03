"""One run of `check`: choose the deployments, keep those that changed, and apply the rules."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gitopsmith import pipeline
from gitopsmith.analysis import data
from gitopsmith.analysis.cluster_choice import choose_clusters
from gitopsmith.analysis.reach import Reach, reaches_of
from gitopsmith.base.groups import grouped
from gitopsmith.base.meter import Progress
from gitopsmith.commands.check import applying, changes, experiments, inputs, kinds, relabelling
from gitopsmith.commands.check.cluster_renderer import ClusterRenderer
from gitopsmith.commands.check.consent import Consent, keys_for
from gitopsmith.commands.check.gathering import gathered
from gitopsmith.commands.check.past import EstateChange
from gitopsmith.commands.check.policies import Policies
from gitopsmith.commands.check.sites import (
    CheckedEstate,
    Hit,
    RenderedCluster,
    RenderedDeployment,
    by_site,
    versions_by_label,
)
from gitopsmith.engines.contents import data_kinds
from gitopsmith.kube.selector import Selector
from gitopsmith.output.accepted import Accepted
from gitopsmith.output.folder import GeneratedFolder
from gitopsmith.output.repo import deployed_commit
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.problems.rule import Finding, select
from gitopsmith.render.work import working
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Cluster, Project, Site, Spec
from gitopsmith.system import git
from gitopsmith.system.revision import commit_of
from gitopsmith.system.source import Source

_UNCOMPARED = "uncompared"  # the key that accepts an earlier commit which does not resolve


class Baseline(NamedTuple):
    revision: str
    source: Source
    accepted: Mapping[str, Iterable[str]]  # by installation, the losses that were accepted since


class CheckOptions(NamedTuple):
    progress: Progress
    seconds: float  # for each run of a program
    engine: str | None
    kube_version: str | None
    ignored: list[str]
    allow_removal: bool
    cluster: str | None = None  # as `--cluster` takes it
    installation: str | None = None


class CheckReport(NamedTuple):
    findings: list[Finding]
    notes: Problems  # what could not be seen
    checked: int  # deployments
    allowed: dict[str, dict[str, str]]  # what `allow_removal` has accepted, by installation and key


def choose(
    estate: Estate, service: str | None, cluster: str | None, selector: Selector | None
) -> list[Deployment]:
    selection = data.select(estate, service, cluster)
    if selector and not (selection := data.labelled(selection, selector)):
        raise data.none_labelled(selector, estate)
    chosen = [deployment for services in selection.values() for deployment in services.values()]
    if service and not chosen and (installation := estate.spec.project.installation):
        raise error(f"{service} is not deployed in the installation {installation}")
    return chosen


def deployed_revision(folder: Path, project: Project) -> str:
    commit = deployed_commit(folder, project) if git.top_of(folder) else None
    return commit[:12] if commit else "HEAD"


def accepted_since(folder: Path, spec: Spec, revision: str) -> dict[str, Accepted]:
    """Each installation's losses that were accepted since a revision. Empty without commits."""
    if not git.ask(folder, "rev-list", "--max-count=1", "--all"):
        return {}
    commit = commit_of(folder, revision)
    return {
        name: Accepted(folder, GeneratedFolder(folder, project.path), commit)
        for name, project in spec.installations.items()
    }


class CheckRun:
    """One run on the `chosen` deployments. With a baseline, only those that changed are wanted."""

    def __init__(self, estate: Estate, chosen: list[Deployment], options: CheckOptions) -> None:
        self._options = options
        self._chosen = set(chosen)
        self._wanted = set(chosen)
        self._now = CheckedEstate(estate, options.kube_version)
        self._policies = Policies(self._now)
        self._data_kinds = data_kinds(estate.spec.project)
        self._notes = Problems()
        self._allowed: dict[str, dict[str, str]] = {}
        part = estate.within(options.installation)
        self._installations = list(part.installations)
        # The other entries of a site are rendered too, and whole.
        self._reaches = {entry: Reach(entry) for entry in estate.spec.entries.values()}
        if options.cluster:
            self._reaches |= reaches_of(choose_clusters(part.spec, options.cluster))
        # Those that belong to no one deployment.
        refusals = inputs.refusals(part.installations.values(), chosen)
        self._findings = [*self._policies.broken, *refusals]

    def report(self, past: Baseline | None) -> CheckReport:
        hits = self._hits(past)
        findings = select([*self._findings, *gathered(hits, self._reaches)], self._options.ignored)
        return CheckReport(findings, self._notes, len(self._wanted), self._allowed)

    def findings_by_deployment(self) -> dict[Deployment, list[Finding]]:
        """What each deployment has by itself, where a report would join those that agree."""
        by_deployment = grouped((hit.deployment, hit) for hit in self._hits(None)).items()
        return {
            deployment: list(gathered(hits, self._reaches)) for deployment, hits in by_deployment
        }

    def _hits(self, past: Baseline | None) -> list[Hit]:
        """The hits of all rules. The findings that belong to no deployment go to `_findings`."""
        names = {deployment.cluster.site for deployment in self._chosen}
        old = self._estate_at(past) if past else None
        change = EstateChange(old, self._now) if old else None
        if change:
            changed, touched = change.changed()
            self._wanted &= changed
            names &= touched
        reaches = {entry: reach for entry, reach in self._reaches.items() if entry.site in names}
        with working(self._options.seconds) as pool:
            renderer = ClusterRenderer(pool, self._options.progress)
            sites = by_site(self._now, renderer.render_entries("Rendering", self._now, reaches))
            before = _rendered_past(change, reaches, renderer) if change else {}
            results = [result for site in sites.values() for result in site.results]
            results = [result for result in results if result.deployment in self._wanted]
            hits = list(inputs.check(results, self._now))
            hits += experiments.check(results, self._now, renderer)
        for name, site in sites.items():
            old_sites = before.get(name, [])
            hits += self._policies.check(site, self._wanted)
            hits += _among(changes.recreated_data(site, self._data_kinds), self._wanted)
            hits += self._faults_to_blame(site, old_sites)
            for old_site in old_sites:
                assert past
                hits += self._faults_of_change(old_site, site, past)
            self._note_gaps(site)
        for policy in self._now.rule_cases.sampled:
            message = f"the rule {policy.name} reads too many groups to try all their combinations"
            self._notes.warn(message, help='ask for each by name, as in "pi" in cluster.groups')
        self._findings += self._policies.misspelt_kinds(sites.values())
        return hits

    def _estate_at(self, past: Baseline) -> CheckedEstate | None:
        """The estate of an earlier commit. None if there is none, and then all is checked."""
        spec = self._now.estate.spec
        if not past.source.kind(spec.file_name):
            self._notes.warn(f"{past.revision} has no {spec.file_name}, so everything is new")
            return None
        try:
            estate = pipeline.resolve(past.source, spec.file_name, Problems(), self._options.engine)
            return CheckedEstate(estate, None, unstated=self._options.kube_version)
        except GitopsmithError as failure:
            first = next(problem for problem in failure.problems if problem.severity == "error")
            finding = changes.not_compared(past.revision, first, spec.node.place)
            self._report_uncompared(finding, past)
            return None

    def _report_uncompared(self, finding: Finding, past: Baseline) -> None:
        """Report that nothing can be compared, unless each installation accepts that."""
        for name in self._installations:
            if _UNCOMPARED in past.accepted.get(name, ()):
                continue
            if self._options.allow_removal:
                self._allowed[name] = {_UNCOMPARED: finding.message}
            else:
                self._findings.append(finding)

    def _faults_of_change(
        self, old: RenderedCluster, new: RenderedCluster, past: Baseline
    ) -> list[Hit]:
        """What goes wrong on the way from one state of a cluster to the next."""
        before, now = (side.results[0].reach.entry.project.installation for side in (old, new))
        # If the entry has moved, `generate` has recorded its removal where it was.
        consent = Consent(key for name in (before, now) for key in past.accepted.get(name, ()))
        hits = _among(changes.check(old, new, past.revision), self._wanted)
        hits += _among(changes.lost_data(old, new, self._data_kinds, consent), self._chosen)
        hits = [hit for hit in hits if not _is_accepted(hit, consent)]
        if not self._options.allow_removal:
            return hits
        losses = grouped(
            ((hit.loss_key, hit.result.reach.entry), hit) for hit in hits if hit.loss_key
        )
        for (loss, _), alike in losses.items():
            keys = keys_for(loss, [reach for hit in alike for reach in hit.clusters])
            self._allowed.setdefault(now, {}).update(dict.fromkeys(keys, alike[0].finding.message))
        return [hit for hit in hits if not hit.loss_key]

    def _faults_to_blame(
        self, site: RenderedCluster, old_sites: list[RenderedCluster]
    ) -> Iterator[Hit]:
        """One hit for each fault of a whole cluster, where a change may break what it leaves alone.

        A deployment that has changed takes the blame. Another takes it only for a new fault.
        """
        old_faults = (hits for old in old_sites for hits in self._faults_of(old, Problems()))
        old_hits = (hit for hits in old_faults for hit in hits)
        known = grouped((_identity(hit), reach) for hit in old_hits for reach in hit.clusters)
        for hits in self._faults_of(site, self._notes):
            new_hits = (hit for hit in hits if _is_new(hit, known.get(_identity(hit), [])))
            if blamed := _among(hits, self._wanted) or _among(new_hits, self._chosen):
                yield blamed[-1]

    def _faults_of(self, site: RenderedCluster, notes: Problems) -> list[list[Hit]]:
        """Each fault of a cluster, with a hit for each deployment that has a part in it."""
        lone = [*kinds.check(site, notes), *applying.missing_keys(site), *applying.oversized(site)]
        shared = [*applying.conflicts(site), *relabelling.check(site, self._data_kinds)]
        return [*([hit] for hit in lone), *shared]

    def _note_gaps(self, site: RenderedCluster) -> None:
        """Add a note for each thing on a cluster that could not be seen, or had to be assumed."""
        for result in site.results:
            deployment = result.deployment
            cluster = deployment.cluster.name
            if result.is_sampled and deployment in self._wanted:
                message = "the chart asks for too many APIs to try all combinations of add-ons"
                self._notes.warn(message, None, "", **deployment.on)
            if deployment in self._wanted:
                for problem in result.outcome.problems:
                    if problem.severity == "warning":
                        self._notes.add(problem, **deployment.on)
            elif result.failures:
                message = f"{deployment.service.name} does not render, so its objects are not seen"
                self._notes.warn(message, cluster=cluster)
            self._note_version(result)

    def _note_version(self, result: RenderedDeployment) -> None:
        api = result.api
        variant = result.reach.variant
        versioned = variant.variant(versions_by_label(variant.entry).keys() & set(variant.chosen))
        if not (self._options.kube_version or versioned.kubernetes):
            message = f"the spec does not say which Kubernetes, so 1.{api.minor} is assumed"
            help = "set `kubernetes` in a cluster or group"
            self._notes.warn(message, help=help, cluster=versioned.name)
        elif api.minor != api.schemas_minor:
            message = f"1.{api.minor} is checked with the schemas of 1.{api.schemas_minor}"
            self._notes.warn(f"Kubernetes {message}", cluster=versioned.name)


def _is_accepted(hit: Hit, consent: Consent) -> bool:
    return bool(hit.loss_key) and all(consent.covers(hit.loss_key, reach) for reach in hit.clusters)


def _rendered_past(
    change: EstateChange, reaches: Mapping[Cluster, Reach], renderer: ClusterRenderer
) -> dict[Site, list[RenderedCluster]]:
    """What some clusters had at the earlier commit, by the name that their site has today."""
    earlier = {
        was: (entry.site, Reach(was, reach.conditions))
        for entry, reach in reaches.items()
        for was in change.earlier_entries(entry.site)
    }
    old_reaches = {was: reach for was, (_, reach) in earlier.items()}
    results = renderer.render_entries("Rendering the past", change.old, old_reaches)
    by_new_site = grouped((earlier[result.reach.entry][0], result) for result in results)
    return {site: [*by_site(change.old, group).values()] for site, group in by_new_site.items()}


def _among(hits: Iterable[Hit], deployments: set[Deployment]) -> list[Hit]:
    return [hit for hit in hits if hit.deployment in deployments]


def _identity(hit: Hit) -> tuple[object, ...]:
    """What stays the same about a hit on one site from one commit to the next."""
    finding = hit.finding
    return hit.result.reach.entry.name, hit.deployment.service.name, finding.rule, finding.message


def _is_new(hit: Hit, earlier: Sequence[Reach]) -> bool:
    """Whether a hit is on any cluster that did not have it before."""
    return not all(reach.lies_within(earlier) for reach in hit.clusters)
