"""What will go wrong when Argo CD deploys a repo."""

from collections.abc import Iterable
from dataclasses import replace

from gitopsmith.engines.argocd.lint import applications, clusters, documents, projects, sets
from gitopsmith.engines.argocd.lint.rules import RULES
from gitopsmith.engines.argocd.scan import Scan, as_text, describe, scan
from gitopsmith.engines.scanning.rules import Finding
from gitopsmith.engines.scanning.scanner import Scanner

__all__ = ["RULES", "SCANNER", "check"]


def check(scan: Scan) -> Iterable[Finding]:
    """One finding for each rule and place, however many of a set's rows run into it."""
    alike: dict[tuple[str, str], dict[str, Finding]] = {}
    for topic in (documents, sets, applications, clusters, projects):
        for each in topic.check(scan):
            alike.setdefault((each.rule.name, str(each.place)), {}).setdefault(each.message, each)
    for first, *others in (found.values() for found in alike.values()):
        more = f" (and {len(others)} more like it)" if others else ""
        yield replace(first, message=first.message + more)


SCANNER = Scanner(scan, describe, as_text, RULES, check)
