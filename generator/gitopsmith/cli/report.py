"""`gitopsmith report`."""

from pathlib import Path

import click

from gitopsmith.cli import terminal
from gitopsmith.cli.options import reads_spec
from gitopsmith.problems.problem import Problems, error


@click.command()
@reads_spec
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
    from gitopsmith import pipeline
    from gitopsmith.commands.views.report import page

    # Elsewhere, -o names a folder and -f the spec: a slip must not cost the user a file.
    if output.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the page's name must end in .html", param_hint="-o")
    problems = Problems()
    problems.tolerate_secrets()  # the page hides them
    estate = pipeline.resolve_file(pipeline.find_spec(spec), problems, engine)
    terminal.report(problems)
    text = page(estate)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8", newline="\n")
    except OSError as failure:
        raise error(f"cannot write {output}: {failure.strerror}") from None
    terminal.say(f"Wrote {output}")
