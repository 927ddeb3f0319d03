"""Likely mistakes: what is valid, but would deploy something other than was probably meant.

Each is an error until the user mends it or says that it is meant. Where YAML has no way to say so,
a comment does: `# gitopsmith: allow-NAME`. The name is also the `kind` of the problem.
"""

import re
from collections.abc import Iterator

from gitopsmith.base.place import Place
from gitopsmith.problems.problem import Problem, Problems, Severity
from gitopsmith.system.source import Source

_DIRECTIVE = re.compile(r"(?:^|\s)#.*?\bgitopsmith:(.*)")


class Mistakes:
    """Reports likely mistakes. In an earlier commit they only warn: nobody can mend the past."""

    def __init__(self, source: Source, problems: Problems) -> None:
        self._source, self._problems = source, problems

    def refuse(self, kind: str, message: str, place: Place, help: str, **on: str) -> None:
        """Report a mistake whose `help` already gives every way to write what is meant."""
        severity: Severity = "warning" if self._source.is_past else "error"
        self._problems.add(Problem(message, place, help, severity, kind), **on)

    def refuse_unless_allowed(
        self,
        kind: str,
        message: str,
        place: Place,
        help: str,
        comment_at: Place | None = None,
        /,
        **on: str,
    ) -> None:
        """Report a mistake, unless the comment `# gitopsmith: allow-KIND` says that it is meant.

        `comment_at` is where the comment goes if `place` cannot hold one, as in a block of text.
        """
        comment_at = comment_at or place
        if is_allowed(kind, comment_at):
            return
        if comment_at.file is not place.file:
            line = f"line {comment_at.line} of {comment_at.file.name}"
        elif comment_at.line != place.line:
            line = f"line {comment_at.line}"
        else:
            line = "this line"
        way_out = f"if it is meant, add this comment to {line}: {allow_comment(kind)}"
        self.refuse(kind, message, place, f"{help}\n        {way_out}", **on)


def allow_comment(kind: str) -> str:
    return f"# gitopsmith: allow-{kind}"


def is_allowed(kind: str, place: Place) -> bool:
    """Whether a comment on the place's line, or in the comments right above, allows a mistake.

    One comment may allow several: `# gitopsmith: allow-dotted-key, allow-secret`.
    """
    for line in _line_and_comments_above(place):
        directive = _DIRECTIVE.search(line)
        if directive and f"allow-{kind}" in re.findall(r"[\w-]+", directive[1]):
            return True
    return False


def _line_and_comments_above(place: Place) -> Iterator[str]:
    lines = place.file.lines
    if not 0 < place.line <= len(lines):
        return
    yield lines[place.line - 1]
    for index in reversed(range(place.line - 1)):
        if not lines[index].lstrip().startswith("#"):
            return
        yield lines[index]
