"""What a push would delete, by what two locks list, and how a user is asked about it."""

from collections.abc import Iterable
from typing import NamedTuple

from gitopsmith import engines
from gitopsmith.engines.installed import (
    Installed,
    InstalledObject,
    InstalledOnCluster,
    InstalledRelease,
    InstalledRoot,
    releases_in,
)
from gitopsmith.problems.problem import Problem, some

NOWHERE = "-"  # the entry of a loss that is on no cluster, and the service of a root's
_SHOWN = 40
_KEEP_RELEASE = "To keep the workloads, first push `protect: true` to the deployed branch"
_GONE = "it is no longer deployed there"
_RENAMED = "it is gone, or has a new name"


class Loss(NamedTuple):
    """Something that a push deletes on one cluster entry, and that --allow-removal accepts."""

    key: str  # names it in a record of what was accepted
    service: str
    entry: str
    what: str
    reason: str
    way_to_keep: str = ""
    where: str = ""  # if that is not the whole entry


def describe(losses: Iterable[Loss]) -> list[str]:
    """One line for each thing that goes, with the clusters that lose it."""
    clusters: dict[tuple[str, str], dict[str, None]] = {}
    for loss in losses:
        clusters.setdefault((loss.what, loss.reason), {})[loss.where or loss.entry] = None
    lines = []
    for (what, reason), names in clusters.items():
        where = "" if NOWHERE in names else f", on {some(names)}"
        lines.append(f"{what}{where}: {reason}")
    return lines


def refusal(
    losses: list[Loss],
    heading: str = "this change would uninstall:",
    way_to_accept: str = "--allow-removal accepts this",
) -> Problem:
    lines = describe(losses)
    if len(lines) > _SHOWN:
        lines[_SHOWN:] = [f"and {len(lines) - _SHOWN} more"]
    ways_to_keep = sorted({loss.way_to_keep for loss in losses} - {""})
    help = ". ".join([way_to_accept, *ways_to_keep])
    return Problem("\n  - ".join([heading, *lines]), help=help, kind="removal")


def removed(before: list[Installed], after: list[Installed], is_pushed: bool = True) -> list[Loss]:
    """The releases that are uninstalled, and the listed objects that leave the other releases.

    `is_pushed` says that `before` is known to have reached the clusters.
    """
    gone = leaving(before, after)
    if not gone:
        return []
    roots = [new for new in after if isinstance(new, InstalledRoot)]
    successors: dict[tuple[str, str], list[InstalledRelease]] = {}
    for new in releases_in(after):
        successors.setdefault((new.service, new.entry), []).append(new)
    uninstalled = {(old.service, old.release, old.where) for old in releases_in(gone)}

    losses = []
    for old in gone:
        if isinstance(old, InstalledRoot):
            losses.append(_root_loss(old, roots))
        elif isinstance(old, InstalledRelease):
            candidates = successors.get((old.service, old.entry), [])
            losses.append(_release_loss(old, candidates, is_pushed))
        elif not old.protected and (old.service, old.release, old.where) not in uninstalled:
            losses.append(object_loss(old.service, old.entry, old.namespace, old.release, old.name))
    return losses


def leaving(before: list[Installed], after: list[Installed]) -> list[Installed]:
    unchanged = set(after)
    changed = [old for old in before if old not in unchanged]
    staying = {new.identity for new in after} if changed else ()
    return [old for old in changed if old.identity not in staying]


def key_of(installed: InstalledOnCluster) -> str:
    """The key of the loss of something that a lock lists."""
    service, entry, namespace = installed.service, installed.entry, installed.namespace
    if isinstance(installed, InstalledObject):
        return _object_key(service, entry, namespace, installed.name)
    return release_key(service, entry, namespace, installed.release)


def release_key(service: str, entry: str, namespace: str, release: str) -> str:
    """The key of the loss of a release. The service and the entry are named as installed."""
    return f"release {service} {entry} {namespace} {release}"


def _object_key(service: str, entry: str, namespace: str, store: str) -> str:
    return f"object {service} {entry} {namespace} {store}"


def object_loss(service: str, entry: str, namespace: str, release: str, store: str) -> Loss:
    """The loss of an object that leaves its release. `store` is its name in the lock."""
    kind, name, *template = store.split("/", 2)
    claims = f"the claims {template[0]} of " if template else ""
    what = f"{claims}the {kind.partition('.')[0]} {name} of {service} (release {release})"
    reason = "it leaves that release, which can delete it with all that it holds"
    annotations = ", or ".join(
        f"`{engine.keeping_annotation}` on {engine.title}"
        for engine in engines.every().values()
        if engine.keeping_annotation
    )
    way_to_keep = f"To keep an object, first push it to the deployed branch with {annotations}"
    key = _object_key(service, entry, namespace, store)
    return Loss(key, service, entry, what, reason, way_to_keep)


def _root_loss(old: InstalledRoot, roots: list[InstalledRoot]) -> Loss:
    engine = engines.every().get(old.engine)  # a lock may name any
    what = f"the {engine.root_kind if engine else 'root'} {old.name} in {old.namespace}"
    if not roots:
        reason = _GONE
    elif roots[0].engine != old.engine:
        reason = f"the engine or layout changes from {old.engine} to {roots[0].engine}"
    else:
        reason = _RENAMED
    return Loss(f"root {old.namespace} {old.name}", NOWHERE, NOWHERE, what, reason, _KEEP_RELEASE)


def _release_loss(
    old: InstalledRelease, successors: list[InstalledRelease], is_pushed: bool
) -> Loss:
    what = f"{old.service} (release {old.release} in {old.namespace})"
    reason = _reason(old, successors) if successors else _GONE
    if not old.protected:
        return Loss(key_of(old), old.service, old.entry, what, reason, _KEEP_RELEASE)
    reason += "; it is protected, so its workloads stay"
    if not is_pushed:
        reason += ", if `protect` has been pushed"
    return Loss(key_of(old), old.service, old.entry, what, reason)


def _reason(old: InstalledRelease, successors: list[InstalledRelease]) -> str:
    """How a release differs from the likeliest of its successors."""
    new = max(successors, key=lambda other: sum(map(str.__eq__, other.identity, old.identity)))
    if new.installer != old.installer:
        return f"the engine or layout changes from {old.installer} to {new.installer}"
    if new.name != old.name and new.release != old.release:
        return _RENAMED
    engine = engines.every().get(old.engine)
    fields = [
        ("cluster", old.where, new.where),
        ("namespace", old.namespace, new.namespace),
        ("release", old.release, new.release),
        (engine.part_kind if engine else "name", old.name, new.name),
    ]
    return ", ".join(
        f"its {label} changes from {was} to {now}" for label, was, now in fields if was != now
    )
