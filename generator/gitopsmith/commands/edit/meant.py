"""Write the comment by which the spec says that a likely mistake is meant."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from gitopsmith.base.place import File
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.patch import Patch
from gitopsmith.commands.edit.spans import locate
from gitopsmith.problems.problem import GitopsmithError, Problem
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.mistakes import allow_comment

_OPTIONS = {"literal": "--literal", "unused": "--allow-unused"}


def try_out_values(draft: Draft, patches: Mapping[str, Patch], meant: Collection[str]) -> Estate:
    """As `Draft.try_out`, but a new line gets a comment for each mistake that is `meant`."""
    draft.splice(patches)
    while True:
        try:
            return draft.after()[0]
        except GitopsmithError as failure:
            mistakes = [problem for problem in failure.problems if _takes_comment(problem, draft)]
            allowed = [problem for problem in mistakes if problem.kind in meant]
            if not any(_add_comment(problem, draft) for problem in allowed):
                problems = (_with_option(p) if p in mistakes else p for p in failure.problems)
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
    option = _OPTIONS.get(problem.kind, f"--allow {problem.kind}")
    return replace(problem, help=f"{problem.help}\n        {option} writes that comment")


def _add_comment(problem: Problem, draft: Draft) -> bool:
    """Put it at the end of the line on which the value starts. False if it cannot stand there."""
    assert problem.place
    name, comment = problem.place.file.name, allow_comment(problem.kind)
    text = draft.result.read(name).decode()
    start = sum(len(line) + 1 for line in text.split("\n")[: problem.place.line - 1])
    scalars = [span for document in locate(File(name, text)) for span in document.scalars()]
    start = next((span.start for span in scalars if span.start < start < span.end), start)
    line = text[start:].partition("\n")[0].removesuffix("\r")
    end = start + len(line)
    is_in_text = any(span.start < end < span.end and not span.is_block_scalar for span in scalars)
    if is_in_text or comment in line:
        return False
    draft.put(name, f"{text[:end]}  {comment}{text[end:]}".encode())
    return True
