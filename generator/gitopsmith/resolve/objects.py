"""What a manifest may hold, but a cluster would not get."""

import re
from functools import cache

from gitopsmith.base import meter
from gitopsmith.kube.object import HELM_HOOK
from gitopsmith.problems.problem import Problem, Problems
from gitopsmith.resolve.scalars import NUMBER, Scalars
from gitopsmith.resolve.value import Value
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.references import KeyPath
from gitopsmith.spec.shape import describe

BUILT_IN_API = re.compile(r"((apps|batch)/)?v\d\w*")
_EVENTS = ("install", "upgrade", "rollback", "delete")
KNOWN_HOOKS = {"test", "test-success", *(f"{x}-{y}" for x in ("pre", "post") for y in _EVENTS)}


class Objects:
    """Checks each object once, however many clusters get it."""

    def __init__(self, scalars: Scalars, mistakes: Mistakes, problems: Problems) -> None:
        self._scalars, self._mistakes, self._problems = scalars, mistakes, problems
        self._unknown_hook = cache(_unknown_hook)
        self._numbers_for_text = cache(_numbers_for_text)

    def checked(self, body: Value, **on: str) -> Value:
        """The object with its image tags as text. Each fault in it is reported."""
        body, misreadings = self._scalars.settle(body)
        if problem := self._unknown_hook(body):
            self._problems.add(problem, **on)
        numbers = self._numbers_for_text(body)
        for leaf, path in numbers.items():
            self._report_number(leaf, path, body, on)
        for misreading in misreadings:
            # No chart prints an object's numbers, and one error is enough for a scalar.
            if misreading.kind != NUMBER and misreading.leaf not in numbers:
                self._scalars.report(misreading, **on)
        return body

    def _report_number(self, leaf: Value, path: KeyPath, body: Value, on: dict[str, str]) -> None:
        field = text_field(path, holds_data=True)
        message = f"Kubernetes takes only text in {field}, and this is {describe(leaf.data)}"
        help = "put it in quotes"
        is_own_field = path[0] == "metadata" or BUILT_IN_API.fullmatch(body.at("apiVersion").data)
        if is_own_field:
            self._mistakes.refuse("number-for-text", message, leaf.place, help, **on)
        else:  # a custom resource may give these names another meaning
            self._mistakes.refuse_unless_allowed(NUMBER, message, leaf.place, help, **on)


def hooks_in(annotation: str) -> set[str]:
    return {each.strip().lower() for each in annotation.split(",")}


def _unknown_hook(body: Value) -> Problem | None:
    """Manifests travel as a chart, and Helm leaves such an object out without failing."""
    annotations = body.at("metadata", "annotations").data
    hook = annotations.get(HELM_HOOK) if isinstance(annotations, dict) else None
    if hook and isinstance(hook.data, str) and (unknown := hooks_in(hook.data) - KNOWN_HOOKS):
        message = f"Helm would leave this object out: it does not know the hook {min(unknown)!r}"
        return Problem(message, hook.place, "remove the annotation")
    return None


def _numbers_for_text(body: Value) -> dict[Value, KeyPath]:
    """The numbers and booleans that stand where Kubernetes takes only text."""
    meter.charge(body.size // 16)
    holds_data = body.at("apiVersion").data == "v1"  # a ConfigMap or a Secret
    return {
        leaf: path
        for path, leaf in body.leaves()
        if isinstance(leaf.data, int | float) and text_field(path, holds_data)
    }


def text_field(path: tuple[str, ...], holds_data: bool) -> str | None:
    """The name of the field, if Kubernetes takes only text there. List positions are steps."""
    match path:
        case ("data" | "stringData" as field, _) if holds_data:
            return field
        case (*_, "metadata", "labels" | "annotations" as field, _):
            return field
        case (*_, "containers" | "initContainers", _, "command" | "args" as field, _):
            return field
        case (*_, "containers" | "initContainers", _, "env", _, "value"):
            return "env"
    return None
