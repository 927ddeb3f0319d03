"""Once the rest of a group runs what its canary does, the canary's own lines can go."""

from collections.abc import Iterator
from contextlib import suppress

from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.effects import compare
from gitopsmith.commands.edit.patch import descend
from gitopsmith.commands.edit.release import Wanted
from gitopsmith.commands.edit.route import Route
from gitopsmith.commands.edit.unset import Line, removals
from gitopsmith.problems.problem import GitopsmithError
from gitopsmith.resolve.estate import Estate


def fold(draft: Draft, way: Route, wanted: list[Wanted], after: Estate) -> None:
    """The first stage keeps its lines, since those are what Renovate raises."""
    spec = after.spec
    first_stage = next(iter(spec.stages.values()), [])
    is_canary = set(way.sources) <= set(spec.members(way.goal))
    if not is_canary or not set(way.sources).isdisjoint(first_stage):
        return
    by_service = [lines for each in wanted if (lines := list(_spare(way, each, after)))]
    if not _remove(draft, [line for lines in by_service for line in lines], after):
        for lines in by_service:
            _remove(draft, lines, draft.after()[0])


def _spare(way: Route, wanted: Wanted, after: Estate) -> Iterator[Line]:
    """The canary's lines that say what the goal's override says."""
    service = after.spec.definitions[next(iter(wanted)).service.definition]
    overrides = service.bodies[-1].overrides
    layers = [name for name in dict.fromkeys([way.origin, *way.sources]) if name in overrides]
    paths = dict.fromkeys(path for versions in wanted.values() for path in versions)
    for path in paths if way.goal in overrides else ():
        shared = descend(overrides[way.goal].node, path)
        for layer in layers if shared and not any(map(str.isdecimal, path)) else ():
            own = descend(overrides[layer].node, path)
            if own and shared and repr(own.plain()) == repr(shared.plain()):
                yield Line(service.name, layer, path)


def _remove(draft: Draft, lines: list[Line], before: Estate) -> bool:
    """Unless that changes anything, as where a line has an anchor or a layer lies between."""
    kept = dict(draft.files)
    with suppress(GitopsmithError):
        if not lines or not compare(before, draft.try_out(removals(before.spec, lines))):
            draft.notes += (f"{x.layer} no longer needs its {x.path} in {x.service}" for x in lines)
            return True
    draft.files = kept
    return False
