"""Templates of a local chart that give something else each time that Argo CD renders them."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from gitopsmith.base.place import File, Place
from gitopsmith.base.trees import merged
from gitopsmith.base.yaml.nodes import as_go, list_at, plain_map, text_at
from gitopsmith.engines.argocd.lint import rules
from gitopsmith.engines.argocd.scan import Application, AppSource, ArgoScan
from gitopsmith.engines.scanning.reader import MANIFEST_SUFFIXES, RepoReader, join
from gitopsmith.problems.rule import Finding

_ACTION = re.compile(r"\{\{-?\s*(/\*.*?\*/|(?:`[^`]*`|.)*?)\s*-?\}\}", re.DOTALL)
_LITERAL = re.compile(r'"(?:\\.|[^"\\])*"|`[^`]*`|/\*.*?\*/', re.DOTALL)
_UNSTABLE = re.compile(
    r"(?<![\w.$])(rand(Alpha|AlphaNum|Ascii|Bytes|Int|Numeric)|uuidv4|now|shuffle|htpasswd|bcrypt"
    r"|gen(CA|PrivateKey|SelfSignedCert|SignedCert)|lookup)\b"
)
_SIMPLE_TEST = re.compile(r"(?:if|with) +(not +)?\$?\.Values\.([\w.]+)")
_VALUE = re.compile(r"\.Values\.([\w.]+)")
_CHOICE = re.compile(r"\b(default|coalesce|ternary|or|and)\b")
_HOOK = re.compile(r"helm\.sh/hook|argocd\.argoproj\.io/hook")

# A value, and whether it must be set. None stands for any other condition.
Guard = tuple[str, bool] | None


class _Call(NamedTuple):
    function: str
    place: Place
    guards: list[tuple[str, bool]]


def check(scan: ArgoScan) -> Iterator[Finding]:
    reader = scan.reader
    calls = cache(lambda chart: list(_calls_in(chart, reader)))
    for application in (each for each in scan.with_sketches if not each.kustomized_by):
        for source in (x for x in application.sources if x.local and x.kind == "helm"):
            for call in calls(source.path or "."):
                if _is_reached(call, source, reader) and not _is_ignored(call, application):
                    yield _finding(call)


def _finding(call: _Call) -> Finding:
    message = f"{call.function} gives another value each time that Argo CD renders the chart"
    if call.function == "lookup":
        message = "Argo CD renders the chart with no cluster to look at, so lookup finds nothing"
    mend = "take it from a value, or name an existing Secret"
    return rules.UNSTABLE_CHART.at(call.place, message, mend)


def _is_reached(call: _Call, source: AppSource, reader: RepoReader) -> bool:
    if not call.guards:
        return True
    if source.unknown or source.faults:
        return False
    defaults = reader.parse(join(source.path or ".", "values.yaml")).documents
    values = merged(plain_map(as_go(defaults[0])) if defaults else {}, source.values)
    for path, wanted in call.guards:
        value: object = values
        for key in path.split("."):
            value = plain_map(value).get(key)
        if bool(value) != wanted:
            return False
    return True


def _is_ignored(call: _Call, application: Application) -> bool:
    """Whether a drift rule may be meant for it."""
    kinds = (text_at(x, "kind") for x in list_at(application.node, "spec.ignoreDifferences"))
    return any(kind == "*" or f"kind: {kind}" in call.place.file.text for kind in kinds)


def _calls_in(chart: str, reader: RepoReader) -> Iterator[_Call]:
    for path in reader.files(join(chart, "templates")):
        if path.endswith(MANIFEST_SUFFIXES) and not posixpath.basename(path).startswith("_"):
            text = reader.content(path).decode(errors="replace")
            # A hook is not compared with the cluster.
            if _UNSTABLE.search(text) and not _HOOK.search(text):
                yield from _calls(File(reader.real(path), text))


def _calls(file: File) -> Iterator[_Call]:
    """Those of which the values alone tell whether they count."""
    guards: list[Guard] = []
    for action in _ACTION.finditer(file.text):
        code = _LITERAL.sub('""', action[1])
        if found := _UNSTABLE.search(code):
            every = [*guards, *_own_guards(code, found[1], file.text)]
            line = file.text.count("\n", 0, action.start()) + 1
            start = file.text.rfind("\n", 0, action.start()) + 1
            if None not in every and not file.text[start:].lstrip().startswith("#"):
                place = Place(file, line, action.start() - start + 1, 2)
                yield _Call(found[1], place, list(filter(None, every)))
        _follow(code, guards)


def _follow(code: str, guards: list[Guard]) -> None:
    word = re.split(r"\W", code, maxsplit=1)[0]
    if word in ("if", "with", "range", "define", "block"):
        test = _SIMPLE_TEST.fullmatch(code)
        guards.append((test[2], not test[1]) if test else None)
    elif word in ("else", "end") and guards:
        last = guards.pop()
        if word == "else":
            guards.append((last[0], not last[1]) if last and code == "else" else None)


def _own_guards(code: str, function: str, text: str) -> list[Guard]:
    if function == "lookup":
        return []
    variable = re.match(r"\$\w+", code)
    if variable and (_CHOICE.search(text) or re.search(rf"\{variable[0]} *=|\{{\{{-? *if ", text)):
        return [None]  # it may be a fallback that is not used
    choices, values = _CHOICE.findall(code), _VALUE.findall(code)
    if choices == ["default"] and len(values) == 1:
        return [(values[0], False)]
    return [None] if choices else []
