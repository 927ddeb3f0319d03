"""Find what a run would delete from the clusters, and that nobody has accepted yet."""

from dataclasses import dataclass, field

from gitopsmith import engines
from gitopsmith.engines.installed import Installed, releases_in
from gitopsmith.engines.tree import EntryPoint, Tree
from gitopsmith.output import losses, moves, removals, takeovers
from gitopsmith.output.data_guard import DataGuard
from gitopsmith.output.lock import Generated
from gitopsmith.output.losses import Loss
from gitopsmith.output.past import Past
from gitopsmith.problems.problem import Problem


@dataclass
class GuardResult:
    """`refusals` are what only --allow-removal gets past. Nothing gets past `errors`."""

    losses: list[Loss] = field(default_factory=list)  # those that are still to be accepted
    all_keys: set[str] = field(default_factory=set)  # of those too that were accepted before
    steps_before_push: list[str] = field(default_factory=list)
    refusals: list[Problem] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    @property
    def removals(self) -> list[str]:
        return losses.describe(self.losses)


def judge(past: Past, new: Generated) -> GuardResult:
    """Judge a tree against what is deployed."""
    tree, verdict = new.tree, GuardResult()
    before = past.installed.lock.installed
    handovers = takeovers.handovers(past.installed.lock.ranks, tree)
    data = DataGuard(past, before, new).judge(handovers)
    if data.settled:
        before = [old for old in before if old not in data.settled]
    every_loss = [
        *removals.removed(before, tree.installed, is_pushed=past.deployed is not None),
        *takeovers.lost_services(handovers, before, tree),
        *data.losses,
    ]
    verdict.all_keys = {loss.key for loss in every_loss}
    verdict.losses = [loss for loss in every_loss if loss.key not in (past.accepted or ())]
    verdict.errors = list(data.errors)
    if verdict.losses:
        verdict.refusals.append(losses.refusal(verdict.losses))
        verdict.warnings = _engine_warnings(before, tree, verdict.losses)
    if entry_points := _moved(past, tree):
        verdict.steps_before_push = moves.steps_before_push(entry_points, past.left_behind)
        verdict.refusals.append(moves.refusal(tree, entry_points, past.left_behind))
    return verdict


def _engine_warnings(before: list[Installed], tree: Tree, asked: list[Loss]) -> list[Problem]:
    services = {loss.service for loss in asked}
    concerned = [old for old in releases_in(before) if old.service in services]
    after = releases_in(tree.installed)
    return [
        warning
        for engine in engines.every().values()
        for warning in engine.removal_warnings(concerned, after)
    ]


def _moved(past: Past, tree: Tree) -> list[EntryPoint]:
    """The entry points whose folder moves. A run that writes `bootstrap/` accepts the move."""
    written = _written_bootstrap(past)
    if past.installed is past.local:
        return [] if past.repo.top else moves.moved(written, tree)
    applied = past.installed.bootstrap
    unasked = moves.moved(applied | written, tree)
    return [entry_point for entry_point in moves.moved(applied, tree) if entry_point in unasked]


def _written_bootstrap(past: Past) -> dict[str, bytes]:
    """The files in `bootstrap/`, but for those that were edited by hand."""
    files, lock = past.local.bootstrap, past.local.lock
    return {path: content for path, content in files.items() if lock.vouches_for(path, content)}
