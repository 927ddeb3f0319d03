from pathlib import Path
from typing import Any

import click

from gitopsmith.cli.existing import opened, reads_repo, say_notes
from gitopsmith.cli.terminal import print_json


@click.command()
@reads_repo
@click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", help="Default: text."
)
def inspect(folder: Path, form: str, **where: Any) -> None:
    """Describe what any Fleet or Argo CD repo deploys."""
    from gitopsmith.commands.lint import scan_all, scanners
    from gitopsmith.problems.problem import printable
    from gitopsmith.problems.secrecy.text import hide

    scanned = scan_all(*opened(["inspect", str(folder)], folder, **where))
    found = scanned.items()
    if form == "json":
        print_json({engine: scanners()[engine].describe(scan) for engine, scan in found})
    else:
        text = "\n\n".join(scanners()[engine].as_text(scan) for engine, scan in found)
        click.echo("\n".join(map(printable, hide(text).split("\n"))))
    say_notes(scanned)
