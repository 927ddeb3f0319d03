"""`gitopsmith add`, `set`, `unset`, `remove` and `rename`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from gitopsmith.cli.editing import LAYER, allows_partial, edits_spec, run
from gitopsmith.cli.options import complete_cluster, complete_group, complete_service
from gitopsmith.commands.edit.allowances import Allowances

_on = click.option("--on", multiple=True, help="Only there. Repeatable.", **LAYER)
_keeps_rules = click.option(
    "--keep-rules", is_flag=True, help="Leave the spec's rules as they are: they fit the new name."
)
_allows_unused = click.option(
    "--allow-unused", is_flag=True, help="Accept a value that nothing reads yet."
)
_allows_mistakes = click.option(
    "--allow",
    "mistakes",
    multiple=True,
    metavar="NAME",
    help="Write the comment `# gitopsmith: allow-NAME` where a new value needs it. Repeatable.",
)


def _takes_values(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options about values, which the command gets as one argument, `allow`."""

    @wraps(command)
    def with_allow(
        literal: bool, allow_unused: bool, mistakes: tuple[str, ...], **rest: Any
    ) -> None:
        command(allow=Allowances(unused=allow_unused, literal=literal, mistakes=mistakes), **rest)

    help = "Write << … >> in a value as plain text, not as a reference."
    literal = click.option("--literal", is_flag=True, help=help)
    # This is the default, and scripts may still say so.
    references = click.option("--references", is_flag=True, hidden=True, expose_value=False)
    return literal(references(_allows_unused(_allows_mistakes(with_allow))))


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
@_takes_values
@edits_spec
def _add_cluster(
    name: str,
    groups: tuple[str, ...],
    shared: tuple[str, ...],
    target: str | None,
    allow: Allowances,
    **options: Any,
) -> None:
    """Add a cluster, and regenerate."""
    from gitopsmith.commands.edit.add import add_cluster

    run(lambda draft: add_cluster(draft, name, groups, shared, target, allow), **options)


@add.command("service")
@click.argument("name")
@click.argument("settings", nargs=-1, metavar="[KEY=VALUE]...")
@click.option(
    "--chart",
    metavar="CHART",
    help="https://host/repo/NAME, oci://host/repo/NAME, GIT_URL//FOLDER, or a folder in this repo.",
)
@click.option("--version", metavar="VERSION", help="The chart's version, or its git ref.")
@click.option("--only", multiple=True, help="Deploy it only there. Repeatable.", **LAYER)
@_takes_values
@edits_spec
def _add_service(
    name: str,
    settings: tuple[str, ...],
    chart: str | None,
    version: str | None,
    only: tuple[str, ...],
    allow: Allowances,
    **options: Any,
) -> None:
    """Add a service, and regenerate.

    Without --chart, it uses the starter chart in charts/app, which is written if it is missing.
    Each KEY=VALUE is a setting, as for `gitopsmith set`.
    """
    from gitopsmith.commands.edit.add import add_service

    run(lambda draft: add_service(draft, name, settings, chart, version, only, allow), **options)


@click.command("set")
@click.argument("service", metavar="[SERVICE]", shell_complete=complete_service)
@click.argument("settings", nargs=-1, metavar="KEY=VALUE...")
@_on
@_takes_values
@allows_partial
@edits_spec
def set_(
    service: str,
    settings: tuple[str, ...],
    on: tuple[str, ...],
    allow: Allowances,
    allow_partial: bool,
    **options: Any,
) -> None:
    """Change a service's settings, or a shared value, and regenerate.

    KEY is a path such as values.image.tag or chart.version or, without SERVICE, shared.domain.
    A value that is text stays text. KEY:=YAML forces a type: replicas:=3, hosts:='[a, b]'.
    """
    from gitopsmith.commands.edit.set import set_shared, set_values

    allow = allow._replace(partial=allow_partial)
    if "=" in service:
        settings = service, *settings
        run(lambda draft: set_shared(draft, settings, on, allow), **options)
    elif settings:
        run(
            lambda draft: set_values(draft, service, settings, on, allow),
            service=service,
            **options,
        )
    else:
        raise click.UsageError("Missing argument 'KEY=VALUE...'.")


@click.command()
@click.argument("service", metavar="[SERVICE]", shell_complete=complete_service)
@click.argument("keys", nargs=-1, metavar="KEY...")
@_on
@edits_spec
def unset(service: str, keys: tuple[str, ...], on: tuple[str, ...], **options: Any) -> None:
    """Take a service's setting, or a shared value, out of one layer, and regenerate.

    What lower layers say of the key then holds again.
    """
    from gitopsmith.commands.edit.unset import unset_shared, unset_values

    if service.startswith(("shared.", "shared[")):
        run(lambda draft: unset_shared(draft, (service, *keys), on), **options)
    elif keys:
        run(lambda draft: unset_values(draft, service, keys, on), service=service, **options)
    else:
        raise click.UsageError("Missing argument 'KEY...'.")


@click.group()
def remove() -> None:
    """Remove a cluster or a service from the spec, and regenerate."""


@remove.command("cluster")
@click.argument("name", shell_complete=complete_cluster)
@edits_spec
def _remove_cluster(name: str, **options: Any) -> None:
    """Remove a cluster with its overrides, and regenerate. It needs --allow-removal."""
    from gitopsmith.commands.edit.remove import remove_cluster

    run(lambda draft: remove_cluster(draft, name), **options)


@remove.command("service")
@click.argument("name", shell_complete=complete_service)
@edits_spec
def _remove_service(name: str, **options: Any) -> None:
    """Remove a service, and regenerate. It needs --allow-removal."""
    from gitopsmith.commands.edit.remove import remove_service

    run(lambda draft: remove_service(draft, name), **options)


@click.group()
def rename() -> None:
    """Rename a cluster or a service in the spec, and change nothing on any cluster."""


@rename.command("cluster")
@click.argument("old", shell_complete=complete_cluster)
@click.argument("new")
@_keeps_rules
@edits_spec
def _rename_cluster(old: str, new: str, keep_rules: bool, **options: Any) -> None:
    """Rename a cluster in every file of the spec."""
    from gitopsmith.commands.edit.rename import rename_cluster

    run(lambda draft: rename_cluster(draft, old, new, keep_rules), **options)


@rename.command("service")
@click.argument("old", shell_complete=complete_service)
@click.argument("new")
@_keeps_rules
@edits_spec
def _rename_service(old: str, new: str, keep_rules: bool, **options: Any) -> None:
    """Rename a service in every file and reference."""
    from gitopsmith.commands.edit.rename import rename_service

    run(lambda draft: rename_service(draft, old, new, keep_rules), **options)
