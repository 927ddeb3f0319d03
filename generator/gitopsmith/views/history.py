"""The two sides of a diff: the spec as it is, and as a commit holds it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from gitopsmith import engines, pipeline
from gitopsmith.errors import GitopsmithError, Problem, Problems
from gitopsmith.output.lock import LOCK, pins_in
from gitopsmith.resolve.estate import Estate
from gitopsmith.source import Source
from gitopsmith.views.diff import Side


def old_side(source: Source, file_name: str, revision: str, engine: str | None) -> Side | None:
    """None where the revision has no spec. Its warnings are history, and are left out."""
    if source.kind(file_name) is None:
        return None
    with blamed_on(revision):
        estate = pipeline.resolve(source, file_name, Problems(), engine)
        return Side(estate, engines.build(estate, Problems(), _pins(estate)).installed)


@contextmanager
def blamed_on(revision: str) -> Iterator[None]:
    """An error in an old file must not send anyone looking through today's."""
    try:
        yield
    except GitopsmithError as failure:
        errors = (each for each in failure.problems if each.severity == "error")
        marked = (replace(each, message=f"at {revision}: {each.message}") for each in errors)
        help = "name a commit without these errors"
        summary = Problem(f"cannot compare with {revision}", help=help)
        raise GitopsmithError(*marked, summary) from None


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
        return pins_in(estate.spec.source.read(path))
    return {}
