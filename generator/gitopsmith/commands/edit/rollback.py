"""`rollback`: give a service the versions that it ran before its last release.

The versions that a cluster has run form a stack. A release puts one on top, and a return to an
earlier one takes off all above it. Those are withdrawn, and a rollback never brings one back.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from gitopsmith import pipeline
from gitopsmith.analysis.compare.estates import blamed_on
from gitopsmith.analysis.compare.fields import Comparer
from gitopsmith.analysis.compare.text import lines_of
from gitopsmith.analysis.versions.gaps import Gap, gaps
from gitopsmith.base.meter import Progress
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.release import VersionMove
from gitopsmith.commands.edit.value_edit import deployed, service_named
from gitopsmith.commands.edit.versions import Rollout, distinct_sources
from gitopsmith.engines.addresses import paired
from gitopsmith.output.lock import LOCK
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems, error, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Spec, layer_name
from gitopsmith.system import git
from gitopsmith.system.revision import at_revision, commit_of

_CHART_FILES = "the chart's files"
_NAMES = [("service", "name"), ("cluster", "name")]  # a rename changes nothing that runs

# Each of today's deployments, and what it was in a commit.
EarlierDeployments = dict[Deployment, Deployment]
_Stacks = dict[tuple[Deployment, str], list[object]]  # each with its oldest version first


class History:
    """The commits that led to HEAD. Those within a merged branch are left out: they never ran."""

    def __init__(self, draft: Draft, deployments: Sequence[Deployment]) -> None:
        self.draft = draft
        self.deployments = deployments
        self.root = draft.source.root
        self._spec = draft.before.spec
        self._reach_of_word = cache(self._commits_since_first_mention)

    @cached_property
    def commits(self) -> list[str]:
        """The commits, newest first, less those that change only generated files."""
        paths = ".", f":(exclude){self._spec.project.path}"
        return git.ask(self.root, "rev-list", "--first-parent", self._head, "--", *paths).split()

    def estate_at(self, commit: str) -> Estate | None:
        """The deployments' services as a commit has them. None if it has no spec."""
        definitions = {deployment.service.definition for deployment in self.deployments}
        installed = {self._spec.definitions[name].installed_as for name in definitions}

        def choose(spec: Spec) -> list[str]:
            return [name for name, old in spec.definitions.items() if old.installed_as in installed]

        file_name = self.draft.file_name
        with at_revision(self.root, commit) as source:
            if not source.kind(file_name):
                return None
            return pipeline.resolve(source, file_name, Problems(), self.draft.engine, choose)

    def earlier(self, past: Estate | None) -> EarlierDeployments:
        """What each deployment was in a past estate, under whatever names."""
        if past is None:
            return {}
        old_names = {now: was for was, now in paired(past.spec, self._spec)}
        then = {(old.cluster.name, old.service.installed_as): old for old in past.deployments}
        earlier = {}
        for deployment in self.deployments:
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
        mentions = git.ask(self.root, "log", *search, *listing, self._head, "--", ".").split()
        if not mentions:
            return 0
        later = git.ask(self.root, "rev-list", "--first-parent", f"{mentions[-1]}..{self._head}")
        later_commits = set(later.split()) & set(self.commits)
        return min(len(later_commits) + 1, len(self.commits))  # with the one that brought it

    @cached_property
    def _head(self) -> str:
        return commit_of(self.root, "HEAD")

    @cached_property
    def _holds_generated_files(self) -> bool:
        with at_revision(self.root, self._head) as source:
            return source.kind(f"{self._spec.project.path}/{LOCK}") is not None


class _CommitState(NamedTuple):
    """What the deployments ran in a commit. `commit` is empty for the files on disk."""

    commit: str
    deployments: EarlierDeployments


class _StackChange(NamedTuple):
    """A version that differs between two states. `old` and `new` are as its stack holds them."""

    stack: tuple[Deployment, str]  # today's deployment, and what in it has the version
    old: object
    new: object
    gap: Gap | None  # None for an edit to a chart's files that is no release


def rollback(
    draft: Draft, name: str, on: str, revision: str | None, allow_partial: bool, progress: Progress
) -> None:
    estate = draft.before
    if not on:
        raise error("--on is empty", help="name a stage, a group or a cluster")
    service = service_named(estate.spec, name)
    goal = layer_name(on)
    targets = deployed(estate, service, estate.spec.clusters_of(goal))
    if not targets:
        raise error(f"{name} is not deployed on {on}", service.place)
    history = History(draft, targets)
    if revision is None:
        commit = _commit_before_release(history, progress)
    else:
        commit = commit_of(history.root, revision)
    with blamed_on(revision or commit[:8]):
        past = history.estate_at(commit)
    earlier = history.earlier(past)
    if not (past and earlier):
        raise error(f"{name} was not on {on} at {revision}")
    rollout = Rollout(draft, goal, commit)
    release = VersionMove(rollout)
    others = distinct_sources(list(earlier.values()))  # for clusters that have joined since
    release.add({target: [earlier[target]] if target in earlier else others for target in targets})
    after = release.carry_out()
    if rollout.leftovers and not draft.files:
        message = f"nothing of {name} can be rolled back by itself"
        raise GitopsmithError(*draft.warnings, Problem(message, help="use `git revert`"))
    rollout.refuse_leftovers(allow_partial)
    title = git.ask(history.root, "log", "-1", "--format=%h (%s)", commit).strip()
    other_changes = _describe_other_changes(past, after, earlier)
    draft.summary = "\n".join([f"These are the versions of {title}.", *other_changes])


def _describe_other_changes(
    past: Estate, after: Estate, earlier: EarlierDeployments
) -> Iterator[str]:
    """Lines that list what still differs from the past, grouped by the clusters that it is on."""
    comparer = Comparer(past, after)
    clusters_by_lines: dict[tuple[str, ...], dict[str, None]] = {}
    for target, source in earlier.items():
        result = after.clusters[target.cluster.name][target.service.name]
        for field in comparer.fields(source, result):
            is_only_pinned = field.key == ("chart", "ref") and not gaps(source, result)
            if not is_only_pinned and field.key not in _NAMES:
                clusters_by_lines.setdefault(lines_of(field), {})[target.cluster.name] = None
    by_clusters: dict[str, list[str]] = {}
    for lines, clusters in clusters_by_lines.items():
        by_clusters.setdefault(some(clusters), []).extend(lines)
    for where, changes in by_clusters.items():
        yield f"Other changes since then stay, on {where}:"
        yield from changes


def _commit_before_release(history: History, progress: Progress) -> str:
    """The last commit in which the deployments ran other versions, none of them withdrawn since."""
    states, broken = _read_states(history, progress)
    target = _state_to_restore(states)
    for commit in history.commits:
        if target and commit == target.commit:
            break
        if commit in broken:
            message = f"the commit {commit[:8]} is passed over: {broken[commit]}"
            history.draft.warnings.warn(message, help="name a commit with --to")
    if target:
        # Commits that a shallow clone lacks could show that the target was rolled back already.
        gaps_back = [change.gap for change in _changes(states[0], target) if change.gap]
        if all(gap.direction < 0 for gap in gaps_back) or not git.is_shallow(history.root):
            return target.commit
    raise GitopsmithError(*history.draft.warnings, _why_no_way_back(history, states))


def _read_states(history: History, progress: Progress) -> tuple[list[_CommitState], dict[str, str]]:
    """The distinct states, newest first and as many as needed, and each broken commit's error."""
    states = [_CommitState("", {deployment: deployment for deployment in history.deployments})]
    broken = {}
    reach = 0
    with progress("Reading the history", len(history.commits)) as advance:
        for count, commit in enumerate(history.commits, start=1):
            advance()
            try:
                earlier = history.earlier(history.estate_at(commit))
            except GitopsmithError as failure:
                errors = (problem for problem in failure.problems if problem.severity == "error")
                broken[commit] = next(errors).message
                continue
            if not earlier:
                break
            state = _CommitState(commit, earlier)
            if earlier.keys() != states[-1].deployments.keys() or any(_changes(state, states[-1])):
                states.append(state)
            # One commit more is read, to see what ran before a version first came.
            if count > reach and (target := _state_to_restore(states)):
                reach = _reach_of_returns(states[: states.index(target) + 1], history)
                if count > reach:
                    break
    return states, broken


def _state_to_restore(states: list[_CommitState]) -> _CommitState | None:
    """The newest state that differs from today's, and has only versions that are on the stacks."""
    stacks: _Stacks = {}
    for older, newer in pairwise(reversed(states)):
        _put_on_stacks(list(_changes(older, newer)), stacks)
    for state in states[1:]:
        changes = [change for change in _changes(states[0], state) if change.gap]
        if changes and all(_is_on_stack(change, stacks) for change in changes):
            return state
    return None


def _put_on_stacks(changes: list[_StackChange], stacks: _Stacks) -> None:
    """Put one commit's changes on the stacks. It is a return only if each of its versions is."""
    for change in changes:
        stacks.setdefault(change.stack, [change.old])
    is_return = all(_is_on_stack(change, stacks) for change in changes if change.gap)
    for change in changes:
        stack = stacks[change.stack]
        if is_return and change.new in stack:
            while stack[-1] != change.new:
                stack.pop()
        else:
            stack.append(change.new)


def _is_on_stack(change: _StackChange, stacks: _Stacks) -> bool:
    return change.new in stacks.get(change.stack, [change.new])


def _changes(first: _CommitState, second: _CommitState) -> Iterator[_StackChange]:
    """The versions that differ. A chart of this repo goes by its files, whatever its refs are."""
    for deployment, old in first.deployments.items():
        new = second.deployments.get(deployment)
        if new is None:
            continue
        old_chart, new_chart = old.settings.local_chart, new.settings.local_chart
        chart_gap = None
        for gap in gaps(old, new):
            if old_chart and new_chart and gap.what in ("the chart", "chart.ref"):
                chart_gap = gap
            else:
                yield _StackChange((deployment, gap.what), gap.first, gap.second, gap)
        if old_chart and new_chart and old_chart.files != new_chart.files:
            old_files, new_files = old_chart.files, new_chart.files
            yield _StackChange((deployment, _CHART_FILES), old_files, new_files, chart_gap)


def _reach_of_returns(states: list[_CommitState], history: History) -> int:
    """How many commits must be read to know which of these states were returns to earlier ones."""
    reach = 0
    for older, newer in pairwise(reversed(states)):
        limits = []
        for change in _changes(older, newer):
            if change.gap:
                is_pin = change.gap.what == "chart.ref" and _CHART_FILES in change.stack
                # A pin's files may have run before any commit named it.
                limits.append(history.reach_of("" if is_pin else change.gap.second))
        reach = max(reach, min(limits, default=0))
    return reach


def _why_no_way_back(history: History, states: list[_CommitState]) -> Problem:
    service = history.deployments[0].service.definition
    where = some(dict.fromkeys(deployment.cluster.name for deployment in history.deployments))
    if git.is_shallow(history.root):
        message = f"this clone is too shallow to tell what {service} ran before on {where}"
        return Problem(message, help="run `git fetch --unshallow`, or name a commit with --to")
    for state in states[1:]:
        if any(change.gap for change in _changes(states[0], state)):
            help = f"to run the last of them again, add --to {state.commit[:8]}"
            message = f"all other versions of {service} on {where} have been rolled back"
            return Problem(message, help=help)
    return Problem(f"no commit has other versions of {service} on {where}")
