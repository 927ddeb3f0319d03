"""`explain` for a terminal."""

from collections.abc import Iterator

from gitopsmith.analysis.tables import ClusterNames, columns, count
from gitopsmith.analysis.trace.definitions import location, template_of
from gitopsmith.analysis.trace.explain import Trace
from gitopsmith.analysis.trace.users import Usage, clusters_by_use
from gitopsmith.base.yaml.tags import OF_LAYERS
from gitopsmith.base.yaml.write import dump, flow
from gitopsmith.problems.problem import printable
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.value import DEFAULT, Value
from gitopsmith.spec.model import Spec, names_in

_LONGEST_VALUE = 48


def one_key(whole: Trace, parts: list[Trace]) -> list[str]:
    """The value in full, then its chain of definitions or, for a map or a list, its leaves."""
    heading = dump({"key": whole.value.plain()}).replace("key", str(whole.key), 1)
    lines = [*map(printable, heading.removesuffix("\n").split("\n")), ""]
    if not parts:
        return lines + columns(list(_chain_rows(whole)))
    if whole.value.node.tag in OF_LAYERS:
        lines += [*columns([_row(f"last changed by {whole.value.node.tag}", whole.value)]), ""]
    if not whole.overridden:
        return lines + columns([_leaf_row(part, part.overridden) for part in parts])
    # What the whole overrode is said once, and not again of each leaf.
    leaves = columns([_leaf_row(part, []) for part in parts])
    return [*lines, *leaves, "", *columns([_overridden_row(loser) for loser in whole.overridden])]


def all_keys(traces: list[Trace]) -> list[str]:
    """A whole deployment, less the settings that nobody has set and that are off by default."""
    rows = [
        _leaf_row(trace, trace.overridden)
        for trace in traces
        if trace.value.layer != DEFAULT or trace.value.data or trace.overridden
    ]
    return columns(rows)


def shared_key(usage: Usage, spec: Spec) -> list[str]:
    """Where a shared key is defined, and which keys of which services depend on it."""
    lines = [printable(f"{usage.key} is defined {'at' if usage.definitions else 'nowhere'}")]
    rows = [[location(value), value.layer.origin, _as_typed(value)] for value in usage.definitions]
    lines += [*columns(rows, indent="  "), ""]
    if not usage.users:
        return [*lines, "Nothing uses it."]
    names = ClusterNames(spec)
    uses = clusters_by_use(usage.users_in_brief)
    positions = {service: index for index, service in enumerate(spec.services)}
    for service, keys in sorted(uses, key=lambda use: positions[use[0]]):
        where = names(uses[service, keys])
        lines.append(f"{service} on {where}" if keys else f"{service} does not use it on {where}")
        lines += (printable(f"  {key}") for key in keys)
    services = count(len({service for service, _ in uses}), "service")
    entries = count(len({names_in(cluster)[0] for cluster in usage.users}), "cluster")
    return [*lines, "", f"Used by {services} on {entries}."]


def notes(deployment: Deployment, trace: Trace | None) -> Iterator[str]:
    """A note on each Secret or ConfigMap on the cluster that outranks the explained values."""
    if trace is None or trace.key[0] == "values":
        for source in deployment.settings.values_from:
            kind = "secret" if "secret" in source else "configMap"
            yield f"note: the {kind} {source[kind]} on the cluster outranks these values"


def _leaf_row(trace: Trace, overridden: list[Value]) -> list[str]:
    locations = {
        "from": dict.fromkeys(location(source.value) for source in trace.references()),
        "overrides": list(map(location, overridden)),
    }
    remarks = (f"{word} {', '.join(places)}" for word, places in locations.items() if places)
    return [*_row(f"{trace.key}: {_short(trace.value)}", trace.value), "; ".join(remarks)]


def _chain_rows(trace: Trace, indent: str = "") -> Iterator[list[str]]:
    """The rows of a definition, of all that its references lead to, and of what it overrode."""
    value = trace.value
    if not indent:
        text = f"{'defaults' if value.layer == DEFAULT else 'set'} to {_as_typed(value)}"
    elif value.node.file.text in (value.node.text, value.data):
        text = "from the file"
    elif trace.key[:1] == ("live",):
        text = f"{trace.key} is filled in by the engine"
    else:
        text = f"{trace.key} is {_as_typed(value)}" if trace.key else f"from {_as_typed(value)}"
    yield _row(indent + text, value)
    for source in trace.sources:
        yield from _chain_rows(source, f"{indent}  ")
    for loser in trace.overridden:
        yield _overridden_row(loser, indent)


def _overridden_row(value: Value, indent: str = "") -> list[str]:
    """The row of a definition that lost. Its references are not followed: their result is given."""
    has_result = value.sources and value.data != template_of(value)  # a live value has none
    result = f" = {_short(value)}" if has_result else ""
    return _row(f"{indent}overrides {_as_typed(value)}{result}", value)


def _row(text: str, value: Value) -> list[str]:
    """The cells of a row: a text, then the place and the layer of a value."""
    return [text, location(value), value.layer.origin]


def _as_typed(value: Value) -> str:
    template = template_of(value)
    if template is None:
        return _short(value)
    return _cut(template if value.node.bare else flow(template), 2 * _LONGEST_VALUE)


def _short(value: Value) -> str:
    return _cut(flow(value.plain()), _LONGEST_VALUE)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."
