"""What `status` asks of an engine, and what engines share in answering."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, get_args

from gitopsmith.base import limits
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import GitopsmithError, suggest
from gitopsmith.spec.model import Cluster, Spec
from gitopsmith.system import git
from gitopsmith.system.kubectl import Kubectl
from gitopsmith.system.revision import at_revision, commit_of
from gitopsmith.system.source import Source

# The gravest first.
RolloutState = Literal[
    "ahead", "failed", "missing", "leftover", "behind", "progressing", "drifted", "ready"
]
STATES: tuple[RolloutState, ...] = get_args(RolloutState)
_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")


class Progression(NamedTuple):
    state: RolloutState
    message: str = ""


READY = Progression("ready")


class StatusRow(NamedTuple):
    cluster: str
    service: str
    verdict: Progression
    target: str = ""  # the real cluster, where an entry stands for several
    labels: Mapping[str, str] | None = None  # of that cluster, which put it in groups


class Observer(Protocol):
    def look(self, kubectl: Kubectl) -> list[StatusRow]:
        """A row for each deployment on each real cluster, and one for each leftover."""


def gravest(verdicts: list[Progression]) -> Progression:
    """The gravest state among a deployment's parts, with the messages of the parts in it."""
    state = min((verdict.state for verdict in verdicts), key=STATES.index)
    messages = dict.fromkeys(verdict.message for verdict in verdicts if verdict.state == state)
    return Progression(state, "; ".join(filter(None, messages)))


class RegisteredCluster(NamedTuple):
    """A cluster that the engine has. `targets` are the names by which an entry can mean it."""

    name: str
    workspace: str
    targets: tuple[str, ...]
    labels: Mapping[str, str]
    annotations: Mapping[str, str] = {}


def real_clusters(spec: Spec, known: list[RegisteredCluster]) -> dict[str, list[RegisteredCluster]]:
    """The clusters of each entry. A selector gets those that no entry of a higher rank has."""
    by_site: dict[tuple[str, str], list[RegisteredCluster]] = {}
    for cluster in known:
        for target in set(cluster.targets):
            by_site.setdefault((cluster.workspace, target), []).append(cluster)
    by_entry = {}
    taken: set[tuple[str, str]] = set()
    for entry in sorted(spec.entries.values(), key=attrgetter("rank")):
        if entry.target:
            members = by_site.get((entry.workspace, entry.target), [])
        else:
            selector = Selector.of(entry.selector)
            nearby = (cluster for cluster in known if cluster.workspace == entry.workspace)
            free = (cluster for cluster in nearby if (cluster.workspace, cluster.name) not in taken)
            members = [cluster for cluster in free if selector.matches(cluster.labels)]
        by_entry[entry.installed_as] = members
        taken.update((cluster.workspace, cluster.name) for cluster in members)
    return by_entry


def unknown_cluster(entry: Cluster, known: Iterable[RegisteredCluster], engine: str) -> Progression:
    where = f" in {entry.workspace}" if entry.workspace else ""
    if not entry.target:
        selector = Selector.of(entry.selector)
        return Progression("missing", f"no cluster{where} is left for {selector}")
    nearby = (cluster for cluster in known if cluster.workspace == entry.workspace)
    names = dict.fromkeys(target for cluster in nearby for target in cluster.targets)
    message = f"{engine} knows no cluster {entry.target}{where}"
    return Progression("missing", ": ".join(filter(None, [message, suggest(entry.target, names)])))


def no_root(kubectl: Kubectl, what: str, spec: Spec) -> Progression:
    help = f"it is the wrong one, or run `kubectl apply -f {spec.project.path}/bootstrap/`"
    return Progression("missing", f"{kubectl.where} has no {what}: {help}")


class Changes(NamedTuple):
    """What differs between two commits: `paths` in the generated folder, and the folders above."""

    old: str
    new: str
    paths: frozenset[str]


class CommitJudge:
    """Holds the commit that an engine runs against the one that is checked out."""

    def __init__(self, top: Path, folder: str, processes: ExitStack) -> None:
        self._top = top
        self._folder = folder  # the generated one, from the top of the git repo
        self._processes = processes
        self.head = commit_of(top, "HEAD")
        self.source = cache(self._open)
        self.read = cache(self._read)
        self._changes = cache(self._compare)
        self._is_shallow = cache(git.is_shallow)
        self._base = cache(self._merge_base)

    def verdict(self, revision: str, matter: Callable[[Changes], bool]) -> Progression | None:
        """How a revision is ahead of the checkout or behind it. None if no changes `matter`."""
        if revision == self.head:
            return None
        if not _COMMIT.fullmatch(revision):
            return Progression("behind", "no commit has been read for it yet")
        position = f"it is at {revision[:8]}"
        if (base := self._base(revision)) is None:
            fetch = "git fetch --unshallow" if self._is_shallow(self._top) else "git pull"
            return Progression("ahead", f"{position}, which this clone lacks: run `{fetch}`")
        if not matter(self._changes(revision, self.head)):
            return None
        if base != revision and matter(self._changes(base, revision)):
            return Progression("ahead", f"{position}, where a later commit has changed it")
        return Progression("behind", f"{position}, and {self.head[:8]} changes it")

    def _open(self, commit: str) -> Source:
        return self._processes.enter_context(at_revision(self._top, commit))

    def _read(self, commit: str, path: str) -> bytes:
        """A generated file, or nothing if the commit has none."""
        source = self.source(commit)
        path = f"{self._folder}/{path}"
        return source.read(path, most=limits.OUTPUT_SIZE) if source.kind(path) else b""

    def _merge_base(self, revision: str) -> str | None:
        try:
            return git.ask(self._top, "merge-base", revision, self.head).strip() or None
        except GitopsmithError:
            return None

    def _compare(self, old: str, new: str) -> Changes:
        command = "diff-tree", "-r", "-t", "-z", "--name-only", "--no-renames", old, new
        names = git.ask(self._top, *command, "--", f":(literal){self._folder}").split("\0")
        return Changes(old, new, frozenset(name.removeprefix(f"{self._folder}/") for name in names))
