"""`gitopsmith render`."""

from functools import partial
from pathlib import Path

import click

from gitopsmith import engines
from gitopsmith.cli.options import (
    complete_cluster,
    complete_service,
    load_concealed,
    output_folder,
    reads_spec,
)
from gitopsmith.cli.progress import progress
from gitopsmith.cli.terminal import report, say
from gitopsmith.problems.problem import Problems


def _pairs(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for text in given:
        if text.find("=") < 1:
            raise click.BadParameter(f"write {text!r} as KEY=VALUE")
    return dict(text.split("=", 1) for text in given)


_takes_pairs = partial(click.option, metavar="KEY=VALUE", multiple=True, callback=_pairs)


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
@_takes_pairs("--label", "labels", help="For a selector entry: one of the cluster's labels.")
@_takes_pairs(
    "--annotation", "annotations", help="For a selector entry: one of the cluster's annotations."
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
    from gitopsmith.render import in_order, render_all
    from gitopsmith.render.files import as_yaml, save
    from gitopsmith.render.live import live_cluster, unfilled

    estate = load_concealed(spec, engine)
    problems = Problems()
    engines.build(estate, problems)  # no cluster gets what generate would refuse
    problems.raise_errors()
    chosen = select(estate, service, cluster)[cluster]
    live = live_cluster(estate.spec, estate.spec.clusters[cluster], name, labels, annotations)
    order = waves({key: deployment.depends_on for key, deployment in chosen.items()})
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
    objects = {deployment: in_order(rendered[deployment]) for deployment in deployments}
    texts = {
        deployment.service.name: as_yaml(deployment, its_objects)
        for deployment, its_objects in objects.items()
    }
    if output is None:
        click.echo("---\n".join(texts.values()), nl=False)
    else:
        save(output, cluster, texts, is_whole=service is None)
        total = count(sum(map(len, objects.values())), "object")
        say(f"Rendered {total} for {cluster} into {output}")
