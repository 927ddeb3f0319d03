"""`gitopsmith eject`."""

from pathlib import Path

import click

from gitopsmith.cli.init import print_plan
from gitopsmith.cli.options import output_folder, reads_spec
from gitopsmith.cli.terminal import report, say
from gitopsmith.errors import Problems


@click.command()
@reads_spec
@output_folder("As for generate.")
def eject(spec: Path | None, engine: str | None, output: Path | None) -> None:
    """Leave a tree to keep by hand, with the same services."""
    from gitopsmith import pipeline
    from gitopsmith.scaffold import eject as scaffolding

    path, problems = pipeline.find_spec(spec), Problems()
    change, plan = scaffolding.eject(path, output, problems, engine)
    report(problems)
    print_plan(plan)
    name = change.folder.name
    say(f"{name}/ is yours to edit now. It needs neither {path.name} nor the files that it names.")
    say(f"After you push, run: {change.tree.manual_steps['bootstrap/']}")
