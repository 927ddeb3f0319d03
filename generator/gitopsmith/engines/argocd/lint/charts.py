"""The templates of the charts in this repo, and of folders that lack only the Chart.yaml."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from gitopsmith.base.place import File, Place
from gitopsmith.base.trees import Map, find, merged
from gitopsmith.base.yaml.nodes import line_of, list_at, text_at
from gitopsmith.engines.argocd.scan.model import Application, AppSource, ArgoScan
from gitopsmith.engines.scanning import manifests
from gitopsmith.engines.scanning.reader import RepoReader, join
from gitopsmith.kube.chart_template import TemplateBody, operands
from gitopsmith.kube.gotemplate.parse import Action
from gitopsmith.kube.object import MANIFEST_SUFFIXES
from gitopsmith.problems.rule import Finding, Rule

_OF_HELM = re.compile(r"\{\{[^{}\n]*\.(Values|Release|Chart)\.")
_OUTCOMES = {
    "helm": "Helm refuses the folder",
    "directory": "Argo CD takes the folder for plain manifests, and runs no template",
}
_UNSTABLE = re.compile(
    r"(?<![\w.$])(rand(Alpha|AlphaNum|Ascii|Bytes|Int|Numeric)|uuidv4|now|shuffle|htpasswd|bcrypt"
    r"|gen(CA|PrivateKey|SelfSignedCert|SignedCert)|lookup)\b"
)
_CHOICE = re.compile(r"\b(default|coalesce|ternary|or|and)\b")
_HOOK = re.compile(r"helm\.sh/hook|argocd\.argoproj\.io/hook")


class _Condition(NamedTuple):
    """That a value is set, or that it is not."""

    path: tuple[str, ...]
    is_set: bool


class _Call(NamedTuple):
    """A call of an unstable function, which is made if all of its conditions hold."""

    function: str
    place: Place
    conditions: list[_Condition]


def check(scan: ArgoScan) -> Iterator[Finding]:
    reader = scan.reader
    sources = (source for application in scan.unpatched for source in application.sources)
    uses = dict.fromkeys((source.folder, source.kind) for source in sources if source.local)
    for folder, kind in uses:
        names = reader.entries(folder)
        if "templates" not in names or kind not in _OUTCOMES:
            continue
        if "Chart.yaml" not in names:
            yield from _without_chart(reader, folder, kind)
        elif kind == "helm":
            yield from manifests.foreign_braces(reader.chart(folder), reader.templates(folder))
    yield from _unstable_charts(scan)


TEMPLATES_WITHOUT_CHART = Rule(
    "templates-without-chart",
    "warning",
    "A folder has Helm's `templates/`, but no `Chart.yaml`.",
    "On Argo CD, it finds templates that read `.Values`. Argo CD runs none of them.",
)


def _without_chart(reader: RepoReader, folder: str, kind: str) -> Iterator[Finding]:
    """A folder's first use of Helm's fields. A pattern finds it: the files may not be templates."""
    for path in reader.files(join(folder, "templates")):
        if not path.endswith(MANIFEST_SUFFIXES):
            continue
        file = File.decode(path, reader.content(path))
        if action := _OF_HELM.search(file.text):
            message = f"{folder} has no Chart.yaml, so {_OUTCOMES[kind]}"
            help = f"add {join(folder, 'Chart.yaml')}"
            yield TEMPLATES_WITHOUT_CHART.at(file.place_at(action.start(), 2), message, help)
            return


UNSTABLE_CHART = Rule(
    "argo-unstable-chart",
    "warning",
    "A chart uses a random value, the time or lookup.",
    """`randAlphaNum` changes with each rendering, and `lookup` finds nothing. Take it from a
    value. Hooks, named templates, branches that the values do not plainly choose, and kinds
    in `ignoreDifferences` are left alone.""",
)


def _unstable_charts(scan: ArgoScan) -> Iterator[Finding]:
    calls = cache(lambda chart: list(_calls_in(chart, scan.reader)))
    defaults = cache(lambda chart: scan.reader.chart(chart).defaults)
    for application in scan.unpatched:
        for source in application.sources:
            if not source.local or source.kind != "helm":
                continue
            for call in calls(source.folder):
                is_made = _is_made(call, source, defaults(source.folder))
                if is_made and not _is_ignored(call, application):
                    help = "take it from a value, or name an existing Secret"
                    yield UNSTABLE_CHART.at(call.place, _what_goes_wrong(call.function), help)


def _what_goes_wrong(function: str) -> str:
    if function == "lookup":
        return "Argo CD renders the chart with no cluster to look at, so lookup finds nothing"
    return f"{function} gives another value each time that Argo CD renders the chart"


def _is_made(call: _Call, source: AppSource, defaults: Map) -> bool:
    if not call.conditions:
        return True
    if source.unknown or source.faults:
        return False
    values = merged(defaults, source.values)
    return all(bool(find(values, path)) == is_set for path, is_set in call.conditions)


def _is_ignored(call: _Call, application: Application) -> bool:
    """Whether an entry of `ignoreDifferences` may be meant for the call's file."""
    kinds = (text_at(rule, "kind") for rule in list_at(application.node, "spec.ignoreDifferences"))
    return any(kind == "*" or f"kind: {kind}" in call.place.file.text for kind in kinds)


def _calls_in(chart: str, reader: RepoReader) -> Iterator[_Call]:
    for template in reader.templates(chart):
        file = template.file
        is_partial = posixpath.basename(file.name).startswith("_")
        is_manifest = file.name.endswith(MANIFEST_SUFFIXES) and not is_partial
        # A hook is not compared with the cluster.
        if is_manifest and _UNSTABLE.search(file.text) and not _HOOK.search(file.text):
            yield from _calls_below(file, template.body, [])


def _calls_below(file: File, body: TemplateBody, conditions: list[_Condition]) -> Iterator[_Call]:
    """The unstable calls of which the values alone tell whether they are made."""
    for action in body:
        if isinstance(action, str):
            continue
        if function := next(filter(_UNSTABLE.fullmatch, _functions_called(action)), None):
            place = file.place_at(action.offset, 2)
            within = [] if function == "lookup" else _conditions_within(action, file.text)
            if within is not None and not line_of(place).lstrip().startswith("#"):
                yield _Call(function, place, conditions + within)
        if test := _plain_test(action):
            opposite = _Condition(test.path, not test.is_set)
            yield from _calls_below(file, action.body, [*conditions, test])
            yield from _calls_below(file, action.otherwise, [*conditions, opposite])


def _plain_test(action: Action) -> _Condition | None:
    """The condition of an `if` or a `with` that tests one value, perhaps after `not`."""
    functions = _functions_called(action)
    values = _values_read(action)
    is_plain = len(list(operands(action.pipeline))) == 1 + len(functions)
    if action.keyword in ("if", "with") and is_plain and values and functions in ([], ["not"]):
        return _Condition(values[0], not functions)
    return None


def _conditions_within(action: Action, text: str) -> list[_Condition] | None:
    """What must hold for an action's unstable result to be used. None if that is not known."""
    if variable := re.match(r"\{\{-?\s*(\$\w+)", text[action.offset :]):
        is_conditional = re.search(rf"{re.escape(variable[1])} *=|\{{\{{-? *if ", text)
        if is_conditional or _CHOICE.search(text):
            return None  # it may be a fallback that is not used
    choices = list(filter(_CHOICE.fullmatch, _functions_called(action)))
    values = _values_read(action)
    if choices == ["default"] and len(values) == 1:
        return [_Condition(values[0], is_set=False)]
    return None if choices else []


def _functions_called(action: Action) -> list[str]:
    return [term.value for term in operands(action.pipeline) if term.kind == "function"]


def _values_read(action: Action) -> list[tuple[str, ...]]:
    """The path of each value that an action reads."""
    fields = (term.fields for term in operands(action.pipeline))
    return [path[1:] for path in fields if len(path) > 1 and path[0] == "Values"]
