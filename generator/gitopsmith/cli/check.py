"""`gitopsmith check`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gitopsmith.cli.findings import ignore_option, ignored_rules
from gitopsmith.cli.options import (
    by_labels,
    complete_cluster,
    complete_service,
    load_estate,
    reads_spec,
)
from gitopsmith.cli.progress import progress
from gitopsmith.cli.terminal import highlighted, print_json, say
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import GitopsmithError, plural, printable

if TYPE_CHECKING:
    from gitopsmith.commands.check.run import CheckReport
    from gitopsmith.output.accepted import Accepted
    from gitopsmith.spec.model import Project

_TITLE = "gitopsmith check"


def _version(ctx: click.Context, param: click.Parameter, given: str | None) -> str | None:
    from gitopsmith.spec.names import KUBERNETES

    if given is not None and not KUBERNETES.accepts(given):
        raise click.BadParameter(KUBERNETES.rule)
    return given


@click.command()
@reads_spec
@click.argument("service", required=False, shell_complete=complete_service)
@click.option("--cluster", metavar="C", shell_complete=complete_cluster, help="Only this entry.")
@by_labels
@click.option("--since", metavar="REV", help="Only what has changed since, and the change itself.")
@click.option("--deployed", is_flag=True, help="Like --since, for the commit that is deployed.")
@click.option("--allow-removal", is_flag=True, help="Accept the loss of data, and record that.")
@click.option(
    "--kube-version", metavar="V", callback=_version, help="Instead of each cluster's `kubernetes`."
)
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@ignore_option
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, 86_400, min_open=True),
    default=120,
    show_default=True,
    help="For each run of helm or kustomize.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "markdown", "sarif"]),
    default="text",
    help="Default: text.",
)
def check(
    spec: Path | None,
    engine: str | None,
    service: str | None,
    cluster: str | None,
    selector: Selector | None,
    since: str | None,
    deployed: bool,
    allow_removal: bool,
    kube_version: str | None,
    strict: bool,
    ignore: tuple[str, ...],
    timeout: float,
    form: str,
) -> None:
    """Find what a chart, the API server or your own rules would ignore or refuse."""
    from gitopsmith import pipeline
    from gitopsmith.analysis.data import labelled, none_labelled, select
    from gitopsmith.commands.check import rules, run
    from gitopsmith.system.revision import at_revision

    if deployed and since is not None:
        raise click.UsageError("--since and --deployed each name a commit: choose one")
    if allow_removal and not deployed and since is None:
        raise click.UsageError("--allow-removal accepts a change, so give --since or --deployed")
    with _failure_in(form), ExitStack() as stack:
        folder, estate = pipeline.find_spec(spec).parent, load_estate(spec, engine)
        ignored = ignored_rules(ignore, [*(x.name for x in rules.BUILT_IN), *estate.spec.rules])
        selection = select(estate, service, cluster)
        if selector and not (selection := labelled(selection, selector)):
            raise none_labelled(selector, estate)
        chosen = [each for services in selection.values() for each in services.values()]
        if deployed:
            since = _deployed(folder, estate.spec.project)
        past, accepted = None, None
        if since is not None:
            source = stack.enter_context(at_revision(folder, since))
            accepted = _accepted(folder, estate.spec.project, since)
            past = run.Baseline(since, source, accepted or ())
        options = run.CheckOptions(progress, timeout, engine, kube_version, ignored, allow_removal)
        report = run.check(estate, chosen, past, options)
        if accepted and report.allowed:
            _record(accepted, report.allowed)
    _print(report, form, folder, len(chosen), estate.spec.rules)
    if any(strict or each.rule.severity == "error" for each in report.findings):
        raise SystemExit(1)


def _deployed(folder: Path, project: Project) -> str:
    from gitopsmith.output.deployed import deployed_commit
    from gitopsmith.system import git

    commit = deployed_commit(folder, project) if git.top_of(folder) else None
    return commit[:12] if commit else "HEAD"


def _accepted(folder: Path, project: Project, revision: str) -> Accepted | None:
    """The losses that were accepted since a revision. None in a repo without commits."""
    from gitopsmith.output.accepted import Accepted
    from gitopsmith.output.folder import GeneratedFolder
    from gitopsmith.system import git
    from gitopsmith.system.revision import commit_of

    if not git.ask(folder, "rev-list", "--max-count=1", "--all"):
        return None
    return Accepted(folder, GeneratedFolder(folder, project.path), commit_of(folder, revision))


def _record(accepted: Accepted, messages: dict[str, str]) -> None:
    from gitopsmith.pipeline import file_errors

    for message in dict.fromkeys(messages.values()):
        say(f"accepted: {printable(message)}")
    with file_errors():
        say(f"wrote {accepted.add_for_check(messages.keys())}: commit it with the change")


@contextmanager
def _failure_in(form: str) -> Iterator[None]:
    """A comment must say so too, or it would go on showing the last result."""
    from gitopsmith.problems.markdown import fenced_text

    try:
        yield
    except GitopsmithError as failure:
        if form == "markdown":
            click.echo(f"### {_TITLE}\n\n**Nothing was checked:**\n\n{fenced_text(str(failure))}\n")
        raise


def _print(report: CheckReport, form: str, folder: Path, chosen: int, own: Collection[str]) -> None:
    from gitopsmith.problems import formats

    findings = report.findings
    notes = [str(replace(x, place=None)).replace("warning", "note", 1) for x in report.notes]
    share = f"{report.checked:,}" + (f" changed of {chosen:,}" if report.checked < chosen else "")
    summary = f"{formats.tally(findings)} in {share} {plural('deployment', chosen)}."
    if form == "text":
        for finding in findings:
            click.echo(highlighted(formats.as_problem(finding)))
            click.echo(f"  {formats.manual_line(finding, own)}\n")
    elif form == "json":
        print_json(formats.as_json_with_reach(findings, own))
    elif form == "markdown":
        click.echo(f"{formats.as_markdown(findings, _TITLE, summary, notes, own)}\n")
    else:
        print_json(formats.as_sarif(findings, folder, own))
    for note in notes:
        say(note)
    say(summary)
