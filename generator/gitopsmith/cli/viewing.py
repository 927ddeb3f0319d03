"""What the commands share that only look at a spec."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from gitopsmith.cli.terminal import report
from gitopsmith.problems.problem import Problems

if TYPE_CHECKING:
    from gitopsmith.resolve.estate import Estate


def load_concealed(spec: Path | None, engine: str | None) -> Estate:
    """The resolved spec less the secrets that `generate` refuses, with its warnings printed."""
    from gitopsmith.commands.views.concealed import resolve_concealed
    from gitopsmith.pipeline import find_spec

    problems = Problems()
    estate = resolve_concealed(find_spec(spec), problems, engine)
    report(problems)
    return estate
