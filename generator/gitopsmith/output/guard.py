"""Find what a run would delete from the clusters, and that nobody has accepted yet."""

from dataclasses import dataclass, field

from gitopsmith import engines
from gitopsmith.engines.installed import Installed, objects_in, releases_in
from gitopsmith.engines.tree import COPY, EntryPoint, Tree
from gitopsmith.output import losses, migrate, moves, takeovers
from gitopsmith.output.earlier_spec import earlier_estate
from gitopsmith.output.lock import Generated, digest
from gitopsmith.output.losses import NOWHERE, Loss
from gitopsmith.output.past import Past
from gitopsmith.output.takeovers import Handover
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems

_BY_HAND = "Where objects cannot be compared, see for yourself that none with data goes"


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
        *losses.removed(before, tree.installed, is_pushed=past.deployed is not None),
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


@dataclass
class DataVerdict:
    """`settled` are the objects in the deployed lock that need no further look."""

    losses: list[Loss] = field(default_factory=list)
    errors: Problems = field(default_factory=Problems)
    settled: set[Installed] = field(default_factory=set)


class DataGuard:
    """Chooses the services whose data a change may reach, and compares their objects.

    The lock tells which those are. So a run that reaches none needs no earlier spec, and no Helm.
    `before` is what the deployed lock lists.
    """

    def __init__(self, past: Past, before: list[Installed], new: Generated) -> None:
        self._past, self._old, self._before = past, past.installed, before
        self._new = new
        self._gone = losses.leaving(before, new.tree.installed)
        self._verdict = DataVerdict()

    def judge(self, handovers: list[Handover]) -> DataVerdict:
        changed = self._changed_services()
        if recreating := changed & self._new.tree.recreating:
            from gitopsmith.output import local_objects

            self._verdict.errors = local_objects.recreated(self._new.estate, recreating)

        leaving_objects = objects_in(self._gone)
        namespaces = (old for old in leaving_objects if old.name.startswith("Namespace/"))
        must_compare = (changed & self._old.lock.rendered) | {old.service for old in namespaces}
        reached = must_compare | {old.service for old in leaving_objects}
        if self._old.has_earlier_format:  # such a lock does not say which charts can hold data
            reached |= {old.service for old in releases_in(self._before)}
            self._verdict.settled.update(
                migrate.no_longer_listed(leaving_objects, self._new.estate)
            )

        unknown = self._compare(reached, handovers) if reached else {}
        for service in sorted(must_compare & unknown.keys()):
            self._verdict.losses.append(self._not_compared(service, unknown[service]))
        return self._verdict

    def _changed_services(self) -> set[str]:
        """The services whose generated files differ from the deployed ones."""
        old, new = self._old.blocks, self._new.blocks
        changed = {owner for owner in old.keys() | new.keys() if old.get(owner) != new.get(owner)}
        if any(owner.startswith(COPY) for owner in changed):  # any service may use that chart
            return self._old.lock.rendered | self._new.tree.recreating
        return changed

    def _compare(self, reached: set[str], handovers: list[Handover]) -> dict[str, str]:
        """Add what the `reached` services lose. Gives those that cannot be compared, with why."""
        from gitopsmith.output import local_objects

        releases = releases_in(self._gone)
        # A protected service that goes leaves its workloads, and they need their namespace.
        needed = reached | {old.service for old in releases if old.protected}
        new_estate = self._new.estate
        try:
            earlier = earlier_estate(self._past, new_estate.spec, needed)
        except GitopsmithError as failure:
            first = next(problem for problem in failure.problems if problem.severity == "error")
            return dict.fromkeys(reached, first.message)

        uninstalled = set(map(losses.key_of, releases))
        found = local_objects.compare(earlier.estate, new_estate, reached, uninstalled, handovers)
        self._verdict.errors.absorb(GitopsmithError(*found.errors))
        listed = set(objects_in(self._before)) - self._verdict.settled
        if earlier.is_exact:
            compared = reached - found.unknown.keys()
            self._verdict.settled.update(old for old in listed if old.service in compared)
            self._verdict.losses += found.losses
        else:  # the lock knows better what it lists
            listed_keys = set(map(losses.key_of, listed))
            self._verdict.losses += (loss for loss in found.losses if loss.key not in listed_keys)
        return found.unknown

    def _not_compared(self, service: str, cause: str) -> Loss:
        """The loss that nobody can rule out. Consent to it covers only this state of the files."""
        key = f"uncompared {service} {digest(self._new.blocks.get(service, '').encode())}"
        reason = f"its objects cannot be compared, since {cause}"
        return Loss(key, service, NOWHERE, f"perhaps data of {service}", reason, _BY_HAND)
