"""`gitopsmith show`."""

from pathlib import Path

import click

from gitopsmith.cli.options import by_labels, complete_cluster, complete_service, reads_spec
from gitopsmith.cli.terminal import paint, print_json
from gitopsmith.cli.viewing import load_concealed
from gitopsmith.kube.selector import Selector


@click.command()
@reads_spec
@click.argument("service", required=False, shell_complete=complete_service)
@click.option("--cluster", metavar="C", shell_complete=complete_cluster, help="Only this cluster.")
@click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", help="Default: text."
)
@by_labels
def show(
    spec: Path | None,
    engine: str | None,
    service: str | None,
    cluster: str | None,
    form: str,
    selector: Selector | None,
) -> None:
    """Show what each cluster gets. With a service and a cluster: the final values."""
    from shutil import get_terminal_size

    from gitopsmith.analysis.data import as_data, labelled, none_labelled, select
    from gitopsmith.commands.views import show as views

    estate = load_concealed(spec, engine)
    chosen = select(estate, service, cluster)
    if selector and not (chosen := labelled(chosen, selector)):
        raise none_labelled(selector, estate)
    if form == "json":
        print_json(as_data(chosen, shared=True))
    elif service and cluster and service in chosen[cluster]:
        click.echo(views.details(chosen[cluster][service]), nl=False)
    else:
        if cluster or service in estate.spec.services:
            head, *rows = views.overview(estate.spec, chosen, by_service=bool(cluster))
        else:
            shown = chosen if service or selector else None
            head, *rows = views.matrix(estate, get_terminal_size((120, 0)).columns, shown)
        click.echo("\n".join([paint(head, bold=True), *rows]))
