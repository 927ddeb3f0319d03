"""How far Fleet has got with each deployment: what its objects say, held against the commits."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, partial

import yaml
from msgspec import field

from gitopsmith.base.groups import grouped
from gitopsmith.base.trees import Map, merged
from gitopsmith.base.yaml.nodes import plain_list, plain_map
from gitopsmith.engines.addresses import MISSING_PREFIX
from gitopsmith.engines.fleet.scan.targets import DISPLAY_NAME
from gitopsmith.engines.fleet.write.bundles import VALUES_LABEL, git_repo_of
from gitopsmith.engines.fleet.write.targets import ALL_OTHERS
from gitopsmith.engines.observing import (
    READY,
    Changes,
    CommitJudge,
    Progression,
    RegisteredCluster,
    RolloutState,
    StatusRow,
    gravest,
    no_root,
    real_clusters,
    unknown_cluster,
)
from gitopsmith.engines.tree import EngineUnit, Tree
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import some
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.model import Spec
from gitopsmith.spec.variants import completed, within
from gitopsmith.system.kubectl import Condition, Kubectl, LiveFields, Metadata, message_of

# The agent retries these by itself: a dependency, and the values that another bundle brings.
_WAITING = re.compile(
    r"dependent bundle|no bundles matching"
    r'|is missing from configmap \S+-values|configmaps "\S+-values\S*" not found'
)
_CHOOSERS = ("clusterName", "clusterSelector")
_NOT_DEPLOYED = ("name", "dependsOn", "overrideTargets", "targetCustomizations", *_CHOOSERS)


class Labelled(LiveFields, frozen=True):
    metadata: Metadata

    def label(self, name: str) -> str:
        return self.metadata.labels.get(f"fleet.cattle.io/{name}", "")


class _Progress(LiveFields, frozen=True):
    observed_generation: int = 0
    commit: str = ""
    git_job_status: str = ""
    conditions: list[Condition] | None = None


class LiveGitRepo(Labelled, frozen=True):
    status: _Progress = _Progress()

    @property
    def failure(self) -> str:
        conditions = self.status.conditions
        message = message_of(conditions, "GitPolling", "False")
        message = message or message_of(conditions, "Stalled", "True")
        message = message or message_of(conditions, "Accepted", "False")
        return message and f"the GitRepo {self.metadata.name} fails: {message}"


class LiveBundle(Labelled, frozen=True):
    status: _Progress = _Progress()

    @property
    def failure(self) -> str:
        """The error in finding the bundle's targets, which shows on no BundleDeployment."""
        errors = (said.message for said in self.status.conditions or () if said.reason == "Error")
        return next(errors, "")


class _Summary(LiveFields, frozen=True):
    error: bool = False
    message: list[str] | None = None


class _Resource(LiveFields, frozen=True):
    kind: str = ""
    name: str = ""
    missing: bool = False
    delete: bool = False
    summary: _Summary = _Summary()

    def __str__(self) -> str:
        state = " is missing" if self.missing else " is extra" if self.delete else ""
        said = "".join(f": {line}" for line in self.summary.message or ())
        return f"{self.kind} {self.name}{state}{said}"


class _Wanted(LiveFields, frozen=True):
    id: str = field(default="", name="deploymentID")
    staged: str = field(default="", name="stagedDeploymentID")


class _Applied(LiveFields, frozen=True):
    id: str = field(default="", name="appliedDeploymentID")
    ready: bool = False
    non_modified: bool = False
    non_ready_status: tuple[_Resource, ...] = ()
    modified_status: tuple[_Resource, ...] = ()
    conditions: list[Condition] | None = None


class LiveBundleDeployment(Labelled, frozen=True):
    spec: _Wanted = _Wanted()
    status: _Applied = _Applied()

    @property
    def verdict(self) -> Progression:
        """How far the agent has got, given that the bundle is made from the right commit."""
        status = self.status
        if self.spec.id != self.spec.staged:
            return Progression("behind", "it is paused, or waits for its turn in a rollout")
        if status.id != self.spec.id:
            error = message_of(status.conditions, "Deployed", "False")
            state: RolloutState = (
                "failed" if error and not _WAITING.search(error) else "progressing"
            )
            return Progression(state, error or "the cluster's agent has not applied it yet")
        if error := message_of(status.conditions, "Installed", "False"):
            return Progression("failed", error)
        if not status.ready:
            has_failed = any(resource.summary.error for resource in status.non_ready_status)
            said = some(map(str, status.non_ready_status))
            said = said or message_of(status.conditions, "Monitored", "False")
            state = "failed" if has_failed else "progressing"
            return Progression(state, said or "it is not ready yet")
        if not status.non_modified:
            modified = some(map(str, status.modified_status))
            return Progression("drifted", f"not as in git: {modified}")
        return READY


class FleetObserver:
    """Finds each deployment's bundles among those that Fleet has, and judges them."""

    def __init__(self, spec: Spec, tree: Tree, history: CommitJudge) -> None:
        self._spec = spec
        self._history = history
        self._changes = BundleChanges(history)
        self._root = spec.project.root_name or spec.project.name
        self._units: dict[Deployment, dict[str, EngineUnit]] = defaultdict(dict)
        for unit in tree.list_units():
            self._units[unit.deployment][unit.name] = unit
        # A bundle that serves the others has a block of the lock to itself.
        self._lock_blocks = set(tree.owners.values())

    def look(self, kubectl: Kubectl) -> list[StatusRow]:
        self._fetch(kubectl)
        real = real_clusters(self._spec, self._known)
        rows = []
        claimed: set[tuple[str, str, str]] = set()
        for deployment, units in self._units.items():
            entry = deployment.cluster.entry
            row = partial(StatusRow, deployment.cluster.name, deployment.service.name)
            clusters = _reached(deployment, real[entry.name])
            if real[entry.name] and not clusters:
                continue  # no cluster's labels ask for this variant
            name = self._git_repo(deployment)
            if not (repo := self._repos.get((entry.workspace, name))):
                what = f"GitRepo {name} in {entry.workspace}"
                rows.append(row(no_root(kubectl, what, self._spec)))
                continue
            if not clusters and _needs_no_label(deployment):
                rows.append(row(unknown_cluster(entry, self._known, "Fleet")))
            for cluster in clusters:
                site = cluster.workspace, cluster.name
                claimed.update((*site, bundle) for bundle in units)
                verdicts = [self._judge(unit, repo, cluster) for unit in units.values()]
                if any(unit.waits_for_values for unit in units.values()):
                    verdicts += self._values_failures[site]
                is_one = entry.target and len(clusters) == 1
                rows.append(row(gravest(verdicts), "" if is_one else cluster.name))
        return rows + list(self._leftovers(claimed, real))

    def _fetch(self, kubectl: Kubectl) -> None:
        names = sorted({self._root, *map(self._git_repo, self._units)})
        labels = f"fleet.cattle.io/repo-name in ({','.join(names)})"
        repos = kubectl.get(LiveGitRepo, "gitrepos.fleet.cattle.io")
        self._repos = {(repo.metadata.namespace, repo.metadata.name): repo for repo in repos}
        self._known = list(map(self._cluster, kubectl.get(Labelled, "clusters.fleet.cattle.io")))
        bundles = kubectl.get(LiveBundle, "bundles.fleet.cattle.io", labels=labels)
        self._bundles = {(live.metadata.namespace, live.metadata.name): live for live in bundles}
        self._deployed: dict[tuple[str, str, str], LiveBundleDeployment] = {}
        self._values_failures: dict[tuple[str, str], list[Progression]] = defaultdict(list)
        kind = "bundledeployments.fleet.cattle.io"
        for live in kubectl.get(LiveBundleDeployment, kind, labels=labels):
            site = live.label("bundle-namespace"), live.label("cluster")
            self._deployed[*site, live.metadata.name] = live
            # While it is not ready, no change arrives for a service that waits for it.
            if VALUES_LABEL in live.metadata.labels and live.verdict.state in ("failed", "drifted"):
                message = f"{live.metadata.name}: {live.verdict.message}"
                self._values_failures[site].append(live.verdict._replace(message=message))

    def _git_repo(self, deployment: Deployment) -> str:
        return git_repo_of(deployment, self._spec.project) or self._root

    def _cluster(self, cluster: Labelled) -> RegisteredCluster:
        labels = cluster.metadata.labels
        label = self._spec.project.target_label
        names = [labels.get(label)] if label else [cluster.metadata.name, labels.get(DISPLAY_NAME)]
        targets = tuple(filter(None, names))
        return RegisteredCluster(cluster.metadata.name, cluster.metadata.namespace, targets, labels)

    def _judge(
        self, unit: EngineUnit, repo: LiveGitRepo, cluster: RegisteredCluster
    ) -> Progression:
        entry = unit.deployment.cluster.entry
        matter = partial(self._changes.reach, unit.file, entry.name, labels=cluster.labels)
        bundle = self._bundles.get((entry.workspace, unit.name))
        if deployed := self._deployed.get((cluster.workspace, cluster.name, unit.name)):
            verdict = self._history.verdict(deployed.label("commit"), matter)
            if verdict is None:
                return deployed.verdict
        else:
            commit = bundle.label("commit") if bundle else repo.status.commit
            verdict = self._history.verdict(commit, matter) or _absent(unit, repo, bundle)
        failure = repo.failure or (bundle and bundle.failure)
        return Progression("failed", failure) if failure and verdict.state != "ahead" else verdict

    def _leftovers(
        self, claimed: set[tuple[str, str, str]], real: dict[str, list[RegisteredCluster]]
    ) -> Iterator[StatusRow]:
        """A row for each bundle on a cluster that no deployment has `claimed`."""
        entries: dict[tuple[str, str], str] = {}  # the first entry of each cluster
        for entry_name, clusters in reversed(real.items()):
            entries |= {(cluster.workspace, cluster.name): entry_name for cluster in clusters}
        workspaces = {entry.workspace for entry in self._spec.entries.values()}
        units = (unit for by_name in self._units.values() for unit in by_name.values())
        services = {unit.name: unit.deployment.service.name for unit in units}
        for workspace, cluster, name in sorted(self._deployed.keys() - claimed):
            entry = entries.get((workspace, cluster))
            serves_others = entry and f"bundle.{name}" in self._lock_blocks
            if workspace in workspaces and not serves_others:
                service = services.get(name) or name.removeprefix(f"{self._spec.project.name}-")
                message = f"Fleet has the bundle {name}, and the spec does not"
                verdict = Progression("leftover", message)
                yield StatusRow(entry or cluster, service, verdict, cluster)


def _reached(deployment: Deployment, clusters: list[RegisteredCluster]) -> list[RegisteredCluster]:
    """Those of its entry's clusters whose labels give them a deployment's variant."""
    if not deployment.axes:
        return clusters
    return [cluster for cluster in clusters if deployment.reaches(cluster.labels)]


def _needs_no_label(deployment: Deployment) -> bool:
    """Whether a deployment is for the plainest cluster that its entry can have."""
    if not deployment.axes:
        return True
    return within(completed(deployment.cluster.entry), deployment.axes) is deployment.cluster


def _absent(unit: EngineUnit, repo: LiveGitRepo, bundle: LiveBundle | None) -> Progression:
    is_reading = repo.status.git_job_status == "InProgress"
    if is_reading or (bundle and bundle.status.observed_generation != bundle.metadata.generation):
        return Progression("progressing", f"Fleet is making the bundle {unit.name}")
    return Progression("missing", f"Fleet has no bundle {unit.name} for this cluster")


class BundleChanges:
    """Tells whether the changes between two commits reach one cluster of a bundle.

    A key of the ConfigMap ends in the hash of its values, so they need not be looked at.
    """

    def __init__(self, history: CommitJudge) -> None:
        self._history = history
        self._data = cache(self._parse)
        self._customizations = cache(self._customizations_by_name)
        self._by_label = cache(self._customizations_by_label)
        self._changes_carried_file = cache(_changes_carried_file)

    def reach(self, file: str, entry: str, changes: Changes, labels: Mapping[str, str]) -> bool:
        """Whether the changes affect what a cluster of `entry` gets from the fleet.yaml `file`."""
        if self._changes_carried_file(changes, file):
            return True
        # The search only saves parsing a bundle that lists no values file. The options decide.
        text = self._history.read(changes.new, file) if "values" in changes.paths else b""
        if file not in changes.paths and b"valuesFiles:" not in text:
            return False
        new = self._options(changes.new, file, entry, labels)
        return new != self._options(changes.old, file, entry, labels)

    def _customization(self, commit: str, file: str, entry: str, labels: Mapping[str, str]) -> Map:
        """What a commit has for a cluster: the first that its labels match, or else its entry's."""
        for selector, customization in self._by_label(commit, file).get(entry, ()):
            if selector.matches(labels):
                return customization
        by_name = self._customizations(commit, file)
        return by_name.get(entry, by_name.get(ALL_OTHERS["name"], {}))

    def _options(
        self, commit: str, file: str, entry: str, labels: Mapping[str, str]
    ) -> tuple[Map, str]:
        """What decides whether Fleet runs Helm on a cluster: its options, and its final values."""
        customization = self._customization(commit, file, entry, labels)
        options: Map = {}
        values: Map = {}
        for block in (self._data(commit, file), customization):
            helm = dict(plain_map(block.get("helm")))
            values = merged(values, plain_map(helm.pop("values", None)))
            for name in plain_list(helm.pop("valuesFiles", None)):
                path = posixpath.normpath(f"{posixpath.dirname(file)}/{name}")
                values = merged(values, self._data(commit, path))
            deployed = {key: option for key, option in block.items() if key not in _NOT_DEPLOYED}
            options = merged(options, deployed | {"helm": helm}, lists_add=True)
        return options, repr(_in_key_order(values))  # as text, since to Python 1 equals true

    def _customizations_by_name(self, commit: str, file: str) -> dict[object, Map]:
        listed = plain_list(self._data(commit, file).get("targetCustomizations"))
        return {options.get("name"): options for options in map(plain_map, listed)}

    def _customizations_by_label(
        self, commit: str, file: str
    ) -> dict[str, list[tuple[Selector, Map]]]:
        """The customizations that stand before each entry's own, less those that stop a cluster."""
        pairs = []
        for name, options in self._customizations(commit, file).items():
            entry, _, groups = str(name).partition("_")
            if groups and f".{MISSING_PREFIX}" not in str(name):
                pairs.append((entry, (Selector.of(options.get("clusterSelector")), options)))
        return grouped(pairs)

    def _parse(self, commit: str, file: str) -> Map:
        try:
            return plain_map(yaml.load(self._history.read(commit, file), yaml.CSafeLoader))
        except yaml.YAMLError:
            return {}  # unlike any that we generate


def _in_key_order(data: object) -> object:
    if isinstance(data, dict):
        return {key: _in_key_order(data[key]) for key in sorted(data, key=str)}
    return list(map(_in_key_order, data)) if isinstance(data, list) else data


def _changes_carried_file(changes: Changes, file: str) -> bool:
    """Whether a file beside or below a fleet.yaml has changed. Every cluster gets all of those."""
    folder = posixpath.dirname(file)
    if folder not in changes.paths:
        return False
    return any(path.startswith(f"{folder}/") and path != file for path in changes.paths)
