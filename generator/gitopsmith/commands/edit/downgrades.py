"""Find the moves of a promotion that go back: to a lower version, or to one that was left."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gitopsmith.analysis.versions.gaps import Gap, gaps
from gitopsmith.base.semver import is_same_release
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.history import History, Progress
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.system import git


class _Move(NamedTuple):
    """`deployment` is as it was before the promotion."""

    deployment: Deployment
    gap: Gap

    def __str__(self) -> str:
        return f"{self.gap.what} goes from {self.gap.first} to {self.gap.second}"


def check_downgrades(draft: Draft, after: Estate, is_allowed: bool, progress: Progress) -> None:
    """Raise if the draft takes a version back, unless that `is_allowed`."""
    refusals, unordered = Problems(), []
    for move in _moves(draft, after):
        if move.gap.direction >= 0:
            unordered.append(move)
            continue
        service, cluster = move.deployment.service, move.deployment.cluster.name
        message = f"this is a downgrade of {service.name}: {move}"
        if is_allowed:
            draft.warnings.warn(message, cluster=cluster)
        else:
            help = "--allow-downgrade accepts this; to undo a release, use `gitopsmith rollback`"
            refusals.error(message, service.place, help, cluster=cluster)
    if not is_allowed:
        for move, commit in _returns(draft, unordered, progress).items():
            service, cluster = move.deployment.service, move.deployment.cluster.name
            message = f"this takes {service.name} back to what it ran at {commit[:8]}: {move}"
            help = "if that was a hotfix, bring it to the source first; "
            help += "--allow-downgrade accepts this"
            refusals.error(message, service.place, help, cluster=cluster)
    refusals.raise_errors()


def _moves(draft: Draft, after: Estate) -> Iterator[_Move]:
    """The moves to a lower version, and those of which only history can tell."""
    moved = {(move.service, name): None for move in draft.moves for name in move.clusters}
    for service, cluster in moved:
        old = draft.before.clusters[cluster].get(service)
        new = after.clusters[cluster].get(service)
        if not (old and new):
            continue
        by_name = {gap.what: gap for gap in gaps(old, new)}
        for gap in by_name.values():
            tag = by_name.get(re.sub("Digest$", "Tag", re.sub("digest$", "tag", gap.what)), gap)
            if gap.direction < 0 or (gap.second and not _is_newer_release(tag)):
                yield _Move(old, gap)


def _is_newer_release(gap: Gap) -> bool:
    """Suffixes prove nothing, since `1.4.0` is above `1.4.0-hotfix`."""
    first, second = gap.first.partition("@")[0], gap.second.partition("@")[0]
    return gap.direction > 0 and not is_same_release(first, second)


def _returns(draft: Draft, moves: list[_Move], progress: Progress) -> dict[_Move, str]:
    """The moves to a version that the deployment has run before, each with its last commit."""
    root = draft.source.root
    if not moves or not git.top_of(root) or not git.attempt(root, "rev-parse", "HEAD")[1]:
        return {}
    if git.is_shallow(root):
        message = f"this clone is too shallow to tell whether this undoes a hotfix: {moves[0]}"
        raise error(message, help="run `git fetch --unshallow`, or add --allow-downgrade")

    history = History(draft, list(dict.fromkeys(move.deployment for move in moves)))
    reach = max(history.reach_of(move.gap.second) for move in moves)
    returns: dict[_Move, str] = {}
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
