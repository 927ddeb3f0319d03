"""`gitopsmith import`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from gitopsmith.cli.existing import clusters_option, inventory, repo_argument
from gitopsmith.cli.terminal import paint, report, say
from gitopsmith.errors import error, some
from gitopsmith.views.words import printable

if TYPE_CHECKING:
    from gitopsmith.adopt.run import Adoption, Verdict

_COLOURS = {"identical": "green", "different": "yellow", "not imported": "red"}


@click.command("import")
@repo_argument
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="NEW",
    help="A new folder, outside DIR, for the spec and its files.",
)
@clusters_option
@click.option("--gitrepo", metavar="NAME", help="The GitRepo, or root Application, to import.")
@click.option("--engine", type=click.Choice(["fleet", "argocd"]), help="Migrate to this engine.")
def adopt(
    folder: Path, output: Path, clusters: BinaryIO | None, gitrepo: str | None, engine: str | None
) -> None:
    """Turn a Fleet or Argo CD repo into a spec that deploys the same.

    Exits with 1 unless every service is identical. The spec is written either way.
    """
    from gitopsmith.adopt import run
    from gitopsmith.pipeline import SPEC_NAME, file_errors
    from gitopsmith.source import WorkTree

    with file_errors():
        if output.resolve().is_relative_to(folder.resolve()):
            raise error(
                f"{output} is inside {folder}, which is never changed", help="use -o ../new"
            )
        if output.is_dir() and any(each.name != ".git" for each in output.iterdir()):
            raise error(f"{output} is not empty", help="name a new folder")
    adoption = run.adopt(WorkTree(folder), inventory(clusters), gitrepo, engine)
    with file_errors():
        for name, content in adoption.files.items():
            (output / name).parent.mkdir(parents=True, exist_ok=True)
            (output / name).write_bytes(content)

    report(adoption.warnings)
    for note in adoption.notes:
        say(printable(f"note: {note}"))
    _print(adoption, output / SPEC_NAME)
    raise SystemExit(int(any(_state(each) != "identical" for each in adoption.verdicts.values())))


def _state(verdict: Verdict) -> str:
    return (
        "not imported" if verdict.refusal else "different" if verdict.differences else "identical"
    )


def _print(adoption: Adoption, spec: Path) -> None:
    for name, verdict in adoption.verdicts.items():
        state = _state(verdict)
        click.echo(f"{paint(f'{state:12}', fg=_COLOURS[state])}  {printable(name)}")
        details = [f"{text} (on {some(where)})" for text, where in verdict.differences.items()]
        details += [verdict.refusal] if verdict.refusal else []
        details += ["the switch leaves its workloads running"] if verdict.stays else []
        for line in details:
            click.echo(printable(f"{'':16}{line}"))
    states = list(map(_state, adoption.verdicts.values()))
    click.echo(f"\n{spec}: {', '.join(f'{states.count(each)} {each}' for each in _COLOURS)}")

    steps = adoption.steps
    if "different" in states:
        steps = ["Mend each difference in the spec, or make sure that it does no harm.", *steps]
    if lost := [name for name, x in adoption.verdicts.items() if x.refusal and not x.stays]:
        steps = [f"Add {some(lost)} to the spec: the switch may uninstall what it lacks.", *steps]
    click.echo("\nTo switch over:")
    for number, step in enumerate(steps, 1):
        click.echo(f"{number:3}. " + "\n       ".join(map(printable, step.split("\n"))))
