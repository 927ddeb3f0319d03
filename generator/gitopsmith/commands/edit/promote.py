"""`promote`: make one environment run the versions that another runs."""

from collections.abc import Sequence

from gitopsmith.analysis.versions.gaps import gaps
from gitopsmith.commands.edit.allowances import Allowances
from gitopsmith.commands.edit.assignments import setting_shape
from gitopsmith.commands.edit.downgrades import check_downgrades
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.fold import fold
from gitopsmith.commands.edit.history import Progress
from gitopsmith.commands.edit.keys import value_at
from gitopsmith.commands.edit.release import VersionMove
from gitopsmith.commands.edit.route import Route, route
from gitopsmith.commands.edit.value_edit import deployed, service_named
from gitopsmith.commands.edit.versions import STAYS, ReleaseOrigin, distinct
from gitopsmith.problems.problem import Problem, Problems, error
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Service
from gitopsmith.spec.references import KeyPath, parse_path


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
    way, paths = route(spec, origin, goal), [parse_path(key) for key in keys]
    for path in paths:
        setting_shape(path)
    release = VersionMove(draft, way.goal, ReleaseOrigin(spec, draft.warnings), paths)
    promoted: list[Deployment] = []
    for service in spec.definitions.values() if name is None else [service_named(spec, name)]:
        sources = deployed(estate, service, way.sources)
        targets = deployed(estate, service, way.targets)
        if sources and targets:
            promoted += sources
            release.add(_followed(sources, targets, paths))
        elif targets and origin is None:
            _warn_of_gap(estate, service, way, targets, draft.warnings)
    if not promoted:
        subject = f"{name} is not" if name else "no service is"
        help = next((each.help for each in draft.warnings), "")
        raise error(f"{subject} on both {way.origin} and {way.goal}", help=help)
    for path in paths:
        if not any(value_at(each, path) for each in promoted):
            raise error(
                f"{path} is not set on {way.origin}", help="`gitopsmith show` lists the keys"
            )
    after = release.carry_out()
    release.refuse_leftovers(allow.partial)
    check_downgrades(draft, after, allow.downgrade, progress)
    fold(draft, way, release.wanted, after)
    if release.leaves_something:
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
