"""The options that a spec passes through to its engine."""

from collections.abc import Iterable

from gitopsmith.problems.problem import Problem
from gitopsmith.spec.mistakes import Mistakes


def refuse_unknown(unknown: Iterable[Problem], mistakes: Mistakes, **on: str) -> None:
    """Refuse the options that do not fit the engine's fields: a misspelt one holds nothing back.

    A comment allows one, since a later version of the engine may know more than we do.
    """
    for problem in unknown:
        assert problem.place
        mistakes.refuse_unless_allowed(
            "unknown-option", problem.message, problem.place, problem.help, None, **on
        )
