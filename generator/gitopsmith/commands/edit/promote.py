"""`promote`: make one environment run the versions that another runs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from gitopsmith.analysis.versions.gaps import gaps
from gitopsmith.commands.edit.assignments import setting_shape
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.history import Progress, check_downgrades
from gitopsmith.commands.edit.patch import descend
from gitopsmith.commands.edit.placement import SettingLine, removal_patches
from gitopsmith.commands.edit.proof import changed_fields
from gitopsmith.commands.edit.release import VersionMove, Wanted
from gitopsmith.commands.edit.value_edit import deployed, service_named, value_at
from gitopsmith.commands.edit.versions import STAYS, ReleaseOrigin, distinct_sources
from gitopsmith.problems.problem import GitopsmithError, Problem, error, some, suggest
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.model import Service, Spec, layer_name
from gitopsmith.spec.references import KeyPath, parse_path


class Route(NamedTuple):
    """The clusters that versions go from and to. Their layers may hold more clusters than those."""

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
    allow_downgrade: bool,
    allow_partial: bool,
    progress: Progress,
) -> None:
    estate, spec = draft.before, draft.before.spec
    route = _route(spec, origin, goal)
    paths = list(map(parse_path, keys))
    for path in paths:
        setting_shape(path)  # raises if it is not a setting
    services = spec.definitions.values() if name is None else [service_named(spec, name)]
    release = VersionMove(draft, route.goal, ReleaseOrigin(spec, draft.warnings), paths)
    promoted: list[Deployment] = []
    for service in services:
        sources = deployed(estate, service, route.sources)
        targets = deployed(estate, service, route.targets)
        if sources and targets:
            promoted += sources
            release.add(_sources_by_target(sources, targets, paths))
        elif targets and origin is None:
            _warn_of_skipped_service(draft, service, route, targets)
    _refuse_empty_promotion(draft, name, route, promoted, paths)
    release.carry_out()
    release.refuse_leftovers(allow_partial)
    check_downgrades(draft, allow_downgrade, progress)
    _remove_canary_lines(draft, route, release.wanted)
    if release.leftovers:
        draft.if_unchanged = f"nothing has moved, though {route.goal} differs: see the warnings"


def _refuse_empty_promotion(
    draft: Draft, name: str | None, route: Route, sources: list[Deployment], keys: list[KeyPath]
) -> None:
    """Raise if there is no source, or if no source has one of the keys."""
    if not sources:
        subject = f"{name} is not" if name else "no service is"
        help = next((warning.help for warning in draft.warnings), "")
        raise error(f"{subject} on both {route.origin} and {route.goal}", help=help)
    for path in keys:
        if not any(value_at(source, path) for source in sources):
            help = "`gitopsmith show` lists the keys"
            raise error(f"{path} is not set on {route.origin}", help=help)


def _sources_by_target(
    sources: list[Deployment], targets: list[Deployment], keys: list[KeyPath]
) -> dict[Deployment, list[Deployment]]:
    """The sources of each target: the instances of its name or, if there are none, all of them."""
    by_name: dict[str, list[Deployment]] = {}
    for source in sources:
        by_name.setdefault(source.service.name, []).append(source)
    by_name = {name: distinct_sources(namesakes, keys) for name, namesakes in by_name.items()}
    of_any_name = distinct_sources(list(chain.from_iterable(by_name.values())), keys)
    return {target: by_name.get(target.service.name, of_any_name) for target in targets}


def _warn_of_skipped_service(
    draft: Draft, service: Service, route: Route, targets: list[Deployment]
) -> None:
    """Warn if a service that the stage before lacks has other versions in a still earlier one.

    It would never move, and nobody would notice.
    """
    stages = draft.before.spec.stages
    order = list(stages)
    for stage in reversed(order[: order.index(route.origin)]):
        if sources := deployed(draft.before, service, stages[stage]):
            if any(gaps(sources[0], target) for target in targets):
                message = f"{service.name} stays: it is not on {route.origin}"
                help = f"run `gitopsmith promote {service.name} --from {stage} --to {route.goal}`"
                draft.warnings.add(Problem(message, service.place, help, "warning", STAYS))
            return


def _route(spec: Spec, origin: str | None, goal: str | None) -> Route:
    """The route for `--from` and `--to`. One that is missing is the stage beside the other."""
    if "" in (origin, goal):
        raise error("--from or --to is empty", help="name a group or a cluster")
    origin = layer_name(origin) if origin else _next_stage(spec, goal, -1)
    goal = layer_name(goal) if goal else _next_stage(spec, origin, 1)
    sources, targets = spec.clusters_of(origin), spec.clusters_of(goal)
    if origin in spec.stages and goal in spec.stages:
        # A canary that is passed over comes along, since it must not fall behind the rest.
        order = list(spec.stages)
        between = order[order.index(origin) + 1 : order.index(goal)]
        skipped = (name for stage in between for name in spec.stages[stage])
        targets = [name for name in skipped if spec.clusters[name].is_in(goal)] + targets
    return _without_overlap(Route(origin, goal, sources, targets))


def _without_overlap(route: Route) -> Route:
    """The route in which a side that holds the other stands for its other clusters."""
    _, _, sources, targets = route
    if set(sources) < set(targets):
        return route._replace(targets=[name for name in targets if name not in sources])
    if set(targets) < set(sources):
        return route._replace(sources=[name for name in sources if name not in targets])
    if both := [name for name in sources if name in targets]:
        help = "one side may hold the other, and then stands for its other clusters"
        raise error(f"{both[0]} is on both sides", help=help)
    return route


def _next_stage(spec: Spec, given: str | None, step: int) -> str:
    """The stage after the given one or, with a `step` of -1, the stage before it."""
    order = list(spec.stages)
    if not order:
        help = "give both, or list `stages` in the spec"
        raise error(f"{'--from' if step < 0 else '--to'} is missing", help=help)
    if given is None:
        raise error("--to or --from is missing", help=f"the stages are {some(order, 12)}")
    if (name := layer_name(given)) not in order:
        raise error(f"{given} is not a stage", help=suggest(name, order))
    index = order.index(name) + step
    if not 0 <= index < len(order):
        which = "first stage: none comes before" if step < 0 else "last stage: none comes after"
        raise error(f"{given} is the {which} it")
    return order[index]


def _remove_canary_lines(draft: Draft, route: Route, wanted: list[Wanted]) -> None:
    """Remove a canary's own lines, once the rest of its group runs what it does.

    The first stage keeps its lines, since those are what Renovate raises.
    """
    spec = draft.after().spec
    first_stage = next(iter(spec.stages.values()), [])
    is_canary = set(route.sources) <= set(spec.members(route.goal))
    if not is_canary or not set(route.sources).isdisjoint(first_stage):
        return
    by_service = [list(_redundant_lines(route, of_service, spec)) for of_service in wanted]
    if not _try_to_remove(draft, list(chain.from_iterable(by_service))):
        for lines in by_service:
            _try_to_remove(draft, lines)


def _redundant_lines(route: Route, wanted: Wanted, spec: Spec) -> Iterator[SettingLine]:
    """The canary's lines in one service that say what the goal's override says."""
    service = spec.definitions[next(iter(wanted)).service.definition]
    overrides = {layer: override.node for layer, override in service.bodies[-1].overrides.items()}
    for path in dict.fromkeys(chain.from_iterable(wanted.values())):
        in_goal = descend(overrides.get(route.goal), path)
        if in_goal is None or any(map(str.isdecimal, path)):
            continue
        for layer in dict.fromkeys([route.origin, *route.sources]):
            in_canary = descend(overrides.get(layer), path)
            if in_canary and repr(in_canary.plain()) == repr(in_goal.plain()):
                yield SettingLine(service.name, layer, path)


def _try_to_remove(draft: Draft, lines: list[SettingLine]) -> bool:
    """Remove lines and say True, unless that changes anything, by an anchor or a layer between."""
    if not lines:
        return True
    before = draft.after()
    files_before = dict(draft.files)
    with suppress(GitopsmithError):
        if not changed_fields(before, draft.try_out(removal_patches(before.spec, lines))):
            for service, layer, path in lines:
                draft.notes.append(f"{layer} no longer needs its {path} in {service}")
            return True
    draft.files = files_before
    return False
