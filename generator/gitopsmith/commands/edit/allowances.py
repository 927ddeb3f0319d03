"""What a user has said to be meant, where an edit would otherwise be refused.

A likely mistake that is meant gets a comment in the spec that says so.
"""

from dataclasses import replace
from typing import NamedTuple

from gitopsmith.base.place import File
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.patch import Patch
from gitopsmith.commands.edit.spans import scalar_spans
from gitopsmith.problems.problem import GitopsmithError, Problem
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.mistakes import allow_comment

ALLOW_PARTIAL = "--allow-partial accepts this"
_OPTIONS = {"literal": "--literal", "unused": "--allow-unused"}  # other mistakes: --allow NAME


class Allowances(NamedTuple):
    """The options of `set` and `add` that accept what would be refused."""

    partial: bool = False  # the change does not take effect everywhere
    unused: bool = False  # nothing reads the value yet
    literal: bool = False  # << … >> in a value is plain text
    mistakes: tuple[str, ...] = ()  # by the names that `# gitopsmith: allow-NAME` gives them

    @property
    def comments(self) -> set[str]:
        """The likely mistakes for which an edit writes the comment that allows them."""
        implied = {"unused": self.unused, "literal": self.literal}
        return {*self.mistakes, *(name for name, is_given in implied.items() if is_given)}


NO_ALLOWANCES = Allowances()


def try_out_values(draft: Draft, patches: dict[str, Patch], allow: Allowances) -> Estate:
    """Splice the patches and return the estate, with a comment at each mistake that is allowed."""
    draft.splice(patches)
    while True:
        try:
            return draft.after()
        except GitopsmithError as failure:
            mistakes = [problem for problem in failure.problems if _takes_comment(problem, draft)]
            allowed = [problem for problem in mistakes if problem.kind in allow.comments]
            # One comment at a time, since the problems' places are those of the text before it.
            if not any(_add_comment(problem, draft) for problem in allowed):
                problems = [
                    _with_option(problem) if problem in mistakes else problem
                    for problem in failure.problems
                ]
                raise GitopsmithError(*problems) from None


def _takes_comment(problem: Problem, draft: Draft) -> bool:
    """Whether a comment would allow a problem, and it is on a line that the edit has written."""
    place = problem.place
    if not (place and place.line and allow_comment(problem.kind) in problem.help):
        return False
    name = place.file.name
    if draft.source.real(name) not in draft.files or not draft.source.kind(name):
        return False
    old_lines = File(name, draft.source.read(name).decode()).lines
    new_lines = File(name, draft.result.read(name).decode()).lines
    line = new_lines[place.line - 1]
    return new_lines.count(line) > old_lines.count(line)


def _with_option(problem: Problem) -> Problem:
    """The problem with help that names the option which allows it."""
    option = _OPTIONS.get(problem.kind, f"--allow {problem.kind}")
    return replace(problem, help=f"{problem.help}\n        {option} writes that comment")


def _add_comment(problem: Problem, draft: Draft) -> bool:
    """Add the allowing comment to the line on which the value starts. False if it cannot be."""
    assert problem.place
    name, comment = problem.place.file.name, allow_comment(problem.kind)
    text = draft.result.read(name).decode()
    start = sum(len(line) + 1 for line in text.split("\n")[: problem.place.line - 1])
    scalars = scalar_spans(File(name, text))
    start = next((span.start for span in scalars if span.start < start < span.end), start)
    line = text[start:].partition("\n")[0].removesuffix("\r")
    end = start + len(line)
    is_in_text = any(span.start < end < span.end and not span.is_block_scalar for span in scalars)
    if is_in_text or comment in line:
        return False
    draft.put(name, f"{text[:end]}  {comment}{text[end:]}".encode())
    return True
