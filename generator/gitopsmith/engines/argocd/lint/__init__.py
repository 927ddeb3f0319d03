"""What will go wrong when Argo CD deploys a repo."""

from collections.abc import Iterable
from dataclasses import replace

from gitopsmith.engines.argocd.lint import (
    applications,
    charts,
    clusters,
    documents,
    drift,
    objects,
    order,
    overrides,
    permissions,
    projects,
    refresh,
    sets,
    unexpanded,
    unstable,
)
from gitopsmith.engines.argocd.lint.contents import ApplicationContents
from gitopsmith.engines.argocd.lint.rules import RULES
from gitopsmith.engines.argocd.scan import ArgoScan, as_text, describe, scan
from gitopsmith.engines.scanning.scanner import Scanner
from gitopsmith.problems.rule import Finding

__all__ = ["RULES", "SCANNER", "check"]


def check(scan: ArgoScan) -> Iterable[Finding]:
    """One finding for each rule and place, however many of a set's rows run into it."""
    alike: dict[tuple[str, str], dict[str, Finding]] = {}
    for each in _findings(scan):
        alike.setdefault((each.rule.name, str(each.place)), {}).setdefault(each.message, each)
    for first, *others in (found.values() for found in alike.values()):
        more = f" (and {len(others)} more like it)" if others else ""
        yield replace(first, message=first.message + more)


def _findings(scan: ArgoScan) -> Iterable[Finding]:
    of_sets, of_charts = (sets, overrides, order), (charts, unstable)
    for topic in (documents, *of_sets, applications, drift, clusters, projects, *of_charts):
        yield from topic.check(scan)
    contents = ApplicationContents(scan)
    for of_contents in (objects, permissions, unexpanded, refresh):
        yield from of_contents.check(scan, contents)


SCANNER = Scanner(scan, describe, as_text, RULES, check)
