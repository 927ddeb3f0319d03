"""Scan a repo for each engine, run that engine's rules, and drop what is switched off."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from gitopsmith import engines
from gitopsmith.engines.inventory import Inventory
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.engines.scanning.scanner import Scanned, Scanner
from gitopsmith.problems.problem import error
from gitopsmith.problems.rule import Finding, Rule
from gitopsmith.problems.silencing import select


@cache
def scanners() -> dict[str, Scanner[Any]]:
    return {name: found for name, each in engines.every().items() if (found := each.scanner())}


def all_rules() -> list[Rule]:
    """Every engine's rules, in the order of their names. Several rules may have one name."""
    rules = dict.fromkeys(rule for scanner in scanners().values() for rule in scanner.rules)
    return sorted(rules, key=lambda rule: rule.name)


def scan_all(repo: ExistingRepo, inventory: Inventory) -> dict[str, Scanned]:
    """The scan of each engine that the repo holds something of."""
    scans = {engine: each.scan(repo, inventory) for engine, each in scanners().items()}
    if not any(scans.values()) and repo.root.path:
        help = "a chart may need --values, for the file that switches them on"
        raise error(f"{repo.root.path} gives no GitRepo, Application or ApplicationSet", help=help)
    if not any(scans.values()):
        message = "found neither Fleet nor Argo CD here"
        help = "name a folder that holds a fleet.yaml, a GitRepo, a HelmOp or an Application"
        raise error(message, help=help)
    return {engine: scan for engine, scan in scans.items() if scan}


def findings(scans: Mapping[str, Scanned], ignored: Collection[str] = ()) -> list[Finding]:
    found = (each for engine, scan in scans.items() for each in scanners()[engine].check(scan))
    return select(found, ignored)
