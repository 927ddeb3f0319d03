"""What Argo CD's objects say of themselves."""

import msgspec

from gitopsmith.base.trees import Map
from gitopsmith.engines.observing import READY, Progression, RegisteredCluster
from gitopsmith.problems.problem import some
from gitopsmith.system.kubectl import Condition, LiveFields, Metadata, message_of


class _Health(LiveFields, frozen=True):
    status: str = ""
    message: str = ""


class Resource(LiveFields, frozen=True):
    kind: str = ""
    name: str = ""
    status: str = ""
    health: _Health = _Health()


class _Compared(LiveFields, frozen=True):
    sources: list[Map] = []


class Revisions(LiveFields, frozen=True):
    revision: str = ""
    revisions: list[str] = []

    def of_source(self, index: int) -> str:
        return self.revisions[index] if index < len(self.revisions) else self.revision


class _Sync(Revisions, frozen=True):
    status: str = ""
    compared_to: _Compared = _Compared()


class _SyncResult(Revisions, frozen=True):
    sources: list[Map] = []


class _Operation(LiveFields, frozen=True):
    phase: str = ""
    message: str = ""
    retry_count: int = 0
    sync_result: msgspec.Raw = msgspec.Raw(b"{}")  # it is large, and seldom needed

    @property
    def result(self) -> _SyncResult:
        return msgspec.json.decode(self.sync_result, type=_SyncResult)

    @property
    def has_failed(self) -> bool:
        """Generated Applications retry for ever, so theirs never end in a failure."""
        return self.phase in ("Failed", "Error") or (
            self.phase == "Running" and self.retry_count > 0
        )


class _Status(LiveFields, frozen=True):
    sync: _Sync = _Sync()
    health: _Health = _Health()
    conditions: list[Condition] = []
    operation_state: _Operation = _Operation()
    resources: list[Resource] = []


class LiveApplication(LiveFields, frozen=True):
    metadata: Metadata
    spec: Map = {}
    status: _Status = _Status()

    @property
    def error(self) -> str:
        """Why it cannot be compared with git."""
        errors = (x for x in self.status.conditions if x.type.endswith("Error"))
        return "; ".join(each.message for each in errors if each.type != "SyncError")

    @property
    def owner(self) -> str:
        return next(
            (x.name for x in self.metadata.owner_references if x.kind == "ApplicationSet"), ""
        )

    def verdict(self, was_synced: bool) -> Progression:
        """Given that it is compared with the right commit. `was_synced` says: with that one."""
        status, operation = self.status, self.status.operation_state
        if operation.has_failed and was_synced:
            return Progression("failed", operation.message)
        if operation.phase in ("Running", "Terminating"):
            return Progression("progressing", operation.message or "it is being synced")
        if status.sync.status != "Synced":
            differing = (x for x in status.resources if x.status == "OutOfSync")
            names = some(f"{each.kind} {each.name}" for each in differing)
            refusals = [each.message for each in status.conditions if each.type == "SyncError"]
            if was_synced:
                return Progression("drifted", f"not as in git: {names}")
            if refusals and not operation.has_failed:
                return Progression("failed", refusals[0])
            if "automated" in self.spec.get("syncPolicy", ()):
                return Progression(
                    "progressing", f"it is about to sync {names}; if not, sync it by hand"
                )
            return Progression("behind", f"it waits for a sync by hand, of {names}")
        return self._health

    @property
    def _health(self) -> Progression:
        health = self.status.health
        if health.status == "Healthy":
            return READY
        unwell = (x for x in self.status.resources if x.health.status not in ("", "Healthy"))
        said = some(f"{x.kind} {x.name}: {x.health.message or x.health.status}" for x in unwell)
        message = said or health.message or f"its health is {health.status or 'unknown'}"
        return Progression("failed" if health.status == "Degraded" else "progressing", message)


class _SetStatus(LiveFields, frozen=True):
    conditions: list[Condition] = []


class LiveApplicationSet(LiveFields, frozen=True):
    metadata: Metadata
    status: _SetStatus = _SetStatus()

    @property
    def error(self) -> str:
        return message_of(self.status.conditions, "ErrorOccurred", "True")


class _Address(LiveFields, frozen=True):
    """Of a cluster's Secret. Its credentials are not read."""

    name: bytes = b""
    server: bytes = b""


class _Annotated(Metadata, frozen=True):
    annotations: dict[str, str] = {}


class ClusterSecret(LiveFields, frozen=True):
    metadata: _Annotated
    data: _Address = _Address()

    @property
    def known(self) -> RegisteredCluster:
        name, server = (
            each.decode(errors="replace") for each in (self.data.name, self.data.server)
        )
        targets = name, server.rstrip("/"), f"{server.rstrip('/')}/"
        fields = self.metadata.labels, self.metadata.annotations
        return RegisteredCluster(name or server, "", tuple(filter(None, targets)), *fields)
