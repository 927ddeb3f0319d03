"""Fields of an object where Kubernetes takes only text, and refuses a bare port or `true`."""

from __future__ import annotations

from gitopsmith import meter
from gitopsmith.errors import Problem
from gitopsmith.resolve.value import Value
from gitopsmith.spec.shape import describe


def not_text(body: Value) -> list[Problem]:
    """Only warnings, since a custom resource may give these names another meaning."""
    meter.charge(body.size // 16)
    holds_data = body.at("apiVersion").data == "v1"  # a ConfigMap or a Secret
    problems = []
    for path, leaf in body.leaves():
        if isinstance(leaf.data, int | float) and (field := _text_field(path, holds_data)):
            message = f"Kubernetes takes only text in {field}, and this is {describe(leaf.data)}"
            problems.append(Problem(message, leaf.place, "put it in quotes", "warning"))
    return problems


def _text_field(path: tuple[str, ...], holds_data: bool) -> str | None:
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
