"""One run of `check`: choose the deployments, keep those that changed, and apply the rules."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from gitopsmith import pipeline
from gitopsmith.analysis import data
from gitopsmith.analysis.compare.estates import deployment_pairs
from gitopsmith.base.groups import grouped
from gitopsmith.base.meter import Progress
from gitopsmith.commands.check import applying, changes, experiments, inputs, kinds
from gitopsmith.commands.check.kubernetes import newest_version
from gitopsmith.commands.check.policies import Policies, reads_shared, shared_in
from gitopsmith.commands.check.sites import CheckedEstate, ClusterRenderer, Hit, RenderedCluster
from gitopsmith.engines.addresses import paired
from gitopsmith.engines.contents import data_kinds
from gitopsmith.engines.parts import PLAIN_PARTS, objects_of
from gitopsmith.kube.selector import Selector
from gitopsmith.output.accepted import Accepted
from gitopsmith.output.folder import GeneratedFolder
from gitopsmith.output.repo import deployed_commit
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.problems.rule import Finding, select
from gitopsmith.problems.secrecy.finder import Finder
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.render.work import working
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Project, Site
from gitopsmith.system import git
from gitopsmith.system.revision import commit_of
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


def choose(
    estate: Estate, service: str | None, cluster: str | None, selector: Selector | None
) -> list[Deployment]:
    selection = data.select(estate, service, cluster)
    if selector and not (selection := data.labelled(selection, selector)):
        raise data.none_labelled(selector, estate)
    return [deployment for services in selection.values() for deployment in services.values()]


def deployed_revision(folder: Path, project: Project) -> str:
    commit = deployed_commit(folder, project) if git.top_of(folder) else None
    return commit[:12] if commit else "HEAD"


def accepted_since(folder: Path, project: Project, revision: str) -> Accepted | None:
    """The losses that were accepted since a revision. None in a repo without commits."""
    if not git.ask(folder, "rev-list", "--max-count=1", "--all"):
        return None
    return Accepted(folder, GeneratedFolder(folder, project.path), commit_of(folder, revision))


class CheckRun:
    """One run on the `chosen` deployments. With a baseline, only those that changed are wanted."""

    def __init__(self, estate: Estate, chosen: list[Deployment], options: CheckOptions) -> None:
        self._options = options
        self._chosen = set(chosen)
        self._wanted = set(chosen)
        versions = {
            cluster.name: options.kube_version or cluster.kubernetes or newest_version()
            for cluster in estate.spec.clusters.values()
        }
        self._now = CheckedEstate(estate, versions)
        self._policies = Policies(self._now)
        self._data_kinds = data_kinds(estate.spec.project)
        self._notes = Problems()
        self._allowed: dict[str, str] = {}
        # Those that belong to no one deployment.
        self._findings = [*self._policies.broken, *inputs.refusals(estate, chosen)]

    def report(self, past: Baseline | None) -> CheckReport:
        names = {deployment.cluster.site for deployment in self._chosen}
        old = self._estate_at(past) if past else None
        if old:
            changed, touched = _changed(old, self._now)
            self._wanted &= changed
            names &= touched
        before = {}  # the past of each site, by the name that it has today
        with working(self._options.seconds) as pool:
            renderer = ClusterRenderer(pool, self._options.progress)
            sites = renderer.render_sites("Rendering", self._now, names)
            if old:
                earlier = _earlier_sites(old, self._now)
                old_names = {earlier[name] for name in names}
                old_sites = renderer.render_sites("Rendering the past", old, old_names)
                before = {name: old_sites.get(earlier[name]) for name in names}
            results = [result for site in sites.values() for result in site.results]
            results = [result for result in results if result.deployment in self._wanted]
            hits = list(inputs.check(results, self._now))
            hits += experiments.check(results, self._now, renderer)
        for name, site in sites.items():
            old_site = before.get(name)
            hits += self._policies.check(site, self._wanted)
            hits += _among(changes.recreated_data(site, self._data_kinds), self._wanted)
            hits += self._faults_to_blame(site, old_site)
            if past and old_site:
                hits += self._faults_of_change(old_site, site, past)
            self._note_gaps(site)
        self._findings += self._policies.misspelt_kinds(sites.values())
        self._findings += _gathered(hits, self._now.estate)
        findings = select(self._findings, self._options.ignored)
        return CheckReport(findings, self._notes, len(self._wanted), self._allowed)

    def _estate_at(self, past: Baseline) -> CheckedEstate | None:
        """The estate of an earlier commit. None if there is none, and then all is checked."""
        spec = self._now.estate.spec
        if not past.source.kind(spec.file_name):
            self._notes.warn(f"{past.revision} has no {spec.file_name}, so everything is new")
            return None
        try:
            estate = pipeline.resolve(past.source, spec.file_name, Problems(), self._options.engine)
            unstated = self._options.kube_version or newest_version()
            clusters = estate.spec.clusters.values()
            versions = {cluster.name: cluster.kubernetes or unstated for cluster in clusters}
            return CheckedEstate(estate, versions)
        except GitopsmithError as failure:
            first = next(problem for problem in failure.problems if problem.severity == "error")
            finding = changes.not_compared(past.revision, first, spec.node.place)
            if not self._accepts("uncompared", finding, past):
                self._findings.append(finding)
            return None

    def _faults_of_change(
        self, old: RenderedCluster, new: RenderedCluster, past: Baseline
    ) -> list[Hit]:
        """What goes wrong on the way from one state of a cluster to the next."""
        hits = _among(changes.check(old, new, past.revision), self._wanted)
        hits += _among(changes.lost_data(old, new, self._data_kinds, past.accepted), self._chosen)
        return [hit for hit in hits if not self._accepts(hit.loss_key, hit.finding, past)]

    def _accepts(self, key: str, finding: Finding, past: Baseline) -> bool:
        """Whether a loss was accepted before, or is now."""
        if key and key not in past.accepted and self._options.allow_removal:
            self._allowed[key] = finding.message
        return key in past.accepted or key in self._allowed

    def _faults_to_blame(self, site: RenderedCluster, old: RenderedCluster | None) -> Iterator[Hit]:
        """One hit for each fault of a whole cluster, where a change may break what it leaves alone.

        A deployment that has changed takes the blame. Another takes it only for a new fault.
        """
        old_faults = _faults_of(old, Problems()) if old else []
        known = {_identity(hit) for hits in old_faults for hit in hits}
        for hits in _faults_of(site, self._notes):
            new_hits = (hit for hit in hits if _identity(hit) not in known)
            if blamed := _among(hits, self._wanted) or _among(new_hits, self._chosen):
                yield blamed[-1]

    def _note_gaps(self, site: RenderedCluster) -> None:
        """Add a note for each thing on a cluster that could not be seen, or had to be assumed."""
        for result in site.results:
            deployment = result.deployment
            api = result.api
            cluster = deployment.cluster.name
            if deployment in self._wanted:
                for problem in result.outcome.problems:
                    if problem.severity == "warning":
                        self._notes.add(problem, **deployment.on)
            elif result.failures:
                message = f"{deployment.service.name} does not render, so its objects are not seen"
                self._notes.warn(message, cluster=cluster)
            if not (self._options.kube_version or deployment.cluster.kubernetes):
                message = f"the spec does not say which Kubernetes, so 1.{api.minor} is assumed"
                help = "set `kubernetes` in a cluster or group"
                self._notes.warn(message, help=help, cluster=cluster)
            elif api.minor != api.schemas_minor:
                message = f"1.{api.minor} is checked with the schemas of 1.{api.schemas_minor}"
                self._notes.warn(f"Kubernetes {message}", cluster=cluster)


def _among(hits: Iterable[Hit], deployments: set[Deployment]) -> list[Hit]:
    return [hit for hit in hits if hit.deployment in deployments]


def _faults_of(site: RenderedCluster, notes: Problems) -> list[list[Hit]]:
    """Each fault of a cluster, with a hit for each deployment that has a part in it."""
    lone = [*kinds.check(site, notes), *applying.missing_keys(site), *applying.oversized(site)]
    return [*([hit] for hit in lone), *applying.conflicts(site)]


def _identity(hit: Hit) -> tuple[object, ...]:
    """What stays the same about a hit from one commit to the next."""
    return _name_of(hit.deployment), hit.finding.rule, hit.finding.message


def _gathered(hits: list[Hit], estate: Estate) -> Iterator[Finding]:
    """Each finding once, with all its clusters. The instances of a definition count as one."""
    reach = grouped(
        ((hit.finding, hit.deployment.service.definition), hit.deployment) for hit in hits
    )
    finder = Finder()
    for (finding, definition), deployments in reach.items():
        services = {deployment.service.name for deployment in deployments}
        clusters = {deployment.cluster.name for deployment in deployments}
        message = hide(finding.message, finder.secrets(deployments[0].values, ""))
        service = services.pop() if len(services) == 1 else definition
        in_order = (name for name in estate.clusters if name in clusters)
        yield replace(finding, message=message).reaching(service, in_order)


def _changed(old: CheckedEstate, new: CheckedEstate) -> tuple[set[Deployment], set[Site]]:
    """The new and changed deployments, and the clusters where any comes, changes or goes."""
    is_alike = old.engine == new.engine and old.elsewhere.contents == new.elsewhere.contents
    changed: set[Deployment] = set()
    sites: set[Site] = set()
    for _, _, was, now in deployment_pairs(old.estate, new.estate):
        if is_alike and was and now and _are_same(_inputs(was, old), _inputs(now, new)):
            continue
        sites.update(side.cluster.site for side in (was, now) if side)
        if now:
            changed.add(now)
    return changed, sites


def _earlier_sites(old: CheckedEstate, new: CheckedEstate) -> dict[Site, Site]:
    """The earlier name of each site. A selector stands for the same clusters under any name."""
    before, now = old.estate.spec, new.estate.spec
    names = {cluster.site: cluster.site for cluster in now.clusters.values()}
    for was, name in paired(before, now):
        if was and name and was != name:
            names[now.clusters[name].site] = before.clusters[was].site
    return names


def _inputs(deployment: Deployment, checked: CheckedEstate) -> list[object]:
    """All that the findings about a deployment depend on."""
    settings = deployment.settings
    cluster = deployment.cluster
    rules = [rule for rule in checked.estate.spec.rules.values() if rule.goes_to(cluster)]
    parts = [objects_of(deployment, part) for part in PLAIN_PARTS]
    return [
        _name_of(deployment),
        checked.versions[cluster.name],
        settings.namespace,
        settings.value,
        deployment.values,
        settings.local_chart and settings.local_chart.files,
        settings.kustomization and settings.kustomization.files,
        list(map(len, parts)),
        list(map(attrgetter("name", "kinds", "assertion.text", "message", "severity"), rules)),
        rules and cluster.groups,
        any(map(reads_shared, rules)) and shared_in(checked.scope(deployment)),
        *(manifest.body for manifests in parts for manifest in manifests),
    ]


def _are_same(old: list[object], new: list[object]) -> bool:
    return len(old) == len(new) and all(
        was.same(now) if isinstance(was, Value) and isinstance(now, Value) else was == now
        for was, now in zip(old, new, strict=True)
    )


def _name_of(deployment: Deployment) -> tuple[Site, str, str]:
    return deployment.cluster.site, deployment.cluster.name, deployment.service.name
