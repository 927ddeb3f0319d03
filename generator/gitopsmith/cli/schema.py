"""`gitopsmith schema`."""

from __future__ import annotations

import click

from gitopsmith.cli.terminal import print_json


@click.command()
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from gitopsmith.spec.format import json_schema

    print_json(json_schema())
