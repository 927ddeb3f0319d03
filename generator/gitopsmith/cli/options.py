"""The options of every command that reads a spec."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gitopsmith.cli.terminal import report
from gitopsmith.errors import Problems

if TYPE_CHECKING:
    from gitopsmith.resolve.estate import Estate

Command = TypeVar("Command", bound=Callable[..., Any])


def reads_spec(command: Command) -> Command:
    """Adds the arguments `spec` and `engine`."""
    command = click.option(
        "--engine", type=click.Choice(["fleet", "argocd"]), help="Instead of project.engine."
    )(command)
    return click.option(
        "-f",
        "--file",
        "spec",
        type=click.Path(path_type=Path),
        metavar="SPEC",
        help="The spec. Default: gitopsmith.yaml, here or in a parent folder.",
    )(command)


def load_estate(spec: Path | None, engine: str | None) -> Estate:
    """The resolved spec, with its warnings printed."""
    from gitopsmith import pipeline

    problems = Problems()
    estate = pipeline.resolve_file(pipeline.find_spec(spec), problems, engine)
    report(problems)
    return estate
