"""Say what a change would uninstall, from what two locks list as installed."""

from gitopsmith import engines
from gitopsmith.engines.engine import Engine
from gitopsmith.engines.tree import OBJECT, Installed
from gitopsmith.output.losses import Loss

OBJECT_GOES = "it leaves that release, which can delete it with all that it holds"
_KEEP_RELEASE = "To keep the workloads, first push `protect: true` to the deployed branch"


def removed(before: list[Installed], after: list[Installed], is_pushed: bool = True) -> list[Loss]:
    """The releases that are uninstalled, and the listed objects that leave the other releases.

    `is_pushed` says that `before` is known to have reached the clusters.
    """
    gone = leaving(before, after)
    if not gone:
        return []
    successors: dict[tuple[str, str], list[Installed]] = {}
    for new in after:
        if new.engine != OBJECT:
            successors.setdefault((new.service, new.entry), []).append(new)
    uninstalled = {(old.service, old.release, old.where) for old in gone if old.engine != OBJECT}

    losses = []
    for old in gone:
        if old.engine != OBJECT:
            candidates = successors.get((old.service, old.entry), [])
            losses.append(_release_loss(old, candidates, is_pushed))
        elif not old.protected and (old.service, old.release, old.where) not in uninstalled:
            losses.append(_object_loss(old))
    return losses


def leaving(before: list[Installed], after: list[Installed]) -> list[Installed]:
    unchanged = set(after)
    changed = [old for old in before if old not in unchanged]
    staying = {new.identity for new in after} if changed else ()
    return [old for old in changed if old.identity not in staying]


def key_of(installed: Installed) -> str:
    """The key of the loss of something that a lock lists."""
    service, entry, namespace = installed.service, installed.entry, installed.namespace
    if installed.engine == OBJECT:
        return object_key(service, entry, namespace, installed.name)
    if service == "-":
        return f"root {namespace} {installed.name}"
    return release_key(service, entry, namespace, installed.release)


def release_key(service: str, entry: str, namespace: str, release: str) -> str:
    """The key of the loss of a release. The service and the entry are named as installed."""
    return f"release {service} {entry} {namespace} {release}"


def object_key(service: str, entry: str, namespace: str, store: str) -> str:
    """The key of the loss of an object. `store` is its name in the lock."""
    return f"object {service} {entry} {namespace} {store}"


def way_to_keep_object() -> str:
    known = [engine for engine in engines.every().values() if engine.keeping_annotation]
    annotations = ", or ".join(f"`{x.keeping_annotation}` on {x.title}" for x in known)
    return f"To keep an object, first push it to the deployed branch with {annotations}"


def describe_store(store: str, service: str, release: str) -> str:
    """`StatefulSet/db/data` gives `the claims data of the StatefulSet db of ...`."""
    kind, name, *template = store.split("/", 2)
    claims = f"the claims {template[0]} of " if template else ""
    return f"{claims}the {kind.partition('.')[0]} {name} of {service} (release {release})"


def _object_loss(old: Installed) -> Loss:
    what = describe_store(old.name, old.service, old.release)
    return Loss(key_of(old), old.service, old.entry, what, OBJECT_GOES, way_to_keep_object())


def _release_loss(old: Installed, successors: list[Installed], is_pushed: bool) -> Loss:
    if old.service == "-":
        kind = engine.root_kind if (engine := _engine_of(old)) else "root"
        what = f"the {kind} {old.name} in {old.namespace}"
    else:
        what = f"{old.service} (release {old.release} in {old.namespace})"
    key, reason = key_of(old), _reason(old, successors)
    if not old.protected:
        return Loss(key, old.service, old.entry, what, reason, _KEEP_RELEASE)
    reason += "; it is protected, so its workloads stay"
    if not is_pushed:
        reason += ", if `protect` has been pushed"
    return Loss(key, old.service, old.entry, what, reason)


def _engine_of(installed: Installed) -> Engine | None:
    """A lock may name any engine, and one with a layout: `argocd-applications`."""
    return engines.every().get(installed.engine.partition("-")[0])


def _reason(old: Installed, candidates: list[Installed]) -> str:
    if not candidates:
        return "it is no longer deployed there"
    new = max(candidates, key=lambda each: sum(map(str.__eq__, each.identity, old.identity)))
    if new.engine != old.engine:
        return f"the engine or layout changes from {old.engine} to {new.engine}"
    if old.service == "-" or (new.name != old.name and new.release != old.release):
        return "it is gone, or has a new name"
    kind = engine.part_kind if (engine := _engine_of(old)) else "name"
    fields = {"where": "cluster", "namespace": "namespace", "release": "release", "name": kind}
    return ", ".join(
        f"its {label} changes from {getattr(old, key)} to {getattr(new, key)}"
        for key, label in fields.items()
        if getattr(old, key) != getattr(new, key)
    )
