"""Selector entries as cluster generators, and live values as template actions."""

from gitopsmith.base import meter
from gitopsmith.base.trees import Map, add_to, rebuilt
from gitopsmith.base.yaml.write import compact, dump
from gitopsmith.engines.addresses import rivals_of
from gitopsmith.engines.argocd.write.actions import LiveText, action, wrapped_action
from gitopsmith.engines.argocd.write.apps import App, is_server
from gitopsmith.engines.argocd.write.rows import APPLICATION, TAKEN, SetRow
from gitopsmith.engines.gotext import escape_braces, go_string
from gitopsmith.resolve.value import Live, LiveField, live_fields_in
from gitopsmith.spec.model import Cluster, Spec

# Leaves out the hub's built-in entry, which has no labels to read.
_REGISTERED = {"matchLabels": {"argocd.argoproj.io/secret-type": "cluster"}}
_INDENT_OF_TAKEN = 18


def cluster_generator(spec: Spec, entry: Cluster, rows: list[SetRow]) -> Map:
    """A matrix that gives each of the entry's clusters these rows."""
    clusters = {"selector": compact(add_to(_REGISTERED, entry.selector))}
    elements = list(map(_element, rows))
    untaken = {}
    if taken := _taken(rivals_of(entry, spec)):
        # Before Argo CD 3.4, a generator's `selector` sees neither a cluster's labels nor its
        # `values`. It does see a list's row, which a matrix renders for each cluster.
        clusters["values"] = {TAKEN: taken}
        elements = [element | {TAKEN: f"{{{{ .values.{TAKEN} }}}}"} for element in elements]
        untaken = {"selector": compact({"matchLabels": {TAKEN: "false"}})}
    generators = [{"clusters": clusters}, {"list": {"elements": list(map(compact, elements))}}]
    return {"matrix": {"generators": generators}, **untaken}


def _element(row: SetRow) -> Map:
    """A matrix takes each text in a row for a template, which only the Application's name is."""

    def escaped(item: object) -> object:
        return escape_braces(item) if isinstance(item, str) else item

    return {
        name: item if name == APPLICATION else rebuilt(item, escaped, keys=True)
        for name, item in row.fields.items()
    }


def _taken(rivals: list[Cluster]) -> str:
    """A template that says whether a cluster belongs to one of the rivals."""
    targets = dict.fromkeys(rival.target for rival in rivals if rival.target)
    words = []
    if names := [target for target in targets if not is_server(target)]:
        words += _is_among(".name", names)
    # To Argo CD, a server is the same with or without a final slash.
    if servers := [target.rstrip("/") for target in targets if is_server(target)]:
        words += _is_among('(trimAll "/" .server)', servers)
    selectors = [rival.selector for rival in rivals if rival.selector is not None]
    for selector in selectors:
        words += _matches(selector)
    if not words:
        return ""
    meter.charge(sum(map(len, words)))
    lines = wrapped_action(["or", *words], _INDENT_OF_TAKEN + len(f"{TAKEN}: ''"))
    return "\n".join([_variable("labels"), *lines] if selectors else lines)


def _is_among(operand: str, texts: list[str]) -> list[str]:
    """The words of a test. A line may end after any of them."""
    words = [f"(has {operand} (list", *map(go_string, texts)]
    words[-1] += "))"
    return words


def _matches(selector: Map) -> list[str]:
    terms = [(key, "In", [text]) for key, text in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        terms.append((term["key"], term["operator"], term.get("values")))
    words = []
    for key, operator, texts in terms:
        label = go_string(key)
        test = (
            _is_among(f"(index $labels {label})", texts) if texts else [f"(hasKey $labels {label})"]
        )
        words += test if operator in ("In", "Exists") else _call("not", test)
    return _call("and", words) if len(terms) > 1 else words or ["true"]


def _call(function: str, words: list[str]) -> list[str]:
    words = [f"({function} {words[0]}", *words[1:]]
    words[-1] += ")"
    return words


def live_variables(apps: list[App]) -> list[str]:
    """The lines that define `$labels` and `$annotations`, where the apps' live values need them."""
    values = (app.install.values for app in apps if app.live)
    fields = {live.field for value in values if value for live, _ in live_fields_in(value)}
    return [_variable(field) for field in ("labels", "annotations") if field in fields]


def _variable(field: str) -> str:
    # They are maps of a type that the functions do not take, until they have been through JSON.
    return f'{{{{- ${field} := dig "metadata" "{field}" (dict) (toJson . | fromJson) }}}}'


def has_field(live: LiveField) -> str:
    """A test of whether the cluster has a label or annotation."""
    return f"(hasKey ${live.field} {go_string(live.key)})"


def live_values(values: Map) -> LiveText:
    """`helm.values`, which is one string. Unlike valuesObject, that keeps nulls."""

    def filled_in(item: object) -> object:
        if not isinstance(item, Live):
            return item
        operands = list(map(_operand, item.parts))
        text = operands[0] if len(operands) == 1 else f"(print {' '.join(operands)})"
        return action(f"toJson {text}")

    return LiveText(dump(rebuilt(values, filled_in), escape_braces))


def _operand(part: str | LiveField) -> str:
    if isinstance(part, str):
        return go_string(part)
    if part.field == "name":
        return ".name"
    if part.default is None:  # a cluster that lacks the key is stopped
        return f"(get ${part.field} {go_string(part.key)})"
    return f"(dig {go_string(part.key)} {go_string(part.default)} ${part.field})"
