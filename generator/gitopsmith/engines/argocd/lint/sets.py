"""ApplicationSets: their placeholders, their generators, and their template for each row."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from gitopsmith.base.yaml.nodes import Trail, at, is_true, list_at, map_at, place_at, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.fields import is_refused
from gitopsmith.engines.argocd.scan import Application, ApplicationSet, ArgoScan
from gitopsmith.engines.argocd.scan.generators import generators_of
from gitopsmith.engines.argocd.scan.placeholders import (
    BROKEN_SET,
    DIALECT,
    OLD_STYLE,
    UNDEFINED_PARAMETER,
    flatten,
)
from gitopsmith.engines.scanning import checks
from gitopsmith.engines.scanning.checks import RETYPED_SCALAR
from gitopsmith.kube import gotemplate
from gitopsmith.kube.gotemplate.parse import Action
from gitopsmith.problems.problem import nearest
from gitopsmith.problems.rule import Finding, Rule

_FREEZES = ", so the set creates, changes and deletes nothing"
_ESCAPE = 'write each {{ that is not the set\'s own as {{"{{"}}, or move the text to a values file'
# Under these keys text is handed on to a chart or another tool, which may have braces of its own.
_HANDED_ON = {"values", "valuesObject", "parameters", "annotations", "info", "kustomize", "plugin"}
_GENERATED = {"name", "nameNormalized", "server", "metadata", "values", "path"}
# What Helm, Vault, Alertmanager and Fleet put in the dot.
_FOREIGN = re.compile(
    "Values|Release|Chart|Capabilities|Data|Alerts|(Common|Group|Cluster)?(Labels|Annotations)"
)
_OLD_TAG = re.compile(r"\{\{ *(([A-Za-z_][\w-]*)[\w./\[\]-]*) *\}\}")
_GO_TAG = re.compile(r"\s*\.(\w+)|-\s|.*(\s\.\w|\|)", re.DOTALL)
_PRINTED_PATH = "map[basename:"
_EXPONENT = re.compile(r"\d(?:\.\d+)?e\+\d\d")
_SUSPECT = re.compile(r"<no value>|map\[|e\+|\{\{")  # spares most texts the checks for each


def check(scan: ArgoScan) -> Iterator[Finding]:
    for each in scan.sets:
        written = list(_Placeholders(each).check())
        yield from written
        explained = {(finding.place.file, finding.place.line) for finding in written}
        for finding in _outcome(each, bool(written)):
            if (finding.place.file, finding.place.line) not in explained:
                yield finding


PLACEHOLDER_STYLE = Rule(
    "placeholder-style",
    "error",
    "A placeholder is not in the style that the set uses.",
    """`{{name}}` or a git generator's whole `{{ .path }}` with `goTemplate: true`, or `{{
    .name }}` without it. Use one style.""",
)
FOREIGN_BRACES = Rule(
    "foreign-braces",
    "error",
    "A set runs braces that are meant for Helm, Vault or another tool.",
    """`{{ .Values.x }}` or `{{ with secret }}` in a template. Write `{{"{{"}}`, or use a
    values file.""",
)


class _Placeholders:
    def __init__(self, found: ApplicationSet) -> None:
        self._set = found
        self._keys = {key.split(".")[0] for row in found.rows for key in row}

    def check(self) -> Iterator[Finding]:
        go = is_true(self._set.node, "spec.goTemplate")
        for trail, node in walk(at(self._set.node, "spec")):
            is_template = "template" in trail and "elements" not in trail
            is_value = trail[-3:-1] in (("clusters", "values"), ("git", "values"))
            if "{{" in node.text and (is_template or is_value or trail == ("templatePatch",)):
                yield from self._go(node, trail) if go else self._old(node, trail)

    def _old(self, node: Node, trail: Trail) -> Iterator[Finding]:
        handed_on = not _HANDED_ON.isdisjoint(trail)
        if trail == ("templatePatch",):
            handed_on = not self._set.failure
        for tag in OLD_STYLE.finditer(node.text):
            found = _GO_TAG.match(tag[1])
            if found and (not handed_on or found[1] in self._keys - _GENERATED):
                message = f"{tag[0]} is a Go template, which this set leaves as text"
                help = (
                    "add goTemplate: true to the set's spec, or write it as {{name}}, with no dot"
                )
                yield PLACEHOLDER_STYLE.at(place_at(node, tag.start()), message, help)
                return

    def _go(self, node: Node, trail: Trail) -> Iterator[Finding]:
        handed_on = trail == ("templatePatch",) or not _HANDED_ON.isdisjoint(trail)
        try:
            parts = gotemplate.parse(node.text, DIALECT)
        except gotemplate.Unsupported:
            return
        except gotemplate.TemplateError as failure:
            yield self._unparsable(node, failure, handed_on)
            return
        for action in (part for part in parts if not isinstance(part, str)):
            tag = _OLD_TAG.match(node.text, action.offset)
            if tag and tag[2] == "values":  # also the name of a function, so it parses
                yield _needs_dot(node, tag)
            yield from self._foreign(action, node)

    def _unparsable(self, node: Node, failure: gotemplate.Failure, handed_on: bool) -> Finding:
        place, tag = place_at(node, failure.offset), _OLD_TAG.match(node.text, failure.offset)
        if tag and failure.name and (not handed_on or tag[2] in self._keys | _GENERATED):
            return _needs_dot(node, tag)
        if handed_on and failure.kind == "undefined":
            message = f"the set runs these braces itself, and fails: {failure}{_FREEZES}"
            return FOREIGN_BRACES.at(place, message, _ESCAPE)
        help = 'correct the template; for a key with - or . in it, use index . "key"'
        return BROKEN_SET.at(place, f"{failure}{_FREEZES}", help)

    def _may_have(self, key: str) -> bool:
        unseen = any(reason.kind != "clusters" for reason in self._set.unknown)
        return unseen or key in self._keys

    def _foreign(self, action: Action, node: Node) -> Iterator[Finding]:
        terms = (term for command in action.pipeline.commands for term in command)
        fields = [term.fields[0] for term in terms if term.value == "." and term.fields]
        foreign = [f".{x}" for x in fields if _FOREIGN.fullmatch(x) and not self._may_have(x)]
        if foreign or action.keyword == "template":
            what = foreign[0] if foreign else "such template"
            message = f"the set runs these braces itself, and it has no {what}"
            yield FOREIGN_BRACES.at(place_at(node, action.offset), message, _ESCAPE)


def _needs_dot(node: Node, tag: re.Match[str]) -> Finding:
    message = f"with goTemplate, {tag[0]} calls a function, and fails{_FREEZES}"
    steps = re.sub(r"^path(?=$|\[)", "path.path", tag[1])
    help = f"write {{{{ .{steps} }}}}" if re.fullmatch(r"[\w.]+", steps) else "read it with index"
    return PLACEHOLDER_STYLE.at(place_at(node, tag.start()), message, help)


def _outcome(found: ApplicationSet, explained: bool) -> Iterator[Finding]:
    failure = found.failure
    # A misfit in the set's own YAML, and a git file that is not YAML, are reported for the file.
    if failure and not explained and not _is_reported_for_its_file(failure, found):
        outcome = "" if is_refused(failure) else _FREEZES
        yield replace(failure, message=failure.message + outcome)
    yield from found.faults
    go = is_true(found.node, "spec.goTemplate")
    for generator in generators_of(found.node, "list") if go else ():
        for row in filter(map_at, list_at(generator, "elements")):
            yield from checks.retyped_scalars(row)
    for application in found.applications:
        yield from _rendered(application, go) if _has_suspect(application.node) else ()


@lru_cache(maxsize=256)  # the Applications of a set share most of their nodes
def _has_suspect(node: Node) -> bool:
    if isinstance(node.data, dict):
        return any(map(_SUSPECT.search, node.data)) or any(map(_has_suspect, node.data.values()))
    if isinstance(node.data, list):
        return any(map(_has_suspect, node.data))
    return bool(_SUSPECT.search(node.text))


def _is_reported_for_its_file(failure: Finding, application_set: ApplicationSet) -> bool:
    if failure.rule is checks.INVALID_YAML:
        return failure.place.file.name in application_set.files
    return is_refused(failure) and not application_set.rows


def _rendered(application: Application, go: bool) -> Iterator[Finding]:
    """What a row leaves behind in an Application."""
    lenient = any(is_true(s.node, "helm.ignoreMissingValueFiles") for s in application.sources)
    for trail, node in walk(application.node):
        if not isinstance(node.data, str) or not _SUSPECT.search(node.text):
            continue
        if lenient and "valueFiles" in trail:
            continue
        if go and "<no value>" in node.text:
            message = f"a parameter is missing for {application.name}, which gets <no value> here"
            help = "correct the name, or give every row that key; missingkey=error catches this"
            yield UNDEFINED_PARAMETER.at(node.place, message, help)
        if go and _PRINTED_PATH in node.text:
            message = "with goTemplate, .path is a map, which is printed here as map[basename:…]"
            yield PLACEHOLDER_STYLE.at(node.place, message, "write {{ .path.path }}")
        for number in _EXPONENT.findall(node.text):
            if number in flatten(application.parameters).values():
                message = f"a row's number is printed as {number}"
                help = "quote the number in the row, or pass it through toJson"
                yield RETYPED_SCALAR.at(node.place, message, help)
        if not go:
            yield from _unfilled(application, trail, node)


def _unfilled(application: Application, trail: Trail, node: Node) -> Iterator[Finding]:
    """The old-style placeholders that a row leaves in a text."""
    for tag in _OLD_TAG.finditer(node.text):
        if _HANDED_ON.isdisjoint(trail) or tag[1].startswith(("metadata.", "values.")):
            row = f"the row of {application.name}"
            message = f"{row} has no {tag[1]}, so {tag[0]} stays as text"
            match = nearest(tag[1], application.parameters)
            help = f"did you mean {match}?" if match else "give every row that parameter"
            yield UNDEFINED_PARAMETER.at(node.place, message, help)
