"""Explanations for a terminal."""

from collections.abc import Iterator

from gitopsmith.analysis.trace.explain import Trace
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


def one_key(whole: Trace, parts: list[Trace]) -> list[str]:
    """The value in full, then its chain of definitions or, for a map or a list, its leaves."""
    heading = dump({"key": whole.value.plain()}).replace("key", str(whole.key), 1)
    lines = [*map(printable, heading.removesuffix("\n").split("\n")), ""]
    if not parts:
        return lines + columns(list(_chain(whole)))
    if whole.value.node.tag in OF_LAYERS:
        lines += [
            *columns([[f"last changed by {whole.value.node.tag}", *_where(Origin(whole.value))]]),
            "",
        ]
    # What the whole overrode is said once, and not again of each leaf.
    if lost := [_lost_row(each) for each in whole.overridden]:
        return [*lines, *columns([_leaf_row(each, []) for each in parts]), "", *columns(lost)]
    return lines + _leaves(parts)


def listing(traces: list[Trace]) -> list[str]:
    """A whole deployment, less the settings that nobody has set and that are off by default."""

    def is_unused(each: Trace) -> bool:
        return each.value.layer == DEFAULT and not each.value.data and not each.overridden

    return _leaves([each for each in traces if not is_unused(each)])


def _leaves(traces: list[Trace]) -> list[str]:
    return columns([_leaf_row(each, each.overridden) for each in traces])


def _leaf_row(trace: Trace, overridden: list[Value]) -> list[str]:
    locations = {
        "from": dict.fromkeys(Origin(source.value).location for source in trace.references()),
        "overrides": [Origin(each).location for each in overridden],
    }
    remarks = (f"{word} {', '.join(found)}" for word, found in locations.items() if found)
    return [f"{trace.key}: {_short(trace.value)}", *_where(Origin(trace.value)), "; ".join(remarks)]


def notes(deployment: Deployment, trace: Trace | None) -> Iterator[str]:
    """What may change the values after gitopsmith has had its say."""
    if trace is None or trace.key[0] == "values":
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


def _chain(trace: Trace, indent: str = "") -> Iterator[list[str]]:
    """The rows of a definition, of all that its references lead to, and of what it overrode."""
    key, value, origin = trace.key, trace.value, Origin(trace.value)
    if not indent:
        yield _row("defaults to" if value.layer == DEFAULT else "set to", origin)
    elif value.node.file.text in (value.node.text, value.data):
        yield [f"{indent}from the file", *_where(origin)]
    elif key[:1] == ("live",):
        yield [f"{indent}{key} is filled in by the engine", *_where(origin)]
    else:
        yield _row(f"{indent}{key} is" if key else f"{indent}from", origin)
    for source in trace.sources:
        yield from _chain(source, f"{indent}  ")
    for loser in trace.overridden:
        yield _lost_row(loser, indent)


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
