from pathlib import Path
from typing import BinaryIO

import click

from gitopsmith.cli.existing import clusters_option, repo_argument, say_notes, scans
from gitopsmith.cli.terminal import print_json


@click.command()
@repo_argument
@clusters_option
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
def inspect(folder: Path, clusters: BinaryIO | None, form: str) -> None:
    """Describe what any Fleet or Argo CD repo deploys."""
    from gitopsmith.errors import printable
    from gitopsmith.lint.run import scanners
    from gitopsmith.secrecy.text import hide

    scanned = scans(folder, clusters)
    found = scanned.items()
    if form == "json":
        print_json({engine: scanners()[engine].describe(scan) for engine, scan in found})
    else:
        text = "\n\n".join(scanners()[engine].as_text(scan) for engine, scan in found)
        click.echo("\n".join(map(printable, hide(text).split("\n"))))
    say_notes(scanned)
