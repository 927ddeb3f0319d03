"""What will go wrong when Argo CD deploys a repo."""

from collections.abc import Iterable
from dataclasses import replace

from gitopsmith.engines.argocd.lint import (
    applications,
    charts,
    documents,
    drift,
    ignored,
    objects,
    order,
    overrides,
    projects,
    refresh,
    sets,
    unexpanded,
)
from gitopsmith.engines.argocd.lint.contents import ApplicationContents
from gitopsmith.engines.argocd.scan import (
    ArgoScan,
    as_text,
    describe,
    expand,
    generators,
    helm,
    parents,
    scan,
)
from gitopsmith.engines.scanning import checks, manifests, shapes
from gitopsmith.engines.scanning.scanner import Scanner
from gitopsmith.problems.rule import Finding, rules_in

_OF_SETS = (sets, overrides, order)
_OF_THE_SCAN = (documents, *_OF_SETS, applications, ignored, drift, charts, refresh)
_OF_CONTENTS = (objects, projects, unexpanded)
_NOTED_BY_THE_SCAN = (expand, generators, helm, parents)
RULES = rules_in(checks, manifests, shapes, *_NOTED_BY_THE_SCAN, *_OF_THE_SCAN, *_OF_CONTENTS)


def check(scan: ArgoScan) -> Iterable[Finding]:
    """One finding for each rule and place, however many of a set's rows run into it."""
    alike: dict[tuple[str, str], dict[str, Finding]] = {}
    for each in _findings(scan):
        alike.setdefault((each.rule.name, str(each.place)), {}).setdefault(each.message, each)
    for first, *others in (found.values() for found in alike.values()):
        more = f" (and {len(others)} more like it)" if others else ""
        yield replace(first, message=first.message + more)


def _findings(scan: ArgoScan) -> Iterable[Finding]:
    for topic in _OF_THE_SCAN:
        yield from topic.check(scan)
    contents = ApplicationContents(scan)
    for topic in _OF_CONTENTS:
        yield from topic.check(scan, contents)


SCANNER = Scanner(scan, describe, as_text, RULES, check)
