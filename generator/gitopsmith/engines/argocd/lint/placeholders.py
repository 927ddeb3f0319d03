"""What is wrong with a set's placeholders, whatever its rows are."""

import re
from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import Trail, at, is_true, place_at, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.lint import rules
from gitopsmith.engines.argocd.scan import ApplicationSet
from gitopsmith.engines.argocd.scan.placeholders import DIALECT, OLD_STYLE
from gitopsmith.kube import gotemplate
from gitopsmith.problems.rule import Finding

FREEZES = ", so the set creates, changes and deletes nothing"
_ESCAPE = 'write each {{ that is not the set\'s own as {{"{{"}}, or move the text to a values file'
# Under these keys text is handed on to a chart or another tool, which may have braces of its own.
HANDED_ON = {"values", "valuesObject", "parameters", "annotations", "info", "kustomize", "plugin"}
_GENERATED = {"name", "nameNormalized", "server", "metadata", "values", "path"}
# What Helm, Vault, Alertmanager and Fleet put in the dot.
_FOREIGN = re.compile(
    "Values|Release|Chart|Capabilities|Data|Alerts|(Common|Group|Cluster)?(Labels|Annotations)"
)
OLD_TAG = re.compile(r"\{\{ *(([A-Za-z_][\w-]*)[\w./\[\]-]*) *\}\}")
_GO_TAG = re.compile(r"\s*\.(\w+)|-\s|.*(\s\.\w|\|)", re.DOTALL)


def check(found: ApplicationSet) -> Iterator[Finding]:
    return _Placeholders(found).check()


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
        handed_on = not HANDED_ON.isdisjoint(trail)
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
        handed_on = trail == ("templatePatch",) or not HANDED_ON.isdisjoint(trail)
        try:
            parts = gotemplate.parse(node.text, DIALECT)
        except gotemplate.Unsupported:
            return
        except gotemplate.TemplateError as failure:
            yield self._unparsable(node, failure, handed_on)
            return
        for action in (part for part in parts if not isinstance(part, str)):
            tag = OLD_TAG.match(node.text, action.offset)
            if tag and tag[2] == "values":  # also the name of a function, so it parses
                yield _needs_dot(node, tag)
            terms = (term for command in action.pipeline.commands for term in command)
            fields = [term.fields[0] for term in terms if term.value == "." and term.fields]
            foreign = [f".{x}" for x in fields if _FOREIGN.fullmatch(x) and not self._may_have(x)]
            if foreign or action.keyword == "template":
                what = foreign[0] if foreign else "such template"
                message = f"the set runs these braces itself, and it has no {what}"
                yield rules.FOREIGN_BRACES.at(place_at(node, action.offset), message, _ESCAPE)

    def _unparsable(self, node: Node, failure: gotemplate.Failure, handed_on: bool) -> Finding:
        place, tag = place_at(node, failure.offset), OLD_TAG.match(node.text, failure.offset)
        if tag and failure.name and (not handed_on or tag[2] in self._keys | _GENERATED):
            return _needs_dot(node, tag)
        if handed_on and failure.kind == "undefined":
            message = f"the set runs these braces itself, and fails: {failure}{FREEZES}"
            return rules.FOREIGN_BRACES.at(place, message, _ESCAPE)
        mend = 'correct the template; for a key with - or . in it, use index . "key"'
        return rules.BROKEN_SET.at(place, f"{failure}{FREEZES}", mend)

    def _may_have(self, key: str) -> bool:
        unseen = any(reason.kind != "clusters" for reason in self._set.unknown)
        return unseen or key in self._keys


def _needs_dot(node: Node, tag: re.Match[str]) -> Finding:
    message = f"with goTemplate, {tag[0]} calls a function, and fails{FREEZES}"
    steps = re.sub(r"^path(?=$|\[)", "path.path", tag[1])
    mend = f"write {{{{ .{steps} }}}}" if re.fullmatch(r"[\w.]+", steps) else "read it with index"
    return rules.PLACEHOLDER_STYLE.at(place_at(node, tag.start()), message, mend)
