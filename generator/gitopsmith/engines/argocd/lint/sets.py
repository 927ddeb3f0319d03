"""ApplicationSets: what comes of their generators, and of their template for each row."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from gitopsmith.base.yaml.nodes import at, is_true, list_at, map_at, place_of, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.lint import placeholders, rules
from gitopsmith.engines.argocd.lint.placeholders import FREEZES, HANDED_ON, OLD_TAG
from gitopsmith.engines.argocd.scan import Application, ApplicationSet, ArgoScan
from gitopsmith.engines.argocd.scan.fields import is_refused
from gitopsmith.engines.argocd.scan.generators import generators_of
from gitopsmith.engines.argocd.scan.placeholders import flatten
from gitopsmith.engines.scanning import checks
from gitopsmith.engines.scanning.rules import IGNORED_OPTION, RETYPED_SCALAR
from gitopsmith.problems.problem import nearest
from gitopsmith.problems.rule import Finding

_PRINTED_PATH = "map[basename:"
_EXPONENT = re.compile(r"\d(?:\.\d+)?e\+\d\d")
_SUSPECT = re.compile(r"<no value>|map\[|e\+|\{\{")  # spares most texts the checks for each


def check(scan: ArgoScan) -> Iterator[Finding]:
    for each in scan.sets:
        written = list(placeholders.check(each))
        yield from written
        explained = {(finding.place.file, finding.place.line) for finding in written}
        for finding in _outcome(each, bool(written)):
            if (finding.place.file, finding.place.line) not in explained:
                yield finding


def _outcome(found: ApplicationSet, explained: bool) -> Iterator[Finding]:
    failure = found.failure
    # A misfit in the set's own YAML, and a git file that is not YAML, are reported for the file.
    if failure and not explained and not _is_reported_for_its_file(found):
        outcome = "" if is_refused(failure) else FREEZES
        yield replace(rules.finding(failure), message=failure.message + outcome)
    yield from map(rules.finding, found.faults)
    go = is_true(found.node, "spec.goTemplate")
    if not go and at(found.node, "spec.goTemplateOptions"):
        place = place_of(found.node, "spec.goTemplateOptions")
        message = "goTemplateOptions does nothing without goTemplate"
        yield IGNORED_OPTION.at(place, message, "add goTemplate: true, or remove it")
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
        if not isinstance(node.data, str) or not _SUSPECT.search(node.text):
            continue
        if lenient and "valueFiles" in trail:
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
        for tag in [] if go else OLD_TAG.finditer(node.text):
            if HANDED_ON.isdisjoint(trail) or tag[1].startswith(("metadata.", "values.")):
                row = f"the row of {application.name}"
                message = f"{row} has no {tag[1]}, so {tag[0]} stays as text"
                match = nearest(tag[1], application.parameters)
                mend = f"did you mean {match}?" if match else "give every row that parameter"
                yield rules.UNDEFINED_PARAMETER.at(node.place, message, mend)
