"""The two sides of a diff: the spec as it is, and as a commit holds it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from gitopsmith import engines, pipeline
from gitopsmith.errors import GitopsmithError, Problem, Problems
from gitopsmith.output.lock import LOCK, Lock
from gitopsmith.resolve.estate import Estate
from gitopsmith.source import Source
from gitopsmith.views.diff import Side


def old_side(source: Source, file_name: str, revision: str, engine: str | None) -> Side | None:
    """None where the revision has no spec. Its warnings are history, and are left out."""
    if source.kind(file_name) is None:
        return None
    try:
        estate = pipeline.resolve(source, file_name, Problems(), engine)
        return Side(estate, engines.build(estate, Problems(), _pins(estate)).installed)
    except GitopsmithError as failure:
        errors = (each for each in failure.problems if each.severity == "error")
        marked = (replace(each, message=f"at {revision}: {each.message}") for each in errors)
        help = "compare with a commit in which it is valid"
        raise GitopsmithError(
            *marked, Problem(f"the spec at {revision} is not valid", help=help)
        ) from None


def new_side(source: Source, file_name: str, problems: Problems, engine: str | None) -> Side:
    """Raises whatever `generate` would refuse in the spec."""
    estate = pipeline.resolve(source, file_name, problems, engine)
    installed = engines.build(estate, problems, _pins(estate)).installed
    problems.raise_errors()
    return Side(estate, installed)


def _pins(estate: Estate) -> dict[str, str]:
    """The names of bundles may depend on what the lock file remembers."""
    path = f"{estate.spec.project.path}/{LOCK}"
    with suppress(GitopsmithError):
        return Lock.parse(estate.spec.source.read(path), path).pins
    return {}
