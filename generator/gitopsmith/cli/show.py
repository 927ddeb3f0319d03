"""`gitopsmith show`."""

from __future__ import annotations

from pathlib import Path

import click

from gitopsmith.cli.options import load_estate, reads_spec
from gitopsmith.cli.terminal import print_json


@click.command()
@reads_spec
@click.argument("service", required=False)
@click.option("--cluster", metavar="C", help="Only this cluster.")
@click.option("--format", type=click.Choice(["text", "json"]), default="text")
def show(
    spec: Path | None, engine: str | None, service: str | None, cluster: str | None, format: str
) -> None:
    """Show what each cluster gets."""
    from gitopsmith.views.data import as_data, select
    from gitopsmith.yaml.write import dump

    data = as_data(select(load_estate(spec, engine), service, cluster))
    if format == "json":
        print_json(data)
    else:
        click.echo(dump(data), nl=False)
