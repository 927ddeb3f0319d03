from pathlib import Path
from typing import BinaryIO

import click

from gitopsmith.cli.existing import clusters_option, repo_argument, say_notes, scans
from gitopsmith.cli.findings import ignore_option, ignored_rules
from gitopsmith.cli.terminal import highlighted, print_json, say


@click.command()
@repo_argument
@clusters_option
@ignore_option
@click.option("--format", "form", type=click.Choice(["text", "json", "sarif"]), default="text")
def lint(folder: Path, clusters: BinaryIO | None, ignore: tuple[str, ...], form: str) -> None:
    """Check any Fleet or Argo CD repo for what will go wrong."""
    from gitopsmith.findings import formats
    from gitopsmith.lint import run

    ignored = ignored_rules(ignore, (rule.name for rule in run.all_rules()))
    scanned = scans(folder, clusters)
    findings = run.findings(scanned, ignored)
    if form == "text":
        for finding in findings:
            click.echo(f"{highlighted(formats.as_problem(finding))}\n")
    elif form == "json":
        print_json(formats.as_json(findings))
    else:
        print_json(formats.as_sarif(findings, folder))
    say_notes(scanned)
    say(f"{formats.tally(findings)}.")
    if findings:
        raise SystemExit(1)
