"""Scan a repo for each engine, run that engine's rules, and drop what is switched off."""

from collections.abc import Collection, Mapping
from functools import cache
from itertools import chain
from typing import Any

from gitopsmith import engines
from gitopsmith.engines.inventory import Inventory
from gitopsmith.engines.scanning.repo import ExistingRepo, Scanned, Scanner
from gitopsmith.problems.problem import error
from gitopsmith.problems.rule import Finding, Rule, select


@cache
def scanners() -> dict[str, Scanner[Any]]:
    every = engines.every()
    return {name: scanner for name, engine in every.items() if (scanner := engine.scanner())}


def all_rules() -> list[Rule]:
    """Every engine's rules, in the order of their names. Several rules may have one name."""
    rules = dict.fromkeys(rule for scanner in scanners().values() for rule in scanner.rules)
    return sorted(rules, key=lambda rule: rule.name)


def scan_all(repo: ExistingRepo, inventory: Inventory) -> dict[str, Scanned]:
    """The scan of each engine that the repo holds something of."""
    scans = {engine: scanner.scan(repo, inventory) for engine, scanner in scanners().items()}
    if not any(scans.values()) and repo.root.path:
        help = "a chart may need --values, for the file that switches them on"
        raise error(f"{repo.root.path} gives no GitRepo, Application or ApplicationSet", help=help)
    if not any(scans.values()):
        message = "found neither Fleet nor Argo CD here"
        help = "name a folder that holds a fleet.yaml, a GitRepo, a HelmOp or an Application"
        raise error(message, help=help)
    return {engine: scan for engine, scan in scans.items() if scan}


def findings(scans: Mapping[str, Scanned], ignored: Collection[str] = ()) -> list[Finding]:
    by_engine = (scanners()[engine].check(scan) for engine, scan in scans.items())
    return select(chain.from_iterable(by_engine), ignored)
