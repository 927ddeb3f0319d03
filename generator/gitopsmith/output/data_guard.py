"""Choose the services whose data a change may reach, and compare their objects.

The lock tells which those are. So a run that reaches none needs no earlier spec, and no Helm.
"""

from dataclasses import dataclass, field

from gitopsmith.engines.installed import Installed, objects_in, releases_in
from gitopsmith.engines.tree import COPY
from gitopsmith.output import migrate, removals
from gitopsmith.output.earlier_spec import earlier_estate
from gitopsmith.output.lock import Generated, digest
from gitopsmith.output.losses import NOWHERE, Loss
from gitopsmith.output.past import Past
from gitopsmith.output.takeovers import Handover
from gitopsmith.problems.problem import GitopsmithError, Problems

_BY_HAND = "Where objects cannot be compared, see for yourself that none with data goes"


@dataclass
class DataVerdict:
    """`settled` are the objects in the deployed lock that need no further look."""

    losses: list[Loss] = field(default_factory=list)
    errors: Problems = field(default_factory=Problems)
    settled: set[Installed] = field(default_factory=set)


class DataGuard:
    """`before` is what the deployed lock lists."""

    def __init__(self, past: Past, before: list[Installed], new: Generated) -> None:
        self._past, self._old, self._before = past, past.installed, before
        self._new = new
        self._gone = removals.leaving(before, new.tree.installed)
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

        uninstalled = set(map(removals.key_of, releases))
        found = local_objects.compare(earlier.estate, new_estate, reached, uninstalled, handovers)
        self._verdict.errors.absorb(GitopsmithError(*found.errors))
        listed = set(objects_in(self._before)) - self._verdict.settled
        if earlier.is_exact:
            compared = reached - found.unknown.keys()
            self._verdict.settled.update(old for old in listed if old.service in compared)
            self._verdict.losses += found.losses
        else:  # the lock knows better what it lists
            listed_keys = set(map(removals.key_of, listed))
            self._verdict.losses += (loss for loss in found.losses if loss.key not in listed_keys)
        return found.unknown

    def _not_compared(self, service: str, cause: str) -> Loss:
        """The loss that nobody can rule out. Consent to it covers only this state of the files."""
        key = f"uncompared {service} {digest(self._new.blocks.get(service, '').encode())}"
        reason = f"its objects cannot be compared, since {cause}"
        return Loss(key, service, NOWHERE, f"perhaps data of {service}", reason, _BY_HAND)
