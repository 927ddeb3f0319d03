"""What the commands that read an existing repo share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from gitopsmith.cli.terminal import say

if TYPE_CHECKING:
    from gitopsmith.engines.inventory import Inventory
    from gitopsmith.engines.scanning.scanner import Scanned

_EXISTING = click.Path(exists=True, file_okay=False, path_type=Path)
repo_argument = click.argument("folder", metavar="DIR", type=_EXISTING)
clusters_option = click.option(
    "--clusters",
    type=click.File("rb"),
    metavar="FILE",
    help="Your clusters, as `kubectl get -o yaml` prints them; - reads standard input.",
)


def inventory(clusters: BinaryIO | None) -> Inventory:
    from gitopsmith.engines.inventory import Inventory, read_inventory

    name = getattr(clusters, "name", "-")
    return read_inventory(clusters.read(), name) if clusters else Inventory()


def scans(folder: Path, clusters: BinaryIO | None) -> dict[str, Scanned]:
    from gitopsmith.lint.run import scan_all
    from gitopsmith.source import WorkTree

    return scan_all(WorkTree(folder), inventory(clusters))


def say_notes(scanned: dict[str, Scanned]) -> None:
    for scan in scanned.values():
        for note in scan.notes:
            say(f"note: {note}")
