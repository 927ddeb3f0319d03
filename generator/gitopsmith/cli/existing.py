"""What the commands that read an existing repo share."""

from __future__ import annotations

import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from gitopsmith.cli.options import Command
from gitopsmith.cli.terminal import say

if TYPE_CHECKING:
    from gitopsmith.engines.inventory import Inventory
    from gitopsmith.engines.scanning.repo import ExistingRepo
    from gitopsmith.engines.scanning.scanner import Scanned

_EXISTING = click.Path(exists=True, file_okay=False, path_type=Path)
_repo_argument = click.argument("folder", metavar="DIR", type=_EXISTING)
_clusters_option = click.option(
    "--clusters",
    type=click.File("rb"),
    metavar="FILE",
    help="Your clusters, as `kubectl get -o yaml` prints them; - reads standard input.",
)


def reads_repo(command: Command) -> Command:
    """Adds the arguments that `opened` takes."""
    help = "A file of values for the chart of --root. Repeatable."
    command = click.option("--values", multiple=True, metavar="FILE", help=help)(command)
    help = "Where an installation starts: a file, a folder, a kustomization or a chart in DIR."
    command = click.option("--root", metavar="PATH", help=help)(command)
    return _repo_argument(_clusters_option(command))


def opened(
    command: list[str],
    folder: Path,
    clusters: BinaryIO | None,
    root: str | None,
    values: tuple[str, ...],
    name: str | None = None,
    sees_ignored: bool = True,
) -> tuple[ExistingRepo, Inventory]:
    """`command` has the words before the options. `name` is a GitRepo, an Application or a file."""
    from gitopsmith.engines.inventory import Inventory, read_inventory
    from gitopsmith.engines.scanning.repo import ExistingRepo
    from gitopsmith.engines.scanning.root import Root
    from gitopsmith.render.offline import Offline
    from gitopsmith.system.source import WorkTree

    _check_root(root, name, values)
    inventory, export = Inventory(), getattr(clusters, "name", "-")
    if clusters:
        inventory = read_inventory(clusters.read(), export)
        command = [*command, "--clusters", "-" if export == "<stdin>" else export]
    given = root or name or ""
    inside, top = Path(os.path.abspath(folder / given)), os.path.abspath(folder)
    if inside.is_relative_to(top) and (inside.exists() if root else inside.is_file()):
        root, name = inside.relative_to(top).as_posix(), None
    elif Path(given).is_file():  # the GitRepos of a repo may lie in another
        outside = read_inventory(Path(given).read_bytes(), given).gitrepos
        inventory, root, name = replace(inventory, gitrepos=outside), None, given
    start = Root(root or "", values, name or "", shlex.join(["gitopsmith", *command]))
    if sees_ignored:
        return ExistingRepo(WorkTree(folder), start, Offline()), inventory
    from gitopsmith.commands.importing.provenance import WithoutIgnored

    return ExistingRepo(WithoutIgnored(folder, (start.path, *values)), start, Offline()), inventory


def _check_root(root: str | None, name: str | None, values: tuple[str, ...]) -> None:
    if "" in (root, name) or (root and name) or (values and not root):
        raise click.UsageError("give one --root PATH, and --values only with that")


def say_notes(scanned: dict[str, Scanned]) -> None:
    for scan in scanned.values():
        for note in scan.notes:
            say(f"note: {note}")
