"""Say what a change would uninstall."""

from __future__ import annotations

from gitopsmith.engines.tree import Installed
from gitopsmith.errors import Problem, some

_SHOWN = 40


def removed(before: list[Installed], after: list[Installed]) -> list[str]:
    """One line for each thing that goes, with the clusters that lose it."""
    if before == after:
        return []
    staying = {each.identity for each in after}
    successors: dict[tuple[str, str], list[Installed]] = {}
    for each in after:
        successors.setdefault((each.service, each.entry), []).append(each)
    lines: dict[tuple[str, str], dict[str, None]] = {}
    for old in before:
        if old.identity not in staying:
            reason = _reason(old, successors.get((old.service, old.entry), []))
            reason += "; it is protected, so its workloads stay" * old.protected
            lines.setdefault((_describe(old), reason), {})[old.entry] = None
    return [
        f"{what}{'' if '-' in entries else f', on {some(entries)}'}: {reason}"
        for (what, reason), entries in lines.items()
    ]


def refusal(lines: list[str]) -> Problem:
    shown = lines[:_SHOWN] + [f"and {len(lines) - _SHOWN} more"] * (len(lines) > _SHOWN)
    message = "\n  - ".join(["this change would uninstall:", *shown])
    help = "--allow-removal accepts this. To keep the workloads, push `protect: true` first"
    return Problem(message, help=help, kind="removal")


def _describe(old: Installed) -> str:
    if old.service == "-":
        kind = "GitRepo" if old.engine == "fleet" else "root Application"
        return f"the {kind} {old.name} in {old.namespace}"
    return f"{old.service} (release {old.release} in {old.namespace})"


def _reason(old: Installed, candidates: list[Installed]) -> str:
    if not candidates:
        return "it is no longer deployed there"
    new = max(candidates, key=lambda each: sum(map(str.__eq__, each.identity, old.identity)))
    if new.engine != old.engine:
        return f"the engine or layout changes from {old.engine} to {new.engine}"
    if old.service == "-" or (new.name != old.name and new.release != old.release):
        return "it is gone, or has a new name"
    kind = "bundle" if old.engine == "fleet" else "Application"
    fields = {"where": "cluster", "namespace": "namespace", "release": "release", "name": kind}
    return ", ".join(
        f"its {label} changes from {getattr(old, key)} to {getattr(new, key)}"
        for key, label in fields.items()
        if getattr(old, key) != getattr(new, key)
    )
