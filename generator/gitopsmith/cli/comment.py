"""`gitopsmith comment`."""

import os
from dataclasses import replace
from typing import TextIO

import click

from gitopsmith.cli.terminal import report, say
from gitopsmith.problems.problem import GitopsmithError


@click.command()
@click.argument("file", type=click.File(encoding="utf-8-sig", errors="replace"))
def comment(file: TextIO) -> None:
    """In CI: keep FILE as our one comment on the pull or merge request.

    It also goes to the job's summary, or else its log. So the exit code is 0 without a comment too.
    """
    from gitopsmith.system.forge import keep_comment

    text = file.read()
    with click.open_file(os.environ.get("GITHUB_STEP_SUMMARY") or "-", "a", "utf-8") as summary:
        summary.write(text)
    try:
        say(keep_comment(text))
    except GitopsmithError as failure:
        (problem,) = failure.problems
        message = f"only the job has the report, and no comment does: {problem.message}"
        report([replace(problem, message=message, severity="warning")])
