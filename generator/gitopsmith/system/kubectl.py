"""Read objects through the user's own kubectl. Nothing here can change a cluster."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from gitopsmith.base import limits
from gitopsmith.problems.problem import GitopsmithError, Problem, error
from gitopsmith.system import programs

T = TypeVar("T")

NO_ACCESS = "no-access"  # the kind of that problem
_LARGEST_ANSWER = 2048 * limits.MIB
_FAILED = "kubectl failed"


class LiveFields(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """The part of an object that we read. All other fields are skipped, and never held."""


class Owner(LiveFields, frozen=True):
    kind: str = ""
    name: str = ""


class Metadata(LiveFields, frozen=True):
    name: str = ""
    namespace: str = ""
    generation: int = 0
    labels: dict[str, str] = {}
    owner_references: list[Owner] = []


class Condition(LiveFields, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class _List(msgspec.Struct, Generic[T]):
    items: list[T]


def message_of(conditions: Sequence[Condition] | None, type: str, status: str) -> str:
    """The message of the condition with this type and status. Empty if there is none."""
    for condition in conditions or ():
        if (condition.type, condition.status) == (type, status):
            return condition.message or f"{type} is {status}"
    return ""


class Kubectl:
    """Reads the cluster of one context. `engine` is the title of what should run there."""

    def __init__(self, context: str | None, engine: str) -> None:
        self._flags = [] if context is None else [f"--context={context}"]
        self._engine = engine
        self.where = "the current context" if context is None else f"the context {context}"
        if context == "":
            raise error("--context is empty", help="name one, or leave it out")

    def get(self, shape: type[T], resource: str, namespace: str = "", labels: str = "") -> list[T]:
        """The objects of a resource in one namespace, or else in all."""
        command = ["kubectl", "get", resource, *self._flags, "-o", "json"]
        command += ["-n", namespace] if namespace else ["--all-namespaces"]
        command += ["-l", labels] if labels else []
        try:
            answer = programs.run(command, Path.cwd(), _FAILED, None, most=_LARGEST_ANSWER)
        except GitopsmithError as failure:
            raise GitopsmithError(self._explained(failure.problems[0], resource)) from None
        listing: Any = _List
        try:
            items: list[T] = msgspec.json.decode(answer, type=listing[shape]).items
        except msgspec.DecodeError as failure:
            raise error(f"kubectl did not answer with a list of {resource}: {failure}") from None
        return items

    def _explained(self, problem: Problem, resource: str) -> Problem:
        if not problem.message.startswith(f"{_FAILED}:\n"):
            return problem
        said = problem.message.splitlines()[-1]  # the lines before it are those of retries
        choose = "`kubectl config get-contexts` lists the contexts, and --context names one"
        if re.search("context .*(does not exist|not found)", said):
            return Problem(f"kubectl does not know {self.where}:\n{said}", help=choose)
        if "have a resource type" in said:
            help = f"name the cluster where {self._engine} itself runs: {choose}"
            return Problem(f"the cluster of {self.where} has no {self._engine}:\n{said}", help=help)
        if re.search("(?i)forbidden|unauthorized|logged in|credentials|username", said):
            message = f"no access to {resource} in {self.where}:\n{said}"
            return Problem(message, help="log in as someone who may list those", kind=NO_ACCESS)
        return Problem(f"cannot reach the cluster of {self.where}:\n{said}", help=choose)
