"""`gitopsmith render`."""

from pathlib import Path

import click

from gitopsmith.cli.options import complete_cluster, complete_service, output_folder, reads_spec
from gitopsmith.cli.progress import progress
from gitopsmith.cli.terminal import report, say
from gitopsmith.cli.viewing import load_concealed
from gitopsmith.problems.problem import Problems


def _pairs(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for text in given:
        if text.find("=") < 1:
            raise click.BadParameter(f"write {text!r} as KEY=VALUE")
    return {key: value for key, _, value in (text.partition("=") for text in given)}


@click.command()
@reads_spec
@click.argument("service", required=False, shell_complete=complete_service)
@click.option(
    "--cluster",
    metavar="C",
    required=True,
    shell_complete=complete_cluster,
    help="The cluster's entry in the spec.",
)
@output_folder("Write DIR/SERVICE.yaml for each service, instead of printing.")
@click.option("--name", metavar="NAME", help="For a selector entry: the cluster's name.")
@click.option(
    "--label",
    "labels",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_pairs,
    help="For a selector entry: one of the cluster's labels.",
)
@click.option(
    "--annotation",
    "annotations",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_pairs,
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
    from gitopsmith import engines
    from gitopsmith.analysis.data import select
    from gitopsmith.analysis.words import count
    from gitopsmith.commands.views.order import waves
    from gitopsmith.render import in_order, render_all
    from gitopsmith.render.files import as_yaml, save
    from gitopsmith.render.live import live_cluster, unfilled

    estate, problems = load_concealed(spec, engine), Problems()
    engines.build(estate, problems)  # no cluster gets what generate would refuse
    problems.raise_errors()
    chosen = select(estate, service, cluster)[cluster]
    live = live_cluster(estate.spec, estate.spec.clusters[cluster], name, labels, annotations)
    order = waves({key: each.depends_on for key, each in chosen.items()})
    deployments = [chosen[key] for wave in order for key in wave]
    for deployment in deployments:
        for problem in unfilled(deployment, live):
            problems.add(problem, **deployment.on)
    with progress("Rendering", len(deployments)) as advance:
        rendered = render_all(
            estate,
            deployments,
            problems,
            live=live,
            kube_version=kube_version,
            api_versions=api_versions,
            on_done=advance,
        )
    report(problems)
    objects = {each: in_order(parts) for each, parts in rendered.items()}
    texts = {each.service.name: as_yaml(each, objects[each]) for each in deployments}
    if output is None:
        click.echo("---\n".join(texts.values()), nl=False)
    else:
        save(output, cluster, texts, is_whole=service is None)
        total = count(sum(map(len, objects.values())), "object")
        say(f"Rendered {total} for {cluster} into {output}")
