"""`gitopsmith eject`."""

import os
import shlex
from pathlib import Path

import click

from gitopsmith.cli.init import print_plan
from gitopsmith.cli.options import output_folder, reads_spec
from gitopsmith.cli.terminal import report, say
from gitopsmith.problems.problem import Problems


@click.command()
@reads_spec
@output_folder("As for generate.")
def eject(spec: Path | None, engine: str | None, output: Path | None) -> None:
    """Leave a tree to keep by hand, with the same services."""
    from gitopsmith import pipeline
    from gitopsmith.commands.scaffold import eject as scaffolding

    path, problems = pipeline.find_spec(spec), Problems()
    change, plan, unused = scaffolding.eject(path, output, problems, engine)
    report(problems)
    print_plan(plan)
    say(f"{change.folder.name}/ is yours to edit now, and holds all that is deployed.")
    if unused:
        say("An edit to these files no longer deploys anything. Unless you need them, run:")
        say(f"  rm -r {shlex.join(os.path.relpath(path.parent / name) for name in unused)}")
    say(f"After you push, run: {change.tree.manual_steps['bootstrap/']}")
