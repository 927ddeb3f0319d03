"""Drop the findings that a flag or a comment switches off."""

import re
from collections.abc import Collection, Iterable, Iterator

from gitopsmith.base.place import File
from gitopsmith.problems.rule import Finding

_SWITCH = re.compile(r"(?:^|\s)#\s*gitopsmith:\s*ignore(-file)?\s+([\w-]+(?:\s*,\s*[\w-]+)*)")


def select(findings: Iterable[Finding], ignored: Collection[str] = ()) -> list[Finding]:
    """The findings that are not switched off: each once, in the order of the files."""
    kept = {}
    switches: dict[File, set[tuple[str, int | None]]] = {}
    for finding in findings:
        rule = finding.rule.name
        file, line, column, _ = finding.place
        if file not in switches:
            switches[file] = set(_switches(file))
        if rule not in ignored and not switches[file] & {(rule, None), (rule, line)}:
            kept[file.name, line, column, rule, finding.message, finding.service] = finding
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
