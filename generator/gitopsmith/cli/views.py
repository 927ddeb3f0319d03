"""The commands that look at a spec: `show`, `explain`, `outdated`, `report` and `schema`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gitopsmith.cli.options import (
    by_labels,
    complete_cluster,
    complete_service,
    load_concealed,
    output_format,
    reads_spec,
)
from gitopsmith.cli.terminal import print_json, print_table, say, table_width
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import error, some

if TYPE_CHECKING:
    from gitopsmith.resolve.estate import Deployment, Estate


from gitopsmith import engines
from gitopsmith.cli.progress import progress
from gitopsmith.cli.terminal import report
from gitopsmith.problems.problem import Problems


@click.command()
@reads_spec
@click.argument("service", required=False, shell_complete=complete_service)
@click.option("--cluster", metavar="C", shell_complete=complete_cluster, help="Only this cluster.")
@output_format("json")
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
    elif cluster or service in estate.spec.services:
        print_table(views.overview(estate.spec, chosen, by_service=bool(cluster)))
    else:
        part = chosen if service or selector else None
        print_table(views.version_matrix(estate, table_width(), part))


@click.command()
@reads_spec
@click.argument("service", shell_complete=complete_service)
@click.argument("key", required=False)
@click.option(
    "--cluster",
    metavar="C",
    shell_complete=complete_cluster,
    help="Needed for a service that is on several.",
)
@output_format("json")
def explain(
    spec: Path | None,
    engine: str | None,
    service: str,
    key: str | None,
    cluster: str | None,
    form: str,
) -> None:
    """Say where a value comes from, or who uses a shared one.

    \b
    gitopsmith explain api values.image.tag --cluster prod
    gitopsmith explain api --cluster prod
    gitopsmith explain shared.mqtt.port
    """
    from gitopsmith.analysis.data import select
    from gitopsmith.analysis.trace.explain import Explainer
    from gitopsmith.analysis.trace.users import usage
    from gitopsmith.commands.views import explain_text
    from gitopsmith.spec.references import parse_path

    estate = load_concealed(spec, engine)
    if re.match(r"shared($|[.\[])", service) and service not in estate.spec.services:
        if key:
            raise click.UsageError(f"{service} is a key already, so leave out {key}")
        uses = usage(estate, parse_path(service), list(select(estate, None, cluster)))
        if form == "json":
            print_json(uses.as_data())
        else:
            click.echo("\n".join(explain_text.shared_key(uses, estate.spec)))
        return

    explainer = Explainer(estate, _only_deployment(estate, service, cluster))
    whole = explainer.explain(parse_path(key)) if key else None
    if form == "json" and whole:
        print_json(whole.as_data(explainer.parts(whole)))
    elif form == "json":
        print_json({str(trace.key): trace.as_data() for trace in explainer.everything()})
    elif whole:
        click.echo("\n".join(explain_text.one_key(whole, explainer.parts(whole))))
    else:
        click.echo("\n".join(explain_text.all_keys(explainer.everything())))
    for note in explain_text.notes(explainer.deployment, whole):
        say(note)


def _only_deployment(estate: Estate, service: str, cluster: str | None) -> Deployment:
    """The one deployment that the arguments name. None or several are an error."""
    from gitopsmith.analysis.data import select

    chosen = select(estate, service, cluster)
    if not chosen:
        raise error(f"{service} is not deployed on any cluster")
    if service not in estate.spec.services:
        instances = some(dict.fromkeys(name for here in chosen.values() for name in here), 12)
        raise click.UsageError(f"say which instance of {service}: {instances}")
    if len(chosen) > 1:
        raise click.UsageError(f"say which with --cluster: {service} is on {some(chosen, 12)}")
    [deployments] = chosen.values()
    return deployments[service]


@click.command()
@reads_spec
@output_format("json")
def outdated(spec: Path | None, engine: str | None, form: str) -> None:
    """Show each remote chart's version on each stage, and the newest that its repo has.

    It exits 1 only if a repo cannot be read.
    """
    from gitopsmith.commands.views.outdated import as_text, look_up, remote_charts

    estate = load_concealed(spec, engine)
    problems = Problems()
    charts = remote_charts(estate)
    with progress("Asking the repos", len(charts)) as advance:
        look_up(charts, problems, advance)
    report(problems)
    if form == "json":
        print_json([chart.as_data() for chart in charts])
    else:
        print_table(as_text(charts, estate.spec))
    raise SystemExit(1 if problems.failed else 0)


@click.command("report")
@reads_spec
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.html",
    required=True,
    help="The page to write.",
)
def write_report(spec: Path | None, engine: str | None, output: Path) -> None:
    """Put the estate on one HTML page, to share."""
    from gitopsmith import pipeline
    from gitopsmith.commands.views.report import page

    # Elsewhere, -o names a folder and -f the spec: a slip must not cost the user a file.
    if output.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the page's name must end in .html", param_hint="-o")
    problems = Problems()
    problems.tolerate_secrets()  # the page hides them
    estate = pipeline.resolve_file(pipeline.find_spec(spec), problems, engine)
    report(problems)
    text = page(estate)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8", newline="\n")
    except OSError as failure:
        raise error(f"cannot write {output}: {failure.strerror}") from None
    say(f"Wrote {output}")


@click.command()
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    print_json(engines.spec_format().json_schema())
