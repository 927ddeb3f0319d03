"""`gitopsmith status`."""

from pathlib import Path

import click

from gitopsmith.cli.options import (
    complete_layer,
    complete_service,
    output_folder,
    output_format,
    reads_spec,
)
from gitopsmith.cli.terminal import print_json, print_table, report, say, table_width
from gitopsmith.problems.problem import Problems


@click.command()
@reads_spec
@click.argument("service", required=False, shell_complete=complete_service)
@click.option(
    "--cluster",
    metavar="C",
    shell_complete=complete_layer,
    help="Only this cluster, stage or group.",
)
@click.option("--context", metavar="CTX", help="kubectl's context for the engine's own cluster.")
@click.option("--wait", is_flag=True, help="Look again until all is ready.")
@click.option(
    "--timeout",
    type=click.FloatRange(min=0),
    default=600,
    metavar="SECONDS",
    help="How long to wait. Default: 600.",
)
@output_format("json")
@output_folder("The GitOps repo's root, if `generate` is given one.")
def status(
    spec: Path | None,
    engine: str | None,
    service: str | None,
    cluster: str | None,
    context: str | None,
    wait: bool,
    timeout: float,
    form: str,
    output: Path | None,
) -> None:
    """Ask the engine whether the checked-out commit has arrived. Exits 0 if all is ready.

    It only reads, through your own kubectl.
    """
    from gitopsmith.commands.status import as_text, chosen, is_ready, row_data, wait_for, watching
    from gitopsmith.engines.observing import StatusRow
    from gitopsmith.pipeline import find_spec

    warnings = Problems()
    with watching(find_spec(spec), output, engine, context, warnings) as watch:
        report(warnings)

        def look() -> list[StatusRow]:
            return chosen(watch.look(), watch.spec, service, cluster)

        rows = wait_for(look, timeout, say) if wait else look()
    if form == "json":
        print_json(list(map(row_data, rows)))
    else:
        print_table(as_text(rows, watch.spec, watch.commit, table_width()))
    raise SystemExit(0 if is_ready(rows) else 1)
