"""What some deployments ran in earlier commits, and which moves of a promotion go back there."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache, cached_property
from typing import NamedTuple

from gitopsmith import pipeline
from gitopsmith.analysis.versions.gaps import Gap, gaps
from gitopsmith.base.semver import is_same_release
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.engines.addresses import paired
from gitopsmith.output.lock import LOCK
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Spec
from gitopsmith.system import git
from gitopsmith.system.revision import at_revision, commit_of

Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]
# Each of today's deployments, and what it was in a commit.
EarlierDeployments = dict[Deployment, Deployment]


class History:
    """The commits that led to HEAD. Those within a merged branch are left out: they never ran."""

    def __init__(self, draft: Draft, deployments: Sequence[Deployment]) -> None:
        self._draft = draft
        self._deployments = deployments
        self._root = draft.source.root
        self._spec = draft.before.spec
        self._reach_of_word = cache(self._commits_since_first_mention)

    @cached_property
    def commits(self) -> list[str]:
        """The commits, newest first, less those that change only generated files."""
        paths = ".", f":(exclude){self._spec.project.path}"
        return git.ask(self._root, "rev-list", "--first-parent", self._head, "--", *paths).split()

    def estate_at(self, commit: str) -> Estate | None:
        """The deployments' services as a commit has them. None if it has no spec."""
        definitions = {deployment.service.definition for deployment in self._deployments}
        installed_names = {self._spec.definitions[name].installed_as for name in definitions}

        def choose(spec: Spec) -> list[str]:
            services = spec.definitions.values()
            return [service.name for service in services if service.installed_as in installed_names]

        file_name = self._draft.file_name
        with at_revision(self._root, commit) as source:
            if not source.kind(file_name):
                return None
            return pipeline.resolve(source, file_name, Problems(), self._draft.engine, choose)

    def earlier(self, past: Estate | None) -> EarlierDeployments:
        """What each deployment was in a past estate, under whatever names."""
        if past is None:
            return {}
        old_names = {now: was for was, now in paired(past.spec, self._spec)}
        then = {(old.cluster.name, old.service.installed_as): old for old in past.deployments}
        earlier = {}
        for deployment in self._deployments:
            key = old_names[deployment.cluster.name], deployment.service.installed_as
            if key in then:
                earlier[deployment] = then[key]
        return earlier

    def reach_of(self, version: str) -> int:
        """How many of the newest commits may have run a version. No older one holds its text.

        Git searches for text much faster than a spec is resolved, and most versions are young.
        """
        word = max(re.findall(r"[\w.-]+", version, re.ASCII), key=len, default="")
        if not word or not self._holds_generated_files:
            return len(self.commits)  # a spec may build a version from pieces
        return self._reach_of_word(word)

    def _commits_since_first_mention(self, word: str) -> int:
        search = "--first-parent", "-m", "--root", "--text", "--no-renames", f"-S{word}"
        listing = "--format=%H", "--no-patch", "--no-show-signature"
        mentions = git.ask(self._root, "log", *search, *listing, self._head, "--", ".").split()
        if not mentions:
            return 0
        later = git.ask(self._root, "rev-list", "--first-parent", f"{mentions[-1]}..{self._head}")
        later_commits = set(later.split()) & set(self.commits)
        return min(len(later_commits) + 1, len(self.commits))  # with the one that brought it

    @cached_property
    def _head(self) -> str:
        return commit_of(self._root, "HEAD")

    @cached_property
    def _holds_generated_files(self) -> bool:
        with at_revision(self._root, self._head) as source:
            return source.kind(f"{self._spec.project.path}/{LOCK}") is not None


class _SuspectMove(NamedTuple):
    """A version's move that may be a step back. `deployment` is as it was before the promotion."""

    deployment: Deployment
    gap: Gap

    def __str__(self) -> str:
        return f"{self.gap.what} goes from {self.gap.first} to {self.gap.second}"


def check_downgrades(draft: Draft, is_allowed: bool, progress: Progress) -> None:
    """Raise if the draft goes to a lower version or to one that was left, unless `is_allowed`."""
    moves = list(_suspect_moves(draft))
    refusals = Problems()
    for move in moves:
        if move.gap.direction >= 0:
            continue
        service = move.deployment.service
        message = f"this is a downgrade of {service.name}: {move}"
        if is_allowed:
            draft.warnings.warn(message, cluster=move.deployment.cluster.name)
        else:
            help = "--allow-downgrade accepts this; to undo a release, use `gitopsmith rollback`"
            refusals.error(message, service.place, help, cluster=move.deployment.cluster.name)
    if is_allowed:
        return
    unordered = [move for move in moves if move.gap.direction >= 0]
    for move, commit in _returning_moves(draft, unordered, progress).items():
        service = move.deployment.service
        message = f"this takes {service.name} back to what it ran at {commit[:8]}: {move}"
        help = "if that was a hotfix, bring it to the source first; --allow-downgrade accepts this"
        refusals.error(message, service.place, help, cluster=move.deployment.cluster.name)
    refusals.raise_errors()


def _suspect_moves(draft: Draft) -> Iterator[_SuspectMove]:
    """The moves to a lower version, and those of which only history can tell."""
    pairs = dict.fromkeys(pair for effect in draft.effects for pair in effect.pairs)
    for _, _, old, new in pairs:
        if not (old and new):
            continue
        by_name = {gap.what: gap for gap in gaps(old, new)}
        for gap in by_name.values():
            # A digest has no order, so it goes by the tag beside it.
            tag_key = re.sub("Digest$", "Tag", re.sub("digest$", "tag", gap.what))
            tag = by_name.get(tag_key, gap)
            if gap.direction < 0 or (gap.second and not _is_newer_release(tag)):
                yield _SuspectMove(old, gap)


def _is_newer_release(gap: Gap) -> bool:
    """Whether the version's numbers rise. Suffixes prove nothing: `1.4.0` is above `1.4.0-fix`."""
    first, second = gap.first.partition("@")[0], gap.second.partition("@")[0]
    return gap.direction > 0 and not is_same_release(first, second)


def _returning_moves(
    draft: Draft, moves: list[_SuspectMove], progress: Progress
) -> dict[_SuspectMove, str]:
    """The moves to a version that the deployment has run before, each with its last commit."""
    root = draft.source.root
    if not moves or not git.top_of(root) or not git.attempt(root, "rev-parse", "HEAD")[1]:
        return {}
    if git.is_shallow(root):
        message = f"this clone is too shallow to tell whether this undoes a hotfix: {moves[0]}"
        raise error(message, help="run `git fetch --unshallow`, or add --allow-downgrade")

    history = History(draft, list(dict.fromkeys(move.deployment for move in moves)))
    reach = max(history.reach_of(move.gap.second) for move in moves)
    returns: dict[_SuspectMove, str] = {}
    with progress("Reading the history", reach) as advance:
        for commit in history.commits[:reach]:
            advance()
            try:
                earlier = history.earlier(history.estate_at(commit))
            except GitopsmithError:
                continue  # nothing was generated from a broken spec, so it never ran
            for move in moves:
                then = earlier.get(move.deployment)
                if then and move.gap in gaps(move.deployment, then):
                    returns.setdefault(move, commit)
    return returns
