"""Generate from the new files, and allow in them what the old repo deployed."""

from dataclasses import replace
from typing import NamedTuple

from gitopsmith import engines, pipeline
from gitopsmith.commands.importing import allowances
from gitopsmith.commands.importing.allowances import Files
from gitopsmith.commands.importing.model import ImportedRelease
from gitopsmith.commands.importing.provenance import Committed, holds_secret
from gitopsmith.pipeline import SPEC_NAME
from gitopsmith.problems.problem import SECRET, GitopsmithError, Problem, Problems
from gitopsmith.system.source import Memory

_NOT_COMMITTED = "it holds a secret that is not in the repo's last commit, and would then be in git"


class Trial(NamedTuple):
    files: Files  # they generate with no error
    generated: Files
    warnings: list[Problem]
    allowed: set[str]  # the kinds of the comments that were added


def try_out(files: Files, units: list[ImportedRelease], committed: Committed) -> Trial:
    """Raises for what no comment may allow. Each such error names its services, if it has any."""
    allowed: set[str] = set()
    while True:  # an error can hide those of a later stage
        problems = Problems()
        problems.tolerate_secrets()  # to see all of them before any is allowed
        try:
            estate = pipeline.resolve(Memory(files), SPEC_NAME, problems)
            tree = engines.build(estate, problems)
            problems.raise_errors()
        except GitopsmithError as failure:
            errors = [*problems, *failure.problems]
            needed = []
            mended = allowances.respelt(files, errors)
            if mended == files:
                needed = list(allowances.for_mistakes(errors, files))
                mended = allowances.with_comments(files, needed)
            if mended == files:
                raise
        else:
            secrets = [problem for problem in problems if problem.kind == SECRET]
            _refuse_uncommitted(secrets, units, committed)
            needed = list(allowances.for_numbers(estate))
            for secret in secrets:
                needed += allowances.for_secret(secret, estate)
            mended = allowances.with_comments(files, needed)
            if mended == files and secrets:
                raise GitopsmithError(*(_blaming(secret, units) for secret in secrets))
            if mended == files:
                folder = estate.spec.project.path
                generated = {f"{folder}/{name}": content for name, content in tree.files.items()}
                return Trial(files, generated, list(problems), allowed)
        allowed.update(allowance.kind for allowance in needed)
        files = mended


def _refuse_uncommitted(
    secrets: list[Problem], units: list[ImportedRelease], committed: Committed
) -> None:
    new = [
        problem for problem in secrets if not (problem.secret and committed.holds(problem.secret))
    ]
    if new:
        help = "if it may be in git, commit it in the old repo first"
        refusals = (replace(each, message=_NOT_COMMITTED, place=None, help=help) for each in new)
        raise GitopsmithError(*(_blaming(refusal, units) for refusal in refusals))


def _blaming(problem: Problem, units: list[ImportedRelease]) -> Problem:
    """The problem of a secret, as an error of the services that hold it."""
    holders = (unit for unit in units if problem.secret and holds_secret(unit, problem.secret))
    return replace(problem, severity="error", services={unit.service: None for unit in holders})
