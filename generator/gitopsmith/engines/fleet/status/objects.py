"""What Fleet's objects say of themselves."""

import re

from msgspec import field

from gitopsmith.engines.observing import READY, Progression, State
from gitopsmith.problems.problem import some
from gitopsmith.system.kubectl import Condition, LiveFields, Metadata, message_of

# The agent retries these by itself: a dependency, and the values that another bundle brings.
_WAITING = re.compile(
    r"dependent bundle|no bundles matching"
    r'|is missing from configmap \S+-values|configmaps "\S+-values\S*" not found'
)


class Labelled(LiveFields, frozen=True):
    metadata: Metadata

    def label(self, name: str) -> str:
        return self.metadata.labels.get(f"fleet.cattle.io/{name}", "")


class _Progress(LiveFields, frozen=True):
    observed_generation: int = 0
    commit: str = ""
    git_job_status: str = ""
    conditions: list[Condition] | None = None


class LiveGitRepo(Labelled, frozen=True):
    status: _Progress = _Progress()

    @property
    def failure(self) -> str:
        conditions = self.status.conditions
        found = message_of(conditions, "GitPolling", "False")
        found = found or message_of(conditions, "Stalled", "True")
        found = found or message_of(conditions, "Accepted", "False")
        return found and f"the GitRepo {self.metadata.name} fails: {found}"


class LiveBundle(Labelled, frozen=True):
    status: _Progress = _Progress()

    @property
    def failure(self) -> str:
        """An error in finding its targets shows on no BundleDeployment."""
        errors = (each for each in self.status.conditions or () if each.reason == "Error")
        return next((each.message for each in errors), "")


class _Summary(LiveFields, frozen=True):
    error: bool = False
    message: list[str] | None = None


class _Resource(LiveFields, frozen=True):
    kind: str = ""
    name: str = ""
    missing: bool = False
    delete: bool = False
    summary: _Summary = _Summary()

    def __str__(self) -> str:
        state = " is missing" if self.missing else " is extra" if self.delete else ""
        said = "".join(f": {each}" for each in self.summary.message or ())
        return f"{self.kind} {self.name}{state}{said}"


class _Wanted(LiveFields, frozen=True):
    id: str = field(default="", name="deploymentID")
    staged: str = field(default="", name="stagedDeploymentID")


class _Applied(LiveFields, frozen=True):
    id: str = field(default="", name="appliedDeploymentID")
    ready: bool = False
    non_modified: bool = False
    non_ready_status: list[_Resource] = []
    modified_status: list[_Resource] = []
    conditions: list[Condition] | None = None


class BundleDeployment(Labelled, frozen=True):
    spec: _Wanted = _Wanted()
    status: _Applied = _Applied()

    @property
    def verdict(self) -> Progression:
        """Given that it is made from the right commit."""
        spec, status = self.spec, self.status
        if spec.id != spec.staged:
            return Progression("behind", "it is paused, or waits for its turn in a rollout")
        if status.id != spec.id:
            error = message_of(status.conditions, "Deployed", "False")
            state: State = "failed" if error and not _WAITING.search(error) else "progressing"
            return Progression(state, error or "the cluster's agent has not applied it yet")
        if error := message_of(status.conditions, "Installed", "False"):
            return Progression("failed", error)
        if not status.ready:
            has_failed = any(each.summary.error for each in status.non_ready_status)
            said = some(map(str, status.non_ready_status))
            said = said or message_of(status.conditions, "Monitored", "False")
            return Progression(
                "failed" if has_failed else "progressing", said or "it is not ready yet"
            )
        if not status.non_modified:
            return Progression(
                "drifted", f"not as in git: {some(map(str, status.modified_status))}"
            )
        return READY
