"""`gitopsmith promote` and `rollback`."""

from typing import Any

import click

from gitopsmith.cli.editing import LAYER, allows_partial, edits_spec, run
from gitopsmith.cli.options import complete_service
from gitopsmith.cli.progress import progress
from gitopsmith.commands.edit.allowances import Allowances


@click.command()
@click.argument("service", required=False, shell_complete=complete_service)
@click.option("--from", "origin", help="Where the versions run now.", **LAYER)
@click.option("--to", "goal", help="Where they should run too.", **LAYER)
@click.option("--key", "keys", multiple=True, metavar="KEY", help="Copy this too. Repeatable.")
@click.option(
    "--allow-downgrade",
    is_flag=True,
    help="Accept a move to a lower version, or to one that was left.",
)
@allows_partial
@edits_spec
def promote(
    service: str | None,
    origin: str | None,
    goal: str | None,
    keys: tuple[str, ...],
    allow_downgrade: bool,
    allow_partial: bool,
    **options: Any,
) -> None:
    """Copy chart and image versions to another environment, and regenerate.

    Without SERVICE, it covers every service that is on both. With `stages` in the spec, --to alone
    takes from the stage before, and --from alone goes to the next.
    """
    from gitopsmith.commands.edit.promote import promote

    allow = Allowances(partial=allow_partial, downgrade=allow_downgrade)
    run(lambda draft: promote(draft, service, origin, goal, keys, allow, progress), **options)


@click.command()
@click.argument("service", shell_complete=complete_service)
@click.option("--on", required=True, help="The stage, group or cluster to take back.", **LAYER)
@click.option("--to", "revision", metavar="REV", help="The commit whose versions it should run.")
@allows_partial
@edits_spec
def rollback(
    service: str, on: str, revision: str | None, allow_partial: bool, **options: Any
) -> None:
    """Give a service the versions that it ran before its last release, and regenerate.

    They are read from git's history, and a second rollback goes further back. Other changes since
    then stay, and are listed.
    """
    from gitopsmith.commands.edit.rollback import rollback

    allow = Allowances(partial=allow_partial)
    run(lambda draft: rollback(draft, service, on, revision, allow, progress), **options)
