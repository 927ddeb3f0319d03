"""Faults in manifests and in charts' templates, whichever engine deploys them."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gitopsmith.base.yaml.nodes import at, line_of, map_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.kube.chart import Chart
from gitopsmith.kube.chart_template import ChartTemplate, operands
from gitopsmith.kube.gotemplate import TemplateError
from gitopsmith.kube.gotemplate.parse import Action, Operand
from gitopsmith.kube.object import HELM_HOOK
from gitopsmith.problems.rule import Finding, Rule
from gitopsmith.resolve.objects import BUILT_IN_API, text_field
from gitopsmith.spec.shape import describe

TTL = "spec.ttlSecondsAfterFinished"

_HELM_FIELDS = ("Values", "Release", "Chart", "Capabilities", "Files", "Template", "Subcharts")
# A chart may add fields to its root, or bind `$` to something else.
_CHANGES_ROOT = re.compile(r"\b(set|(must)?[mM]erge(Overwrite)?)\s+(\.|\$\w*)\s|\$\s*:?=")
_TAKES_NOTHING = ("default", "coalesce", "or", "and", "empty", "include", "ternary", "dict")
_WRAP = "if it is meant for another program, wrap it: {{ `{{ ... }}` }}"


NUMBER_FOR_TEXT = Rule(
    "number-for-text",
    "error",
    "A manifest has a number or a boolean where only text will do.",
    """An example is `value: 8080` under `env`. The rule reads labels, annotations, `data`, and
    the `env`, `command` and `args` of containers. It does not read a chart's Helm
    templates. It accepts what kustomize quotes itself: an object's own annotations and, on
    Argo CD, words such as `on`.""",
)


def text_fields(objects: Iterable[Node]) -> Iterator[Finding]:
    """Numbers and booleans where the API server takes only text."""
    for each in objects:
        version, kind = text_at(each, "apiVersion"), text_at(each, "kind")
        # Below its own metadata, a custom resource may give these names another meaning.
        keys = list(map_at(each)) if BUILT_IN_API.fullmatch(version) else ["metadata"]
        for path, node in (x for key in keys for x in _numbers(each.get(key), (key,))):
            if field := text_field(path, version == "v1"):
                message = f"Kubernetes takes only text in {field}, not {describe(node.data)}"
                finding = NUMBER_FOR_TEXT.at(node.place, message, "put it in quotes")
                yield replace(finding, hides_line=kind == "Secret")


def _numbers(node: Node | None, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Node]]:
    data = node.data if node else None
    if isinstance(data, dict | list):
        for key, child in data.items() if isinstance(data, dict) else enumerate(data):
            if not isinstance(child.data, str):
                yield from _numbers(child, (*path, str(key)))
    elif node and isinstance(data, int | float):
        yield path, node


def self_deleting_jobs(objects: Iterable[Node]) -> list[Node]:
    """The Jobs with a `TTL`, less Helm's hooks, which no engine expects to stay."""
    return [
        each
        for each in objects
        if (text_at(each, "apiVersion"), text_at(each, "kind")) == ("batch/v1", "Job")
        and at(each, TTL)
        and HELM_HOOK not in map_at(each, "metadata.annotations")
    ]


FOREIGN_BRACES = Rule(
    "foreign-braces",
    "error",
    "A chart's template uses a `$variable` that it does not define.",
    "In a local chart, write ``{{ `{{ $labels.instance }}` }}`` for another program.",
)


def foreign_braces(chart: Chart, templates: list[ChartTemplate]) -> Iterator[Finding]:
    """Helm runs every `{{ }}` under templates/, also those meant for another program."""
    # What a library chart does to the root is out of sight.
    has_library = "dependencies" in chart.metadata
    is_root_known = not any(_CHANGES_ROOT.search(template.file.text) for template in templates)
    for template in templates:
        file, failure = template.file, template.failure
        if isinstance(failure, TemplateError) and failure.kind == "undefined":
            message = f"Helm runs these braces, and fails: {failure.name} is not defined"
            yield FOREIGN_BRACES.at(template.place_of_action(failure.offset), message, _WRAP)
        is_printed = not posixpath.basename(file.name).startswith(("_", "NOTES.txt"))
        if is_root_known and is_printed and not (has_library and "include" in file.text):
            yield from _unknown_fields(template)


UNKNOWN_CHART_FIELD = Rule(
    "unknown-chart-field",
    "warning",
    "A chart's template prints a `.field` that Helm lacks.",
    "If `{{ .password }}` is for another program, write ``{{ `{{ .password }}` }}``.",
)


def _unknown_fields(template: ChartTemplate) -> Iterator[Finding]:
    for action, term in _printed_from_root(template.body, (".", "$")):
        if term.fields[0] not in _HELM_FIELDS:
            place = template.place_of_action(action.offset)
            if not re.search(r"(^|\s)#", line_of(place)[: place.column - 1]):
                outcome = "the chart fails" if term.fields[1:] else "it comes out empty"
                message = f"Helm runs these braces, and has no .{term.fields[0]}, so {outcome}"
                yield UNKNOWN_CHART_FIELD.at(place, message, _WRAP)


def _printed_from_root(
    parts: list[str | Action], roots: tuple[str, ...]
) -> Iterator[tuple[Action, Operand]]:
    """`roots` are the variables that hold Helm's context here."""
    for action in parts:
        if isinstance(action, str) or action.keyword == "define":
            continue
        terms = list(operands(action.pipeline))
        reads = [x for x in terms if x.kind == "variable" and x.value in roots and x.fields]
        if action.keyword == "print" and not (action.pipeline.variables or _accepts_nothing(terms)):
            yield from ((action, term) for term in reads)
        if all(term.fields[0] in _HELM_FIELDS for term in reads):  # or else the body never runs
            yield from _printed_from_root(action.body, roots if action.keyword == "if" else ("$",))
        yield from _printed_from_root(action.otherwise, roots)


def _accepts_nothing(terms: list[Operand]) -> bool:
    """Whether a pipeline has a function to which a missing field does no harm."""
    return any(term.kind == "function" and term.value in _TAKES_NOTHING for term in terms)
