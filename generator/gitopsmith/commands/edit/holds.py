"""Deployments with a `hold`, which `promote` leaves as they are."""

from collections.abc import Sequence
from dataclasses import replace

from gitopsmith.analysis.versions.gaps import gaps
from gitopsmith.base.groups import grouped
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.patching import plain
from gitopsmith.commands.edit.regions import where
from gitopsmith.commands.edit.value_edit import value_at
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.references import KeyPath

HELD = "held"  # the kind of a warning that gives a hold's reason


def without_held(
    draft: Draft, followed: dict[Deployment, list[Deployment]], keys: Sequence[KeyPath]
) -> dict[Deployment, list[Deployment]]:
    """The targets that may move, with their sources. Warns of each held one that differs."""
    free = {target: sources for target, sources in followed.items() if not target.settings.hold}
    behind = [
        target
        for target, sources in followed.items()
        if target not in free and any(_differ(source, target, keys) for source in sources)
    ]
    by_reason = grouped((_reason(target), target) for target in behind)
    for message, targets in by_reason.items():
        for place, held in grouped(
            (one.settings.value.at("hold").node, one) for one in targets
        ).items():
            warning = Problem(message, place.place, _how_to_lift(held[0]), "warning", HELD)
            for name in where(held, draft.before):
                draft.warnings.add(warning, cluster=name)
    return free


def refuse_if_only_holds(draft: Draft) -> None:
    """Raise if something is held back, and nothing else has moved."""
    holds = [warning for warning in draft.warnings if warning.kind == HELD]
    if holds and not draft.files:
        errors = (replace(hold, severity="error") for hold in holds)
        raise GitopsmithError(*errors, Problem("nothing has moved"))


def refuse_changes_to_held(draft: Draft) -> None:
    """Raise if a held deployment changes along with another, as it may through a reference."""
    problems = Problems()
    for effect in draft.effects:
        for cluster, _, old, _ in effect.pairs:
            if old and old.settings.hold:
                message = f"{_reason(old)}, but its {effect.key} follows what is promoted"
                help = (
                    "hold what it follows too, or give it a value of its own with `gitopsmith set`"
                )
                problems.error(message, old.settings.value.at("hold").place, help, cluster=cluster)
    problems.raise_errors()


def _differ(source: Deployment, target: Deployment, keys: Sequence[KeyPath]) -> bool:
    def copied(deployment: Deployment) -> str:
        return repr([plain(value_at(deployment, path)) for path in keys])

    return bool(gaps(source, target)) or copied(source) != copied(target)


def _reason(deployment: Deployment) -> str:
    return f"{deployment.service.definition} is held: {deployment.settings.hold}"


def _how_to_lift(deployment: Deployment) -> str:
    layer = deployment.settings.value.at("hold").layer
    if layer.kind not in ("service", "override"):
        return "to let it move, take this line out"
    on = f" --on {layer.name}" if layer.name else ""
    return f"to let it move, run `gitopsmith unset {deployment.service.definition} hold{on}`"
