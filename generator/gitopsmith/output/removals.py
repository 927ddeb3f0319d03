"""Say what a change would uninstall."""

from __future__ import annotations

from collections.abc import Iterator

from gitopsmith.engines.tree import OBJECT, Installed
from gitopsmith.errors import Problem, some

_SHOWN = 40
_OBJECT_GOES = "it leaves that release, which can delete it with all that it holds"
_STAYS = "; it is protected, so its workloads stay"
_KEEP_RELEASE = "To keep the workloads, commit and push `protect: true` first"
_KEEP_OBJECT = (
    "To keep an object, first commit and push it with the annotation `helm.sh/resource-policy: "
    "keep` on Fleet, or `argocd.argoproj.io/sync-options: Prune=false` on Argo CD"
)


def removed(
    before: list[Installed], after: list[Installed], is_committed: bool = True
) -> list[str]:
    """One line for each thing that goes, with the clusters that lose it."""
    if before == after:
        return []
    successors: dict[tuple[str, str], list[Installed]] = {}
    for each in after:
        if each.engine != OBJECT:
            successors.setdefault((each.service, each.entry), []).append(each)
    lines: dict[tuple[str, str], dict[str, None]] = {}
    for old in _leaving(before, after):
        if old.engine == OBJECT:
            reason = _OBJECT_GOES
        else:
            reason = _reason(old, successors.get((old.service, old.entry), []))
        if old.protected:
            reason += _STAYS if is_committed else f"{_STAYS}, if `protect` has been pushed"
        lines.setdefault((_describe(old), reason), {})[old.entry] = None
    return [
        f"{what}{'' if '-' in entries else f', on {some(entries)}'}: {reason}"
        for (what, reason), entries in lines.items()
    ]


def _leaving(before: list[Installed], after: list[Installed]) -> Iterator[Installed]:
    """An object that goes with its whole release shares its fate, and is not listed apart."""
    staying = {each.identity for each in after}
    gone = [each for each in before if each.identity not in staying]
    releases = {(x.service, x.release, x.where) for x in gone if x.engine != OBJECT}
    for old in gone:
        is_settled = old.protected or (old.service, old.release, old.where) in releases
        if old.engine != OBJECT or not is_settled:
            yield old


def refusal(lines: list[str]) -> Problem:
    shown = lines[:_SHOWN] + [f"and {len(lines) - _SHOWN} more"] * (len(lines) > _SHOWN)
    message = "\n  - ".join(["this change would uninstall:", *shown])
    ways = {_KEEP_OBJECT if line.endswith(_OBJECT_GOES) else _KEEP_RELEASE for line in lines}
    help = ". ".join(["--allow-removal accepts this", *sorted(ways)])
    return Problem(message, help=help, kind="removal")


def kept_on_fleet(before: list[Installed], after: list[Installed]) -> list[Problem]:
    """Fleet's agent finds what it has missed in a sweep, which such a release brings to an end."""
    protected = [each for each in before if each.protected and each.engine == "fleet"]
    going_on = {(each.namespace, each.release, each.where) for each in after} if protected else ()
    kept = [
        each
        for each in protected
        if each.release != each.name and (each.namespace, each.release, each.where) not in going_on
    ]
    if not kept:
        return []
    releases = some(dict.fromkeys(each.release for each in kept))
    message = (
        f"Fleet keeps Helm's record of {releases}. While that is there, an agent that was offline "
        "during any removal may never carry it out"
    )
    first = kept[0]
    command = f"kubectl delete secret -n {first.namespace} -l owner=helm,name={first.release}"
    help = f"once the bundle is gone, delete each record on its cluster: {command}"
    return [Problem(message, None, help, "warning")]


def _describe(old: Installed) -> str:
    if old.engine == OBJECT:
        return f"the {old.name.replace('/', ' ', 1)} of {old.service} (release {old.release})"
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
