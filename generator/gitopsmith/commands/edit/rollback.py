"""`rollback`: give a service the versions that it ran before its last release.

The versions that a cluster has run form a stack. A release puts one on top, and a return to an
earlier one takes off all above it. Those are withdrawn, and a rollback never brings one back.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gitopsmith.analysis.compare.estates import Comparer
from gitopsmith.analysis.compare.sides import blamed_on
from gitopsmith.analysis.compare.text import lines_of
from gitopsmith.analysis.versions.gaps import Gap, gaps
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.history import EarlierDeployments, History, Progress
from gitopsmith.commands.edit.release import VersionMove
from gitopsmith.commands.edit.value_edit import deployed, service_named
from gitopsmith.commands.edit.versions import ReleaseOrigin, distinct_sources
from gitopsmith.problems.problem import GitopsmithError, Problem, error, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import layer_name
from gitopsmith.system import git
from gitopsmith.system.revision import commit_of

_CHART_FILES = "the chart's files"
_NAMES = [("service", "name"), ("cluster", "name")]  # a rename changes nothing that runs

_Stacks = dict[tuple[Deployment, str], list[object]]  # by deployment and what has the versions


class _CommitState(NamedTuple):
    """What the deployments ran in a commit. `commit` is empty for the files on disk."""

    commit: str
    deployments: EarlierDeployments


class _VersionChange(NamedTuple):
    """A version that differs between two states. `old` and `new` are as its stack holds them."""

    deployment: Deployment  # as it is today
    what: str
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
        commit = _commit_before_release(draft, history, targets, progress)
    else:
        commit = commit_of(draft.source.root, revision)
    with blamed_on(revision or commit[:8]):
        past = history.estate_at(commit)
    earlier = history.earlier(past)
    if not (past and earlier):
        raise error(f"{name} was not on {on} at {revision}")
    release = VersionMove(draft, goal, ReleaseOrigin(estate.spec, draft.warnings, commit))
    others = distinct_sources(list(earlier.values()))  # for clusters that have joined since
    release.add({target: [earlier[target]] if target in earlier else others for target in targets})
    after = release.carry_out()
    if release.leftovers and not draft.files:
        message = f"nothing of {name} can be rolled back by itself"
        raise GitopsmithError(*draft.warnings, Problem(message, help="use `git revert`"))
    release.refuse_leftovers(allow_partial)
    title = git.ask(draft.source.root, "log", "-1", "--format=%h (%s)", commit).strip()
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


def _commit_before_release(
    draft: Draft, history: History, deployments: Sequence[Deployment], progress: Progress
) -> str:
    """The last commit in which the deployments ran other versions, none of them withdrawn since."""
    states, broken = _read_states(history, deployments, progress)
    target = _state_to_restore(states)
    for commit in history.commits:
        if target and commit == target.commit:
            break
        if commit in broken:
            message = f"the commit {commit[:8]} is passed over: {broken[commit]}"
            draft.warnings.warn(message, help="name a commit with --to")
    if target is None or (
        _could_be_withdrawn(states[0], target) and git.is_shallow(draft.source.root)
    ):
        raise _no_way_back(draft, states)
    return target.commit


def _read_states(
    history: History, deployments: Sequence[Deployment], progress: Progress
) -> tuple[list[_CommitState], dict[str, str]]:
    """The distinct states, newest first and as many as needed, and each broken commit's error."""
    states = [_CommitState("", {deployment: deployment for deployment in deployments})]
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
        _record(list(_changes(older, newer)), stacks)
    for state in states[1:]:
        changes = [change for change in _changes(states[0], state) if change.gap]
        if changes and all(_is_on_stack(change, stacks) for change in changes):
            return state
    return None


def _record(changes: list[_VersionChange], stacks: _Stacks) -> None:
    """Put one commit's changes on the stacks. It is a return only if each of its versions is."""
    for change in changes:
        stacks.setdefault((change.deployment, change.what), [change.old])
    is_return = all(_is_on_stack(change, stacks) for change in changes if change.gap)
    for change in changes:
        stack = stacks[change.deployment, change.what]
        if is_return and change.new in stack:
            while stack[-1] != change.new:
                stack.pop()
        else:
            stack.append(change.new)


def _is_on_stack(change: _VersionChange, stacks: _Stacks) -> bool:
    return change.new in stacks.get((change.deployment, change.what), [change.new])


def _changes(first: _CommitState, second: _CommitState) -> Iterator[_VersionChange]:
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
                yield _VersionChange(deployment, gap.what, gap.first, gap.second, gap)
        if old_chart and new_chart and old_chart.files != new_chart.files:
            yield _VersionChange(
                deployment, _CHART_FILES, old_chart.files, new_chart.files, chart_gap
            )


def _reach_of_returns(states: list[_CommitState], history: History) -> int:
    """How many commits must be read to know which of these states were returns to earlier ones."""
    reach = 0
    for older, newer in pairwise(reversed(states)):
        limits = []
        for change in _changes(older, newer):
            if change.gap:
                is_pin = change.gap.what == "chart.ref" and change.what == _CHART_FILES
                # A pin's files may have run before any commit named it.
                limits.append(history.reach_of("" if is_pin else change.gap.second))
        reach = max(reach, min(limits, default=0))
    return reach


def _could_be_withdrawn(today: _CommitState, target: _CommitState) -> bool:
    """Whether commits that a clone lacks could show that the target was rolled back already."""
    return any(change.gap and change.gap.direction >= 0 for change in _changes(today, target))


def _no_way_back(draft: Draft, states: list[_CommitState]) -> GitopsmithError:
    """The error that says why there is no state to restore."""
    deployments = list(states[0].deployments)
    service = deployments[0].service.definition
    where = some(dict.fromkeys(deployment.cluster.name for deployment in deployments))
    message = f"no commit has other versions of {service} on {where}"
    help = ""
    if git.is_shallow(draft.source.root):
        message = f"this clone is too shallow to tell what {service} ran before on {where}"
        help = "run `git fetch --unshallow`, or name a commit with --to"
    else:
        for state in states[1:]:
            if any(change.gap for change in _changes(states[0], state)):
                message = f"all other versions of {service} on {where} have been rolled back"
                help = f"to run the last of them again, add --to {state.commit[:8]}"
                break
    return GitopsmithError(*draft.warnings, Problem(message, help=help))
