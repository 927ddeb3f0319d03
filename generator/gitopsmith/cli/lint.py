"""`gitopsmith lint`."""

from pathlib import Path
from typing import Any

import click

from gitopsmith.cli.existing import opened, reads_repo, say_notes
from gitopsmith.cli.findings import ignore_option, ignored_rules
from gitopsmith.cli.progress import stages
from gitopsmith.cli.terminal import highlighted, print_json, say


@click.command()
@reads_repo
@ignore_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "sarif"]),
    default="text",
    help="Default: text.",
)
def lint(folder: Path, ignore: tuple[str, ...], form: str, **where: Any) -> None:
    """Check any Fleet or Argo CD repo for what will go wrong."""
    from gitopsmith.commands import lint as run
    from gitopsmith.problems import formats

    ignored = ignored_rules(ignore, (rule.name for rule in run.all_rules()))
    with stages() as begin:
        begin("Reading the repo")
        scanned = run.scan_all(*opened(["lint", str(folder)], folder, **where))
        begin("Checking the rules")
        findings = run.findings(scanned, ignored)
    if form == "text":
        for finding in findings:
            click.echo(highlighted(formats.as_problem(finding)))
            click.echo(f"  {formats.manual_line(finding)}\n")
    elif form == "json":
        print_json(formats.as_json(findings))
    else:
        print_json(formats.as_sarif(findings, folder))
    say_notes(scanned)
    if form == "text" and (note := formats.drowning_out(findings)):
        say(f"note: {note}")
    is_whole = all(each.is_whole for each in scanned.values())
    say(formats.tally(findings) + ("." if is_whole else " in what could be read."))
    if findings:
        raise SystemExit(1)
