"""`gitopsmith add`, `set` and `promote`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gitopsmith.cli.generate import print_change
from gitopsmith.cli.options import (
    complete_group,
    complete_layer,
    complete_service,
    reads_spec,
    writes_repo,
)
from gitopsmith.cli.terminal import paint, report, say
from gitopsmith.errors import some

if TYPE_CHECKING:
    from gitopsmith.edit.draft import Draft
    from gitopsmith.edit.effects import Move

_LAYER: dict[str, Any] = {"metavar": "GROUP_OR_CLUSTER", "shell_complete": complete_layer}


@click.group()
def add() -> None:
    """Add a cluster or a service to the spec, and regenerate."""


@add.command("cluster")
@click.argument("name")
@click.option(
    "--group",
    "groups",
    multiple=True,
    metavar="GROUP",
    shell_complete=complete_group,
    help="A group that it is in. Repeat it, lowest first.",
)
@click.option("--shared", multiple=True, metavar="KEY=VALUE", help="A shared value. Repeatable.")
@click.option("--target", metavar="NAME", help="The engine's name for it. Default: NAME.")
@reads_spec
@writes_repo
def _add_cluster(
    name: str, groups: tuple[str, ...], shared: tuple[str, ...], target: str | None, **options: Any
) -> None:
    """Add a cluster, and regenerate."""
    from gitopsmith.edit.add import add_cluster

    _run(lambda draft: add_cluster(draft, name, groups, shared, target), **options)


@add.command("service")
@click.argument("name")
@click.argument("settings", nargs=-1, metavar="[KEY=VALUE]...")
@click.option(
    "--chart",
    metavar="CHART",
    help="https://host/repo/NAME, oci://host/repo/NAME, GIT_URL//FOLDER, or a folder in this repo.",
)
@click.option("--version", metavar="VERSION", help="The chart's version, or its git ref.")
@click.option("--only", multiple=True, help="Deploy it only there. Repeatable.", **_LAYER)
@reads_spec
@writes_repo
def _add_service(
    name: str,
    settings: tuple[str, ...],
    chart: str | None,
    version: str | None,
    only: tuple[str, ...],
    **options: Any,
) -> None:
    """Add a service, and regenerate.

    Without --chart, it gets a starter chart of its own in charts/NAME. Each KEY=VALUE is a
    setting, as for `gitopsmith set`.
    """
    from gitopsmith.edit.add import add_service

    _run(lambda draft: add_service(draft, name, settings, chart, version, only), **options)


@click.command("set")
@click.argument("service", shell_complete=complete_service)
@click.argument("settings", nargs=-1, required=True, metavar="KEY=VALUE...")
@click.option("--on", multiple=True, help="Only there. Repeatable.", **_LAYER)
@reads_spec
@writes_repo
def set_(service: str, settings: tuple[str, ...], on: tuple[str, ...], **options: Any) -> None:
    """Change a service's settings in the spec, and regenerate.

    KEY is a path such as values.image.tag or chart.version. A value that is text stays text.
    KEY:=YAML forces a type: replicas:=3, id:='"7"', hosts:='[a, b]'.
    """
    from gitopsmith.edit.set import set_values

    _run(lambda draft: set_values(draft, service, settings, on), **options)


@click.command()
@click.argument("service", required=False, shell_complete=complete_service)
@click.option("--from", "origin", required=True, help="Where the versions run now.", **_LAYER)
@click.option("--to", "goal", required=True, help="Where they should run too.", **_LAYER)
@click.option("--key", "keys", multiple=True, metavar="KEY", help="Copy this too. Repeatable.")
@reads_spec
@writes_repo
def promote(
    service: str | None, origin: str, goal: str, keys: tuple[str, ...], **options: Any
) -> None:
    """Copy chart and image versions to another environment, and regenerate.

    Without SERVICE, it covers every service that is on both.
    """
    from gitopsmith.edit.promote import promote

    _run(lambda draft: promote(draft, service, origin, goal, keys), **options)


def _run(
    edit: Callable[[Draft], None], spec: Path | None, output: Path | None, **options: Any
) -> None:
    from gitopsmith.edit.draft import apply
    from gitopsmith.pipeline import find_spec

    path = find_spec(spec)
    draft, change = apply(edit, path, output, **options)
    report(draft.warnings)
    for move in draft.moves:
        click.echo(_describe(move))
    if draft.summary:
        click.echo(draft.summary)
    say("\n".join(f"wrote {name}" for name in draft.files) or "the spec needs no change")
    print_change(change, path, output, listed=False)


def _describe(move: Move) -> str:
    from gitopsmith.edit.patch import ABSENT
    from gitopsmith.yaml.write import flow

    old, new = (
        "(not set)" if data is ABSENT else "(hidden)" if move.is_secret else flow(data)
        for data in (move.old, move.new)
    )
    where = f"{paint(move.service, bold=True)} on {some(move.clusters)}"
    return f"{where}: {move.key}: {paint(old, fg='red')} -> {paint(new, fg='green')}"
