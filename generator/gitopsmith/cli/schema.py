"""`gitopsmith schema`."""

import click

from gitopsmith.cli.terminal import print_json


@click.command()
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from gitopsmith.engines import spec_format

    print_json(spec_format().json_schema())
