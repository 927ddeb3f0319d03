"""The commands that look at an estate: at its spec, its objects, its charts and its clusters."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gitopsmith import engines
from gitopsmith.cli import options, terminal
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import Problems, error, some

if TYPE_CHECKING:
    from gitopsmith.resolve.estate import Deployment, Estate


@click.command()
@options.reads_spec
@options.optional_service
@options.cluster_option(help="Only this cluster.")
@options.output_format("json")
@options.by_service_labels
def show(
    spec: Path | None,
    engine: str | None,
    service: str | None,
    cluster: str | None,
    form: str,
    service_labels: Selector | None,
) -> None:
    """Show what each cluster gets. With a service and a cluster: the final values."""
    from gitopsmith.analysis.data import as_data, labelled, none_labelled, select
    from gitopsmith.commands.views import show as views

    estate = options.load_concealed(spec, engine)
    chosen = select(estate, service, cluster)
    if service_labels and not (chosen := labelled(chosen, service_labels)):
        raise none_labelled(service_labels, estate)
    if form == "json":
        terminal.print_json(as_data(chosen, shared=True))
    elif service and cluster and service in chosen[cluster]:
        click.echo(views.details(chosen[cluster][service]), nl=False)
    elif cluster or service in estate.spec.services:
        terminal.print_table(views.overview(estate.spec, chosen, by_service=bool(cluster)))
    else:
        part = chosen if service or service_labels else None
        terminal.print_table(views.version_matrix(estate, terminal.table_width(), part))


@click.command()
@options.reads_spec
@click.argument("service", shell_complete=options.complete_service)
@click.argument("key", required=False)
@options.cluster_option(help="Needed for a service that is on several.")
@options.output_format("json")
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

    estate = options.load_concealed(spec, engine)
    if re.match(r"shared($|[.\[])", service) and service not in estate.spec.services:
        if key:
            raise click.UsageError(f"{service} is a key already, so leave out {key}")
        uses = usage(estate, parse_path(service), list(select(estate, None, cluster)))
        if form == "json":
            terminal.print_json(uses.as_data())
        else:
            click.echo("\n".join(explain_text.shared_key(uses, estate.spec)))
        return

    explainer = Explainer(estate, _only_deployment(estate, service, cluster))
    whole = explainer.explain(parse_path(key)) if key else None
    if form == "json" and whole:
        terminal.print_json(whole.as_data(explainer.parts(whole)))
    elif form == "json":
        terminal.print_json({str(trace.key): trace.as_data() for trace in explainer.everything()})
    elif whole:
        click.echo("\n".join(explain_text.one_key(whole, explainer.parts(whole))))
    else:
        click.echo("\n".join(explain_text.all_keys(explainer.everything())))
    for note in explain_text.notes(explainer.deployment, whole):
        terminal.say(note)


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
@options.reads_spec
@options.output_format("json")
def outdated(spec: Path | None, engine: str | None, form: str) -> None:
    """Show each remote chart's version on each stage, and the newest that its repo has.

    It exits 1 only if a repo cannot be read.
    """
    from gitopsmith.commands.views.outdated import as_text, look_up, remote_charts

    estate = options.load_concealed(spec, engine)
    problems = Problems()
    charts = remote_charts(estate)
    with terminal.progress("Asking the repos", len(charts)) as advance:
        look_up(charts, problems, advance)
    terminal.report(problems)
    if form == "json":
        terminal.print_json([chart.as_data() for chart in charts])
    else:
        terminal.print_table(as_text(charts, estate.spec))
    raise SystemExit(1 if problems.failed else 0)


def _pairs(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for text in given:
        if text.find("=") < 1:
            raise click.BadParameter(f"write {text!r} as KEY=VALUE")
    return dict(text.split("=", 1) for text in given)


_takes_pairs = partial(click.option, metavar="KEY=VALUE", multiple=True, callback=_pairs)


@click.command()
@options.reads_spec
@options.optional_service
@options.cluster_option(help="The cluster's entry in the spec.", required=True)
@options.output_folder("Write DIR/SERVICE.yaml for each service, instead of printing.")
@click.option("--name", metavar="NAME", help="For a selector entry: the cluster's name.")
@_takes_pairs("--label", "labels", help="For a selector entry: one of the cluster's labels.")
@_takes_pairs(
    "--annotation",
    "annotations",
    help="For a selector entry: one of the cluster's annotations.",
)
@click.option("--kube-version", metavar="VERSION", help="Instead of the cluster's `kubernetes`.")
@click.option(
    "--api-versions", metavar="API,...", multiple=True, help="More APIs for charts to see."
)
def render(
    spec: Path | None,
    engine: str | None,
    service: str | None,
    cluster: str,
    output: Path | None,
    name: str | None,
    labels: dict[str, str],
    annotations: dict[str, str],
    kube_version: str | None,
    api_versions: tuple[str, ...],
) -> None:
    """Print the Kubernetes objects that a cluster gets."""
    from gitopsmith.analysis.data import select
    from gitopsmith.analysis.tables import count
    from gitopsmith.commands.views.graph import waves
    from gitopsmith.render.live import live_cluster, unfilled
    from gitopsmith.render.objects import as_yaml, save
    from gitopsmith.render.renderer import in_order, render_all

    estate = options.load_concealed(spec, engine)
    problems = Problems()
    engines.build(estate, problems)  # no cluster gets what generate would refuse
    problems.raise_errors()
    chosen = select(estate, service, cluster)[cluster]
    live = live_cluster(estate.spec, estate.spec.clusters[cluster], name, labels, annotations)
    order = waves({key: deployment.depends_on for key, deployment in chosen.items()})
    services = [key for wave in order for key in wave]
    deployments = [chosen[key] for key in services]
    for deployment in deployments:
        for problem in unfilled(deployment, live):
            problems.add(problem, **deployment.on)
    with terminal.progress("Rendering", len(deployments)) as advance:
        rendered = render_all(
            estate,
            deployments,
            problems,
            live=live,
            kube_version=kube_version,
            api_versions=api_versions,
            on_done=advance,
        )
    terminal.report(problems)
    objects = {key: in_order(rendered[chosen[key]]) for key in services}
    texts = {key: as_yaml(chosen[key], objects[key]) for key in services}
    if output is None:
        click.echo("---\n".join(texts.values()), nl=False)
    else:
        save(output, cluster, texts, is_whole=service is None)
        total = count(sum(map(len, objects.values())), "object")
        terminal.say(f"Rendered {total} for {cluster} into {output}")


@click.command()
@options.reads_spec
@options.optional_service
@options.cluster_option(
    help="Only this cluster, stage or group.", shell_complete=options.complete_layer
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
@options.output_format("json")
@options.output_folder("The GitOps repo's root, if `generate` is given one.")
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
        terminal.report(warnings)

        def look() -> list[StatusRow]:
            return chosen(watch.look(), watch.spec, service, cluster)

        rows = wait_for(look, timeout, terminal.say) if wait else look()
    if form == "json":
        terminal.print_json(list(map(row_data, rows)))
    else:
        terminal.print_table(as_text(rows, watch.spec, watch.commit, terminal.table_width()))
    raise SystemExit(0 if is_ready(rows) else 1)


@click.command()
@options.reads_spec
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.html",
    required=True,
    help="The page to write.",
)
def report(spec: Path | None, engine: str | None, output: Path) -> None:
    """Put the estate on one HTML page, to share."""
    from gitopsmith.commands.views.report import page

    # Elsewhere, -o names a folder and -f the spec: a slip must not cost the user a file.
    if output.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the page's name must end in .html", param_hint="-o")
    estate = options.load_estate(spec, engine, tolerates_secrets=True)  # the page hides them
    text = page(estate)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8", newline="\n")
    except OSError as failure:
        raise error(f"cannot write {output}: {failure.strerror}") from None
    terminal.say(f"Wrote {output}")


@click.command()
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    terminal.print_json(engines.spec_format().json_schema())
