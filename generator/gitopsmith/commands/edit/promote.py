"""`promote`: make one environment run the versions that another runs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from gitopsmith.analysis.versions.gaps import gaps
from gitopsmith.commands.edit.allowances import Allowances
from gitopsmith.commands.edit.assignments import setting_shape
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.effects import compare
from gitopsmith.commands.edit.history import Progress, check_downgrades
from gitopsmith.commands.edit.patch import descend
from gitopsmith.commands.edit.release import VersionMove, Wanted
from gitopsmith.commands.edit.unset import Line, removals
from gitopsmith.commands.edit.value_edit import deployed, service_named, value_at
from gitopsmith.commands.edit.versions import STAYS, ReleaseOrigin, distinct
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems, error, some, suggest
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Service, Spec, layer_name
from gitopsmith.spec.references import KeyPath, parse_path


class Route(NamedTuple):
    """`origin` and `goal` are groups or clusters, which may hold more clusters than are meant."""

    origin: str
    goal: str
    sources: list[str]
    targets: list[str]


def promote(
    draft: Draft,
    name: str | None,
    origin: str | None,
    goal: str | None,
    keys: Sequence[str],
    allow: Allowances,
    progress: Progress,
) -> None:
    estate, spec = draft.before, draft.before.spec
    way = _route(spec, origin, goal)
    paths = list(map(parse_path, keys))
    for path in paths:
        setting_shape(path)
    services = spec.definitions.values() if name is None else [service_named(spec, name)]
    release = VersionMove(draft, way.goal, ReleaseOrigin(spec, draft.warnings), paths)
    promoted: list[Deployment] = []
    for service in services:
        sources = deployed(estate, service, way.sources)
        targets = deployed(estate, service, way.targets)
        if sources and targets:
            promoted += sources
            release.add(_followed(sources, targets, paths))
        elif targets and origin is None:
            _warn_of_gap(estate, service, way, targets, draft.warnings)
    if not promoted:
        subject = f"{name} is not" if name else "no service is"
        help = next((warning.help for warning in draft.warnings), "")
        raise error(f"{subject} on both {way.origin} and {way.goal}", help=help)
    for path in paths:
        if not any(value_at(source, path) for source in promoted):
            help = "`gitopsmith show` lists the keys"
            raise error(f"{path} is not set on {way.origin}", help=help)
    after = release.carry_out()
    release.refuse_leftovers(allow.partial)
    check_downgrades(draft, after, allow.downgrade, progress)
    _fold(draft, way, release.wanted, after)
    if release.leftovers:
        draft.if_unchanged = f"nothing has moved, though {way.goal} differs: see the warnings"


def _followed(
    sources: list[Deployment], targets: list[Deployment], keys: list[KeyPath]
) -> dict[Deployment, list[Deployment]]:
    """An instance follows that of its name. One that the origin lacks follows all of them."""
    by_name: dict[str, list[Deployment]] = {}
    for each in sources:
        by_name.setdefault(each.service.name, []).append(each)
    own = {name: distinct(found, keys) for name, found in by_name.items()}
    every = distinct([each for found in own.values() for each in found], keys)
    return {target: own.get(target.service.name, every) for target in targets}


def _warn_of_gap(
    estate: Estate, service: Service, way: Route, targets: list[Deployment], warnings: Problems
) -> None:
    """A service that the stage before lacks would never move, and nobody would notice."""
    order = list(estate.spec.stages)
    for stage in reversed(order[: order.index(way.origin)]):
        if sources := deployed(estate, service, estate.spec.stages[stage]):
            if any(gaps(sources[0], target) for target in targets):
                message = f"{service.name} stays: it is not on {way.origin}"
                help = f"run `gitopsmith promote {service.name} --from {stage} --to {way.goal}`"
                warnings.add(Problem(message, service.place, help, "warning", STAYS))
            return


def _route(spec: Spec, origin: str | None, goal: str | None) -> Route:
    if "" in (origin, goal):
        raise error("--from or --to is empty", help="name a group or a cluster")
    origin = layer_name(origin) if origin else _beside(spec, goal, -1)
    goal = layer_name(goal) if goal else _beside(spec, origin, 1)
    sources, targets = spec.clusters_of(origin), spec.clusters_of(goal)
    if origin in spec.stages and goal in spec.stages:
        # A canary that is passed over comes along, since it must not fall behind the rest.
        order = list(spec.stages)
        between = order[order.index(origin) + 1 : order.index(goal)]
        skipped = (name for stage in between for name in spec.stages[stage])
        targets = [name for name in skipped if spec.clusters[name].is_in(goal)] + targets
    if set(sources) < set(targets):
        targets = [name for name in targets if name not in sources]
    elif set(targets) < set(sources):
        sources = [name for name in sources if name not in targets]
    elif both := [name for name in sources if name in targets]:
        help = "one side may hold the other, and then stands for its other clusters"
        raise error(f"{both[0]} is on both sides", help=help)
    return Route(origin, goal, sources, targets)


def _beside(spec: Spec, given: str | None, step: int) -> str:
    order = list(spec.stages)
    if not order:
        help = "give both, or list `stages` in the spec"
        raise error(f"{'--from' if step < 0 else '--to'} is missing", help=help)
    if given is None:
        raise error("--to or --from is missing", help=f"the stages are {some(order, 12)}")
    if (name := layer_name(given)) not in order:
        raise error(f"{given} is not a stage", help=suggest(name, order))
    if not 0 <= (at := order.index(name) + step) < len(order):
        which = "first stage: none comes before" if step < 0 else "last stage: none comes after"
        raise error(f"{given} is the {which} it")
    return order[at]


def _fold(draft: Draft, way: Route, wanted: list[Wanted], after: Estate) -> None:
    """Remove a canary's own lines, once the rest of its group runs what it does.

    The first stage keeps its lines, since those are what Renovate raises.
    """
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
