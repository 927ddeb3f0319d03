"""Explanations for a terminal."""

from collections.abc import Iterator

from gitopsmith.analysis.trace.explain import Explanation, Step
from gitopsmith.analysis.trace.origins import Origin
from gitopsmith.analysis.trace.users import Usage
from gitopsmith.analysis.words import ClusterNames, columns, count
from gitopsmith.base.yaml.tags import OF_LAYERS
from gitopsmith.base.yaml.write import dump, flow
from gitopsmith.problems.problem import printable
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.value import DEFAULT, Value
from gitopsmith.spec.model import Spec

_LONGEST = 48


def one_key(whole: Explanation, parts: list[Explanation]) -> list[str]:
    """The value in full, then its chain of definitions or, for a map or a list, its leaves."""
    heading = dump({"key": whole.value.plain()}).replace("key", str(whole.key), 1)
    lines = [*map(printable, heading.removesuffix("\n").split("\n")), ""]
    if not parts:
        return lines + columns(list(_chain(whole.steps)))
    if whole.value.node.tag in OF_LAYERS:
        lines += [
            *columns([[f"last changed by {whole.value.node.tag}", *_where(Origin(whole.value))]]),
            "",
        ]
    # What the whole overrode is said once, and not again of each leaf.
    if lost := [_lost_row(each) for each in whole.steps[0].overridden]:
        return [*lines, *columns([_leaf_row(each, []) for each in parts]), "", *columns(lost)]
    return lines + _leaves(parts)


def listing(explanations: list[Explanation]) -> list[str]:
    """A whole deployment, less the settings that nobody has set and that are off by default."""

    def is_unused(each: Explanation) -> bool:
        return each.value.layer == DEFAULT and not each.value.data and not each.steps[0].overridden

    return _leaves([each for each in explanations if not is_unused(each)])


def _leaves(explanations: list[Explanation]) -> list[str]:
    return columns([_leaf_row(each, each.steps[0].overridden) for each in explanations])


def _leaf_row(explanation: Explanation, overridden: list[Value]) -> list[str]:
    key, value, (winner, *references) = explanation
    locations = {
        "from": dict.fromkeys(step.origin.location for step in references),
        "overrides": [Origin(each).location for each in overridden],
    }
    remarks = (f"{word} {', '.join(found)}" for word, found in locations.items() if found)
    return [f"{key}: {_short(value)}", *_where(winner.origin), "; ".join(remarks)]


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
        indent = "  " * origin.depth
        if not origin.depth:
            yield _row("defaults to" if origin.value.layer == DEFAULT else "set to", origin)
        elif origin.value.node.file.text in (origin.value.node.text, origin.value.data):
            yield [f"{indent}from the file", *_where(origin)]
        elif step.key[:1] == ("live",):
            yield [f"{indent}{step.key} is filled in by the engine", *_where(origin)]
        else:
            yield _row(f"{indent}{step.key} is" if step.key else f"{indent}from", origin)
    yield from lost(0)


def _row(lead: str, origin: Origin) -> list[str]:
    return [f"{lead} {_typed(origin)}", *_where(origin)]


def _lost_row(value: Value, indent: str = "") -> list[str]:
    """Its references are not followed, so their result is given."""
    row = _row(f"{indent}overrides", Origin(value))
    if value.sources:
        row[0] += f" = {_short(value)}"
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
