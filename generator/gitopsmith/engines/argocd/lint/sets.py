"""ApplicationSets: their placeholders, and what their generators get wrong in silence."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gitopsmith import gotemplate
from gitopsmith.engines.argocd.lint import rules
from gitopsmith.engines.argocd.scan import Application, ApplicationSet, Scan
from gitopsmith.engines.argocd.scan.fields import is_refused
from gitopsmith.engines.argocd.scan.placeholders import DIALECT, OLD_STYLE, flatten
from gitopsmith.errors import nearest
from gitopsmith.lint import common
from gitopsmith.lint.rules import IGNORED_OPTION, RETYPED_SCALAR, Finding
from gitopsmith.yaml.nodes import Trail, at, is_true, place_at, place_of, walk
from gitopsmith.yaml.read import Node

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
_PRINTED_PATH = "map[basename:"
_EXPONENT = re.compile(r"\d(?:\.\d+)?e\+\d\d")
_GO_TAG = re.compile(r"\s*\.(\w+)|-\s|.*(\s\.\w|\|)", re.DOTALL)


def check(scan: Scan) -> Iterator[Finding]:
    for each in scan.sets:
        written = list(_Placeholders(each).check())
        yield from written
        explained = {(finding.place.file, finding.place.line) for finding in written}
        for finding in _outcome(each, bool(written)):
            if (finding.place.file, finding.place.line) not in explained:
                yield finding


def _outcome(found: ApplicationSet, explained: bool) -> Iterator[Finding]:
    failure = found.failure
    # A misfit in the set's own YAML, and a git file that is not YAML, are reported for the file.
    if failure and not explained and not _is_reported_for_its_file(found):
        yield rules.finding(failure, "" if is_refused(failure) else _FREEZES)
    yield from map(rules.finding, found.faults)
    go = is_true(found.node, "spec.goTemplate")
    if not go and at(found.node, "spec.goTemplateOptions"):
        place = place_of(found.node, "spec.goTemplateOptions")
        message = "goTemplateOptions does nothing without goTemplate"
        yield IGNORED_OPTION.at(place, message, "add goTemplate: true, or remove it")
    for trail, node in walk(at(found.node, "spec.generators")):
        if go and trail[-2:] == ("list", "elements") and isinstance(node.data, dict):
            yield from common.retyped_scalars(node)
    for application in found.applications:
        yield from _rendered(application, go)


def _is_reported_for_its_file(found: ApplicationSet) -> bool:
    failure = found.failure
    if not failure or not failure.place:
        return False
    if failure.kind == "invalid-yaml":
        return failure.place.file.name in found.files
    return is_refused(failure) and not found.rows


def _rendered(application: Application, go: bool) -> Iterator[Finding]:
    """What a row leaves behind in an Application."""
    lenient = any(is_true(s.node, "helm.ignoreMissingValueFiles") for s in application.sources)
    for trail, node in walk(application.node):
        if not isinstance(node.data, str) or (lenient and "valueFiles" in trail):
            continue
        if go and "<no value>" in node.text:
            message = f"a parameter is missing for {application.name}, which gets <no value> here"
            mend = "correct the name, or give every row that key; missingkey=error catches this"
            yield rules.UNDEFINED_PARAMETER.at(node.place, message, mend)
        if go and _PRINTED_PATH in node.text:
            message = "with goTemplate, .path is a map, which is printed here as map[basename:…]"
            yield rules.PLACEHOLDER_STYLE.at(node.place, message, "write {{ .path.path }}")
        for number in _EXPONENT.findall(node.text):
            if number in flatten(application.parameters).values():
                message = f"a row's number is printed as {number}"
                mend = "quote the number in the row, or pass it through toJson"
                yield RETYPED_SCALAR.at(node.place, message, mend)
        for tag in [] if go else _OLD_TAG.finditer(node.text):
            if _HANDED_ON.isdisjoint(trail) or tag[1].startswith(("metadata.", "values.")):
                message = (
                    f"the row of {application.name} has no {tag[1]}, so {tag[0]} stays as text"
                )
                match = nearest(tag[1], application.parameters)
                mend = f"did you mean {match}?" if match else "give every row that parameter"
                yield rules.UNDEFINED_PARAMETER.at(node.place, message, mend)


class _Placeholders:
    """What is wrong with a set's placeholders whatever its rows are."""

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
                mend = (
                    "add goTemplate: true to the set's spec, or write it as {{name}}, with no dot"
                )
                yield rules.PLACEHOLDER_STYLE.at(place_at(node, tag.start()), message, mend)
                return

    def _go(self, node: Node, trail: Trail) -> Iterator[Finding]:
        handed_on = trail == ("templatePatch",) or not _HANDED_ON.isdisjoint(trail)
        try:
            parts = gotemplate.parse(node.text, DIALECT)
        except gotemplate.Unsupported:
            return
        except gotemplate.TemplateError as failure:
            place, tag = place_at(node, failure.offset), _OLD_TAG.match(node.text, failure.offset)
            if tag and failure.name and (not handed_on or tag[2] in self._keys | _GENERATED):
                yield _needs_dot(node, tag)
            elif handed_on and failure.kind == "undefined":
                message = f"the set runs these braces itself, and fails: {failure}{_FREEZES}"
                yield rules.FOREIGN_BRACES.at(place, message, _ESCAPE)
            else:
                mend = 'correct the template; for a key with - or . in it, use index . "key"'
                yield rules.BROKEN_SET.at(place, f"{failure}{_FREEZES}", mend)
            return
        for action in (part for part in parts if not isinstance(part, str)):
            tag = _OLD_TAG.match(node.text, action.offset)
            if tag and tag[2] == "values":  # also the name of a function, so it parses
                yield _needs_dot(node, tag)
            terms = (term for command in action.pipeline.commands for term in command)
            heads = [term.fields[0] for term in terms if term.value == "." and term.fields]
            heads = [
                head for head in heads if _FOREIGN.fullmatch(head) and not self._may_have(head)
            ]
            if heads or action.keyword == "template":
                what = f".{heads[0]}" if heads else "such template"
                message = f"the set runs these braces itself, and it has no {what}"
                yield rules.FOREIGN_BRACES.at(place_at(node, action.offset), message, _ESCAPE)

    def _may_have(self, key: str) -> bool:
        unseen = any(reason.kind != "clusters" for reason in self._set.unknown)
        return unseen or key in self._keys


def _needs_dot(node: Node, tag: re.Match[str]) -> Finding:
    message = f"with goTemplate, {tag[0]} calls a function, and fails{_FREEZES}"
    steps = re.sub(r"^path(?=$|\[)", "path.path", tag[1])
    mend = f"write {{{{ .{steps} }}}}" if re.fullmatch(r"[\w.]+", steps) else "read it with index"
    return rules.PLACEHOLDER_STYLE.at(place_at(node, tag.start()), message, mend)
