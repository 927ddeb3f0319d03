"""Where a promotion starts, and where it goes."""

from typing import NamedTuple

from gitopsmith.problems.problem import error, some, suggest
from gitopsmith.spec.model import Spec, layer_name


class Route(NamedTuple):
    """`origin` and `goal` are groups or clusters, which may hold more clusters than are meant."""

    origin: str
    goal: str
    sources: list[str]
    targets: list[str]


def route(spec: Spec, origin: str | None, goal: str | None) -> Route:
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
