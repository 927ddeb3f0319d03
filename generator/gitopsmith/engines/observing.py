"""What `status` asks of an engine, and what engines share in answering."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import cache, cached_property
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
State = Literal[
    "ahead", "failed", "missing", "leftover", "behind", "progressing", "drifted", "ready"
]
STATES: tuple[State, ...] = get_args(State)
_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")


class Progression(NamedTuple):
    state: State
    message: str = ""


READY = Progression("ready")


class StatusRow(NamedTuple):
    """`target` is the real cluster, where an entry stands for several."""

    cluster: str
    service: str
    verdict: Progression
    target: str = ""


class Observer(Protocol):
    def look(self, kubectl: Kubectl) -> list[StatusRow]:
        """A row for each deployment on each real cluster, and one for each leftover."""


def gravest(verdicts: list[Progression]) -> Progression:
    """Of a deployment's parts."""
    state = min((each.state for each in verdicts), key=STATES.index)
    messages = dict.fromkeys(each.message for each in verdicts if each.state == state)
    return Progression(state, "; ".join(filter(None, messages)))


class RegisteredCluster(NamedTuple):
    """A cluster that the engine has. `targets` are the names by which an entry can mean it."""

    name: str
    workspace: str
    targets: tuple[str, ...]
    labels: Mapping[str, str]
    annotations: Mapping[str, str] = {}


def real_clusters(spec: Spec, known: list[RegisteredCluster]) -> dict[str, list[RegisteredCluster]]:
    """By entry. A selector gets those that no entry of a higher rank has."""
    by_target: dict[tuple[str, str], list[RegisteredCluster]] = {}
    for each in known:
        for target in set(each.targets):
            by_target.setdefault((each.workspace, target), []).append(each)
    found, taken = {}, set[tuple[str, str]]()
    for entry in sorted(spec.clusters.values(), key=lambda each: each.rank):
        if entry.target:
            own = by_target.get(entry.site, [])
        else:
            selector = Selector.of(entry.selector)
            free = (x for x in known if x.workspace == entry.workspace and x[:2] not in taken)
            own = [each for each in free if selector.matches(each.labels)]
        found[entry.installed_as] = own
        taken.update(each[:2] for each in own)
    return found


def unknown_cluster(entry: Cluster, known: Iterable[RegisteredCluster], engine: str) -> Progression:
    where = f" in {entry.workspace}" if entry.workspace else ""
    if not entry.target:
        return Progression(
            "missing", f"no cluster{where} is left for {Selector.of(entry.selector)}"
        )
    names = dict.fromkeys(
        x for each in known if each.workspace == entry.workspace for x in each.targets
    )
    message = f"{engine} knows no cluster {entry.target}{where}"
    return Progression("missing", ": ".join(filter(None, [message, suggest(entry.target, names)])))


def no_root(kubectl: Kubectl, what: str, spec: Spec) -> Progression:
    apply = f"kubectl apply -f {spec.project.path}/bootstrap/"
    return Progression(
        "missing", f"{kubectl.where} has no {what}: it is the wrong one, or run `{apply}`"
    )


class Changes(NamedTuple):
    """Between two commits. `paths` are in the generated folder, and include the folders above."""

    old: str
    new: str
    paths: frozenset[str]


class CommitJudge:
    """Holds the commit that an engine runs against the one that is checked out."""

    def __init__(self, top: Path, folder: str, processes: ExitStack) -> None:
        """`folder` is the generated one, from the top of the git repo."""
        self._top, self._folder, self._processes = top, folder, processes
        self.head = commit_of(top, "HEAD")
        self.source, self.read = cache(self._open), cache(self._read)
        self._changes, self._base = cache(self._compare), cache(self._merge_base)

    def verdict(self, revision: str, matter: Callable[[Changes], bool]) -> Progression | None:
        """None if it is as good as the checked-out commit: no change that would `matter`."""
        if revision == self.head:
            return None
        if not _COMMIT.fullmatch(revision):
            return Progression("behind", "no commit has been read for it yet")
        if (base := self._base(revision)) is None:
            fetch = "git fetch --unshallow" if self._is_shallow else "git pull"
            return Progression(
                "ahead", f"it is at {revision[:8]}, which this clone lacks: run `{fetch}`"
            )
        if not matter(self._changes(revision, self.head)):
            return None
        if base != revision and matter(self._changes(base, revision)):
            return Progression(
                "ahead", f"it is at {revision[:8]}, where a later commit has changed it"
            )
        return Progression("behind", f"it is at {revision[:8]}, and {self.head[:8]} changes it")

    def _open(self, commit: str) -> Source:
        return self._processes.enter_context(at_revision(self._top, commit))

    def _read(self, commit: str, path: str) -> bytes:
        """A generated file, or nothing if the commit has none."""
        source, path = self.source(commit), f"{self._folder}/{path}"
        return source.read(path, most=limits.OUTPUT_SIZE) if source.kind(path) else b""

    def _merge_base(self, revision: str) -> str | None:
        try:
            return git.ask(self._top, "merge-base", revision, self.head).strip() or None
        except GitopsmithError:
            return None

    @cached_property
    def _is_shallow(self) -> bool:
        return git.is_shallow(self._top)

    def _compare(self, old: str, new: str) -> Changes:
        command = "diff-tree", "-r", "-t", "-z", "--name-only", "--no-renames", old, new
        names = git.ask(self._top, *command, "--", f":(literal){self._folder}").split("\0")
        return Changes(old, new, frozenset(x.removeprefix(f"{self._folder}/") for x in names))
