"""`gitopsmith outdated`."""

from pathlib import Path

import click

from gitopsmith.cli.options import reads_spec
from gitopsmith.cli.progress import progress
from gitopsmith.cli.terminal import paint, print_json, report
from gitopsmith.cli.viewing import load_concealed
from gitopsmith.problems.problem import Problems


@click.command()
@reads_spec
@click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", help="Default: text."
)
def outdated(spec: Path | None, engine: str | None, form: str) -> None:
    """Show each remote chart's version on each stage, and the newest that its repo has.

    It exits 1 only if a repo cannot be read.
    """
    from gitopsmith.commands.views.outdated import as_text, look_up, remote_charts

    estate, problems = load_concealed(spec, engine), Problems()
    charts = remote_charts(estate)
    with progress("Asking the repos", len(charts)) as advance:
        look_up(charts, problems, advance)
    report(problems)
    if form == "json":
        print_json([each.as_data() for each in charts])
    else:
        head, *lines = as_text(charts, estate.spec)
        click.echo("\n".join([paint(head, bold=True), *lines]))
    raise SystemExit(1 if problems.failed else 0)
