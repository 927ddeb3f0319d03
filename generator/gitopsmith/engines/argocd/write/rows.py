"""The rows of an ApplicationSet, one for each Application, and the Go template actions on them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from gitopsmith.base import meter
from gitopsmith.base.trees import Map, rebuilt
from gitopsmith.base.yaml.write import WIDTH, Verbatim, double_quoted, dump, quoted
from gitopsmith.engines.argocd.write.apps import SECRET, App
from gitopsmith.engines.gotext import escape_braces, go_string
from gitopsmith.engines.parts import SUFFIXES
from gitopsmith.resolve.value import Live, LiveField, live_fields_in

APPLICATION = "application"  # the field for a name that follows no pattern
TAKEN = "taken"  # the field that says whether a selected cluster belongs to another entry
ADDRESS = "address"  # the field by which a named entry's row finds the Secret of its cluster
# Leaves out the hub's built-in entry, which has no labels to read.
REGISTERED = {"matchLabels": {"argocd.argoproj.io/secret-type": "cluster"}}
# To Argo CD, a server is the same with or without a final slash.
SERVER_OF_CLUSTER = '(trimAll "/" .server)'

# A cluster generator's own parameters outrank a row's.
_OF_A_CLUSTER = ("name", "nameNormalized", "server", "project", "metadata", "values")
_LONGEST_LIST_OF_NAMES = 60  # characters in a condition


@dataclass(eq=False, slots=True)
class SetRow:
    app: App
    cluster: str  # the name of its entry, or of its variant
    part: str  # chart, secrets, before or manifests
    is_selector: bool
    fields: Map

    @property
    def needs_lookup(self) -> bool:
        """Whether it is a named entry's, and has values that come from the cluster's Secret."""
        return not self.is_selector and bool(self.app.live)


class SetRows(list[SetRow]):
    """A service's rows. They start with the cluster and part alone, and gain fields as needed."""

    def __init__(self, apps: list[App], are_kept_by_hand: bool) -> None:
        self._are_kept_by_hand = are_kept_by_hand
        self.has_parts = len({app.install.kind for app in apps}) > 1
        for app in apps:
            entry = app.install.deployment.cluster
            part = SUFFIXES[app.install.kind].removeprefix("-") or "chart"
            fields = {"cluster": entry.name, "part": part}
            if not self.has_parts:
                del fields["part"]
            self.append(SetRow(app, entry.name, part, entry.target is None, fields))
        self.has_selectors = any(row.is_selector for row in self)
        self.has_lookups = any(row.needs_lookup for row in self)
        self._names: dict[tuple[str, ...], str] = {}
        self._taken = {"cluster", "part", APPLICATION, TAKEN}
        if self.has_selectors:
            self._taken.update(_OF_A_CLUSTER)
        if self.has_lookups:
            self._taken.update([ADDRESS, *_OF_A_CLUSTER])

    def add_field(self, path: tuple[str, ...], rows: list[SetRow], column: Sequence[object]) -> str:
        """Give each row its item of the column, unless that is None. Returns the field's name."""
        if path not in self._names:
            name = re.sub(r"\W|^(?=\d)|^$", "_", path[-1], flags=re.ASCII)
            while name in self._taken:
                meter.charge(1 + len(name) // 64)
                name += "_"
            self._taken.add(name)
            self._names[path] = name
        name = self._names[path]
        for row, item in zip(rows, column, strict=True):
            if item is not None:
                row.fields[name] = item
        return name

    def conditions_for(self, groups: list[list[SetRow]], path: tuple[str, ...]) -> list[str]:
        """A condition for each group but the last, which holds for the rows of that group.

        It names their parts or clusters if it can. If not, the rows get a field to be known by.
        """
        if conditions := self.conditions_by_name(groups):
            return conditions
        for group in groups[:-1]:
            first = group[0]
            label = f"like-{first.cluster}" + (f"/{first.part}" if self.has_parts else "")
            field = self.add_field((*path, "condition", path[-1]), group, [label] * len(group))
            conditions.append(f'eq (get . "{field}") "{label}"')
        return conditions

    def conditions_by_name(self, groups: list[list[SetRow]]) -> list[str]:
        """A condition on part or cluster for each group but the last. Empty if names fail."""
        parts = [dict.fromkeys(row.part for row in group) for group in groups]
        if are_disjoint(parts):
            return [f"eq .part {_go_strings(names)}" for names in parts[:-1]]
        if self._are_kept_by_hand:
            return []  # a row that someone copies for a new cluster must bring its settings along
        clusters = [dict.fromkeys(row.cluster for row in group) for group in groups]
        lists = [_go_strings(names) for names in clusters[:-1]]
        if are_disjoint(clusters) and max(map(len, lists)) <= _LONGEST_LIST_OF_NAMES:
            return [f"eq .cluster {names}" for names in lists]
        return []


def negated(condition: str) -> str:
    if re.fullmatch(r'eq \S+ "[^"]*"', condition):
        return f"ne{condition.removeprefix('eq')}"
    return f"not ({condition})"


def are_disjoint(groups: Sequence[Iterable[str]]) -> bool:
    names = [name for group in groups for name in set(group)]
    return len(names) == len(set(names))


def _go_strings(names: Iterable[str]) -> str:
    return " ".join(map(go_string, names))


class LiveText(str):
    """Helm values as YAML, with an action for each that is read from the cluster."""

    __slots__ = ()


def action(code: str) -> Verbatim:
    return Verbatim(f"{{{{ {code} }}}}")


@lru_cache(maxsize=256)
def text_with_actions(start: str, template: str) -> Verbatim:
    """A YAML string. `start` is any text, and `template` gives only what a name may hold."""
    if quoted(f"{start}x") == f"{start}x" and ":" not in start:
        return Verbatim(start + template)
    return Verbatim(f'{escape_braces(double_quoted(start))[:-1]}{template}"')


def wrapped_action(words: list[str], indent: int) -> list[str]:
    """The lines of one action, which trims the space before it. It will stand at `indent`."""
    lines = ["{{-"]
    for word in words:
        if indent + len(f"{lines[-1]} {word} }}}}") > WIDTH:
            lines.append(" ")
        lines[-1] += f" {word}"
    lines[-1] += " }}"
    return lines


def yaml_lines(data: object, levels: int) -> list[str]:
    """The data's lines in a template. They will stand `levels` deep, which decides what fits."""
    for _ in range(levels):
        data = {"outer": data}
    lines = dump(data, escape_braces).split("\n")[levels:-1]
    return [line[2 * levels :] if line.strip() else "" for line in lines]


def live_variables(apps: list[App]) -> list[str]:
    """The lines that define `$labels` and `$annotations`, where the apps' live values need them."""
    values = (app.install.values for app in apps if app.live)
    fields = {live.field for value in values if value for live, _ in live_fields_in(value)}
    return [field_variable(field) for field in ("labels", "annotations") if field in fields]


def field_variable(field: str) -> str:
    """The line that defines `$labels` or `$annotations`."""
    # They are maps of a type that the functions do not take, until they have been through JSON.
    return f'{{{{- ${field} := dig "metadata" "{field}" (dict) (toJson . | fromJson) }}}}'


def is_among(operand: str, texts: list[str]) -> list[str]:
    """The words of a test for one of the texts. A line may end after any word."""
    words = [f"(has {operand} (list", *map(go_string, texts)]
    words[-1] += "))"
    return words


def selector_test(selector: Map) -> list[str]:
    """The words of a test of whether `$labels` match a label selector."""
    terms = [(key, "In", [text]) for key, text in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        terms.append((term["key"], term["operator"], term.get("values")))
    words = []
    for key, operator, texts in terms:
        label = go_string(key)
        test = [f"(hasKey $labels {label})"]
        if texts:
            test = is_among(f"(index $labels {label})", texts)
        words += test if operator in ("In", "Exists") else _wrapped_in_call("not", test)
    return _wrapped_in_call("and", words) if len(terms) > 1 else words or ["true"]


def _wrapped_in_call(function: str, words: list[str]) -> list[str]:
    words = [f"({function} {words[0]}", *words[1:]]
    words[-1] += ")"
    return words


def has_field(live: LiveField) -> str:
    """A test of whether the cluster has a label, an annotation or a Secret."""
    if live == SECRET:
        return '(hasKey . "metadata")'
    return f"(hasKey ${live.field} {go_string(live.key)})"


def live_values(values: Map) -> LiveText:
    """`helm.values`, which is one string. Unlike valuesObject, that keeps nulls."""

    def filled_in(item: object) -> object:
        if not isinstance(item, Live):
            return item
        operands = list(map(_go_operand, item.parts))
        text = operands[0] if len(operands) == 1 else f"(print {' '.join(operands)})"
        return action(f"toJson {text}")

    return LiveText(dump(rebuilt(values, filled_in), escape_braces))


def _go_operand(part: str | LiveField) -> str:
    if isinstance(part, str):
        return go_string(part)
    if part.field == "name":
        return ".name"
    if part.default is None:  # a cluster that lacks the key is stopped
        return f"(get ${part.field} {go_string(part.key)})"
    return f"(dig {go_string(part.key)} {go_string(part.default)} ${part.field})"
