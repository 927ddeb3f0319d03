"""`gitopsmith explain`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gitopsmith.cli.options import complete_cluster, complete_service, reads_spec
from gitopsmith.cli.terminal import print_json, say
from gitopsmith.cli.viewing import load_concealed
from gitopsmith.problems.problem import error, some

if TYPE_CHECKING:
    from gitopsmith.resolve.estate import Estate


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
@click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", help="Default: text."
)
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
    estate = load_concealed(spec, engine)
    if re.match(r"shared($|[.\[])", service) and service not in estate.spec.services:
        if key:
            raise click.UsageError(f"{service} is a key already, so leave out {key}")
        _shared(estate, service, cluster, form)
    else:
        _service(estate, service, key, cluster, form)


def _shared(estate: Estate, key: str, cluster: str | None, form: str) -> None:
    from gitopsmith.analysis.data import select
    from gitopsmith.analysis.trace.users import usage
    from gitopsmith.commands.views import explain_text
    from gitopsmith.spec.references import parse_path

    found = usage(estate, parse_path(key), list(select(estate, None, cluster)))
    if form == "json":
        print_json(found.as_data())
    else:
        click.echo("\n".join(explain_text.users(found, estate.spec)))


def _service(estate: Estate, service: str, key: str | None, cluster: str | None, form: str) -> None:
    from gitopsmith.analysis.data import select
    from gitopsmith.analysis.trace.explain import Explainer
    from gitopsmith.commands.views import explain_text
    from gitopsmith.spec.references import parse_path

    chosen = select(estate, service, cluster)
    if not chosen:
        raise error(f"{service} is not deployed on any cluster")
    if service not in estate.spec.services:
        instances = some(dict.fromkeys(name for here in chosen.values() for name in here), 12)
        raise click.UsageError(f"say which instance of {service}: {instances}")
    if len(chosen) > 1:
        raise click.UsageError(f"say which with --cluster: {service} is on {some(chosen, 12)}")
    [deployments] = chosen.values()
    explainer = Explainer(estate, deployments[service])
    whole = explainer.explain(parse_path(key)) if key else None
    if form == "json" and whole:
        print_json(whole.as_data(explainer.parts(whole)))
    elif form == "json":
        print_json({str(each.key): each.as_data() for each in explainer.everything()})
    elif whole:
        click.echo("\n".join(explain_text.one_key(whole, explainer.parts(whole))))
    else:
        click.echo("\n".join(explain_text.listing(explainer.everything())))
    for note in explain_text.notes(explainer.deployment, whole):
        say(note)
