"""Scan a repo for each engine, run that engine's rules, and drop what is switched off."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from gitopsmith import engines
from gitopsmith.engines.inventory import Inventory
from gitopsmith.engines.scanning.reader import Reader
from gitopsmith.engines.scanning.rules import SHARED, Finding, Rule
from gitopsmith.engines.scanning.scanner import Scanned, Scanner
from gitopsmith.errors import error
from gitopsmith.places import File
from gitopsmith.source import Source

_SWITCH = re.compile(r"(?:^|\s)#\s*gitopsmith:\s*ignore(-file)?\s+([\w-]+(?:\s*,\s*[\w-]+)*)")


@cache
def scanners() -> dict[str, Scanner[Any]]:
    return {name: found for name, each in engines.every().items() if (found := each.scanner())}


def all_rules() -> list[Rule]:
    """The shared rules, then each engine's. Engines may each have a rule of one name."""
    own = (rule for each in scanners().values() for rule in each.rules)
    return list(dict.fromkeys([*SHARED, *own]))


def scan_all(source: Source, inventory: Inventory) -> dict[str, Scanned]:
    """The scan of each engine that the repo holds something of."""
    reader = Reader(source)
    scans = {engine: each.scan(reader, inventory) for engine, each in scanners().items()}
    if not any(scans.values()):
        message = "found neither Fleet nor Argo CD here"
        help = "name a folder that holds a fleet.yaml, a GitRepo, an Application or ApplicationSet"
        raise error(message, help=help)
    return {engine: scan for engine, scan in scans.items() if scan}


def findings(scans: Mapping[str, Scanned], ignored: Collection[str] = ()) -> list[Finding]:
    """Each finding once, in the order of the files."""
    found = (each for engine, scan in scans.items() for each in scanners()[engine].check(scan))
    return select(found, ignored)


def select(found: Iterable[Finding], ignored: Collection[str] = ()) -> list[Finding]:
    kept = {}
    switches: dict[File, set[tuple[str, int | None]]] = {}
    for each in found:
        rule, (file, line, column, _) = each.rule.name, each.place
        if file not in switches:
            switches[file] = set(_switches(file))
        if rule not in ignored and not switches[file] & {(rule, None), (rule, line)}:
            kept[file.name, line, column, rule, each.message] = each
    return [kept[key] for key in sorted(kept)]


def _switches(file: File) -> Iterator[tuple[str, int | None]]:
    """Each rule that a comment switches off, and on which line; None is the whole file."""
    waiting: list[str] = []
    for number, line in enumerate(file.lines if "gitopsmith:" in file.text else [], 1):
        if comment := _SWITCH.search(line):
            names = re.split(r"\s*,\s*", comment[2])
            if comment[1]:
                yield from ((name, None) for name in names)
            else:
                waiting += names
        if line.strip() and not line.lstrip().startswith("#"):
            yield from ((name, number) for name in waiting)
            waiting = []
