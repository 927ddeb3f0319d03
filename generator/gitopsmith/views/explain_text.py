"""Explanations for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Spec
from gitopsmith.views.explain import Explanation, Step
from gitopsmith.views.origins import DEFAULT, Origin
from gitopsmith.views.users import Usage
from gitopsmith.views.words import ClusterNames, columns, count, printable
from gitopsmith.yaml.write import dump, flow

_LONGEST = 48


def one_key(whole: Explanation, parts: list[Explanation]) -> list[str]:
    """The value in full, then its chain of definitions or, for a map or a list, its leaves."""
    heading = dump({"key": whole.value.plain()}).replace("key", str(whole.key), 1)
    lines = [*map(printable, heading.removesuffix("\n").split("\n")), ""]
    if not parts:
        return lines + columns(list(_chain(whole.steps)))
    lost = [_lost_row(each) for each in whole.steps[0].overridden]
    return lines + listing(parts, hidden=len(lost) > 0) + [""] * bool(lost) + columns(lost)


def listing(explanations: list[Explanation], hidden: bool = False) -> list[str]:
    """One line for each leaf. What they overrode is `hidden` if it is said of them all at once."""
    rows = []
    for key, value, steps in explanations:
        first, others = steps[0].origin, dict.fromkeys(step.origin.location for step in steps[1:])
        lost = [] if hidden else [Origin(each).location for each in steps[0].overridden]
        notes = [f"from {', '.join(others)}"] * bool(others)
        notes += [f"overrides {', '.join(lost)}"] * bool(lost)
        rows.append([f"{key}: {_short(value)}", *_where(first), "; ".join(notes)])
    return columns(rows)


def notes(deployment: Deployment, explanation: Explanation | None) -> Iterator[str]:
    """What may change the values after gitopsmith has had its say."""
    if explanation is None or explanation.key[0] == "values":
        for source in deployment.settings.values_from:
            kind = "secret" if "secret" in source else "configMap"
            yield f"note: the {kind} {source[kind]} on the cluster outranks these values"


def users(usage: Usage, spec: Spec) -> list[str]:
    names = ClusterNames(spec)
    reach: dict[str, dict[tuple[str, ...], list[str]]] = {name: {} for name in spec.services}
    for cluster, services in usage.users.items():
        for service, keys in services.items():
            reach[service].setdefault(keys, []).append(cluster)
    lines = [printable(f"{usage.key} is defined {'at' if usage.definitions else 'nowhere'}")]
    lines += columns([[*_where(each), _typed(each)] for each in usage.definitions], "  ")
    lines.append("")
    for service, groups in reach.items():
        for keys, clusters in groups.items():
            lines += [f"{service} on {names(clusters)}", *(printable(f"  {key}") for key in keys)]
    if not usage.users:
        return [*lines, "Nothing uses it."]
    total = count(sum(map(bool, reach.values())), "service")
    return [*lines, "", f"Used by {total} on {count(len(usage.users), 'cluster')}."]


def _chain(steps: list[Step]) -> Iterator[list[str]]:
    """What a definition overrode comes after all that its references lead to."""
    waiting: list[Step] = []

    def lost(depth: int) -> Iterator[list[str]]:
        while waiting and waiting[-1].origin.depth >= depth:
            step = waiting.pop()
            indent = "  " * step.origin.depth
            yield from (_lost_row(each, indent) for each in step.overridden)

    for step in steps:
        origin = step.origin
        yield from lost(origin.depth)
        waiting.append(step)
        if not origin.depth:
            yield _row("defaults to" if origin.value.layer == DEFAULT else "set to", origin)
        elif step.key[:1] == ("live",):
            yield [f"{'  ' * origin.depth}{step.key} is filled in by the engine", *_where(origin)]
        else:
            yield _row(f"{'  ' * origin.depth}{f'{step.key} is' if step.key else 'from'}", origin)
    yield from lost(0)


def _row(lead: str, origin: Origin) -> list[str]:
    return [f"{lead} {_typed(origin)}", *_where(origin)]


def _lost_row(value: Value, indent: str = "") -> list[str]:
    """Its references are not followed, so their result is given."""
    row = _row(f"{indent}overrides", Origin(value))
    row[0] += f" = {_short(value)}" * bool(value.sources)
    return row


def _where(origin: Origin) -> list[str]:
    return [origin.location, origin.layer]


def _typed(origin: Origin) -> str:
    if origin.template is None:
        return _short(origin.value)
    return _cut(origin.template if origin.value.node.bare else flow(origin.template), 2 * _LONGEST)


def _short(value: Value) -> str:
    return _cut(flow(value.plain()), _LONGEST)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."
