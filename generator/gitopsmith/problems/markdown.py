"""A user's text in a comment on a pull request, where it must stay text."""

import re

from gitopsmith.problems.problem import plural, printable

COMMENT_SIZE = 60_000  # GitHub takes 65,536 characters; the rest is for a bot's own words
_MOST_LINES = 200  # of one block
_LONGEST_LINE = 500


def code(text: str) -> str:
    ticks = _ticks(text, 1)
    space = " " if "`" in text else ""
    return f"{ticks}{space}{printable(text)}{space}{ticks}"


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def fenced(lines: list[str]) -> str:
    shown = []
    room = COMMENT_SIZE // 4
    for line in map(printable, lines[:_MOST_LINES]):
        line = line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]} ..."
        if (room := room - len(line.encode()) - 1) < 0:
            break
        shown.append(line)
    if rest := len(lines) - len(shown):
        shown.append(f"  ... and {rest:,} {plural('more line', rest)}")
    body = "\n".join(shown)
    return f"{_ticks(body, 3)}diff\n{body}\n{_ticks(body, 3)}"


def fenced_text(*texts: str) -> str:
    """A block of texts, set in so that no line looks added, removed or like a forge's command."""
    return fenced([f"  {line}" for text in texts for line in text.split("\n")])
