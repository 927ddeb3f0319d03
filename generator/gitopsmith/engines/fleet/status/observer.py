"""Find each deployment's bundles among those that Fleet has."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from gitopsmith.engines.fleet.status.changes import BundleChanges
from gitopsmith.engines.fleet.status.objects import (
    BundleDeployment,
    Labelled,
    LiveBundle,
    LiveGitRepo,
)
from gitopsmith.engines.fleet.write.bundles import VALUES_LABEL, git_repo_of
from gitopsmith.engines.observing import (
    CommitJudge,
    Progression,
    RegisteredCluster,
    StatusRow,
    gravest,
    no_root,
    real_clusters,
    unknown_cluster,
)
from gitopsmith.engines.tree import EngineUnit, Tree
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.model import Spec
from gitopsmith.system.kubectl import Kubectl

_DISPLAY_NAME = "management.cattle.io/cluster-display-name"


class FleetObserver:
    def __init__(self, spec: Spec, tree: Tree, history: CommitJudge) -> None:
        self._spec, self._history, self._changes = spec, history, BundleChanges(history)
        self._root = spec.project.root_name or spec.project.name
        self._units: dict[Deployment, dict[str, EngineUnit]] = defaultdict(dict)
        for unit in tree.list_units():
            self._units[unit.deployment][unit.name] = unit
        # Those that serve the others have pieces of the lock to themselves.
        pieces = set(tree.owners.values())
        self._serving = {x.removeprefix("bundle.") for x in pieces if x.startswith("bundle.")}

    def look(self, kubectl: Kubectl) -> list[StatusRow]:
        self._fetch(kubectl)
        rows, real = [], real_clusters(self._spec, self._known)
        claimed: set[tuple[str, str, str]] = set()
        for deployment, units in self._units.items():
            entry, service = deployment.cluster, deployment.service.name
            if (key := self._git_repo(deployment)) not in self._repos:
                what = f"GitRepo {key[1]} in {entry.workspace}"
                rows.append(StatusRow(entry.name, service, no_root(kubectl, what, self._spec)))
                continue
            if not (clusters := real[entry.name]):
                rows.append(
                    StatusRow(entry.name, service, unknown_cluster(entry, self._known, "Fleet"))
                )
            for cluster in clusters:
                site = cluster.workspace, cluster.name
                claimed.update((*site, name) for name in units)
                verdicts = [self._judge(unit, site) for unit in units.values()]
                if any(unit.waits_for_values for unit in units.values()):
                    verdicts += self._of_values.get(site, [])
                verdict = gravest(verdicts)
                is_one = entry.target and len(clusters) == 1
                rows.append(StatusRow(entry.name, service, verdict, "" if is_one else cluster.name))
        return rows + list(self._leftovers(claimed, real))

    def _fetch(self, kubectl: Kubectl) -> None:
        names = sorted({self._root, *(name for _, name in map(self._git_repo, self._units))})
        ours = f"fleet.cattle.io/repo-name in ({','.join(names)})"
        repos = kubectl.get(LiveGitRepo, "gitrepos.fleet.cattle.io")
        self._repos = {(each.metadata.namespace, each.metadata.name): each for each in repos}
        self._known = list(map(self._cluster, kubectl.get(Labelled, "clusters.fleet.cattle.io")))
        bundles = kubectl.get(LiveBundle, "bundles.fleet.cattle.io", labels=ours)
        self._bundles = {(each.metadata.namespace, each.metadata.name): each for each in bundles}
        self._deployed: dict[tuple[str, str, str], BundleDeployment] = {}
        self._of_values: dict[tuple[str, str], list[Progression]] = {}
        for each in kubectl.get(BundleDeployment, "bundledeployments.fleet.cattle.io", labels=ours):
            site = each.label("bundle-namespace"), each.label("cluster")
            self._deployed[*site, each.metadata.name] = each
            # While it is not ready, no change arrives for a service that waits for it.
            if VALUES_LABEL in each.metadata.labels and each.verdict.state in ("failed", "drifted"):
                message = f"{each.metadata.name}: {each.verdict.message}"
                self._of_values.setdefault(site, []).append(each.verdict._replace(message=message))

    def _git_repo(self, deployment: Deployment) -> tuple[str, str]:
        return deployment.cluster.workspace, git_repo_of(
            deployment, self._spec.project
        ) or self._root

    def _cluster(self, cluster: Labelled) -> RegisteredCluster:
        name, labels = cluster.metadata.name, cluster.metadata.labels
        label = self._spec.project.target_label
        targets = [labels.get(label)] if label else [name, labels.get(_DISPLAY_NAME)]
        return RegisteredCluster(
            name, cluster.metadata.namespace, tuple(filter(None, targets)), labels
        )

    def _judge(self, unit: EngineUnit, site: tuple[str, str]) -> Progression:
        entry = unit.deployment.cluster
        matter = partial(self._changes.reach, unit.file, entry.name)
        repo = self._repos[self._git_repo(unit.deployment)]
        bundle = self._bundles.get((entry.workspace, unit.name))
        if found := self._deployed.get((*site, unit.name)):
            verdict = self._history.verdict(found.label("commit"), matter)
            if verdict is None:
                return found.verdict
        else:
            commit = bundle.label("commit") if bundle else repo.status.commit
            verdict = self._history.verdict(commit, matter) or _absent(unit, repo, bundle)
        failure = repo.failure or (bundle and bundle.failure)
        return Progression("failed", failure) if failure and verdict.state != "ahead" else verdict

    def _leftovers(
        self, claimed: set[tuple[str, str, str]], real: dict[str, list[RegisteredCluster]]
    ) -> Iterator[StatusRow]:
        spec = self._spec
        entries = {(x.workspace, x.name): name for name in reversed(real) for x in real[name]}
        workspaces = {each.workspace for each in spec.clusters.values()}
        services = {
            name: each.service.name for each, units in self._units.items() for name in units
        }
        for workspace, cluster, name in sorted(self._deployed.keys() - claimed):
            entry = entries.get((workspace, cluster))
            if workspace in workspaces and not (entry and name in self._serving):
                service = services.get(name) or name.removeprefix(f"{spec.project.name}-")
                verdict = Progression(
                    "leftover", f"Fleet has the bundle {name}, and the spec does not"
                )
                yield StatusRow(entry or cluster, service, verdict, cluster)


def _absent(unit: EngineUnit, repo: LiveGitRepo, bundle: LiveBundle | None) -> Progression:
    is_reading = repo.status.git_job_status == "InProgress"
    if is_reading or (bundle and bundle.status.observed_generation != bundle.metadata.generation):
        return Progression("progressing", f"Fleet is making the bundle {unit.name}")
    return Progression("missing", f"Fleet has no bundle {unit.name} for this cluster")
