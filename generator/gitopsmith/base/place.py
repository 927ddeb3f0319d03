"""Where something stands in a user's file."""

import re
from functools import cached_property
from typing import NamedTuple

LINE_BREAK = "\r\n|[\n\r\x85\u2028\u2029]"  # as YAML counts them


class File:
    """The text of a user's file, kept so that a problem can quote it."""

    def __init__(self, name: str, text: str = "") -> None:
        self.name, self.text = name, text
        # The line and column of each scalar that the secret check has flagged for its key.
        self.passwords: set[tuple[int, int]] = set()

    @cached_property
    def lines(self) -> list[str]:
        return re.split(LINE_BREAK, self.text)


class Place(NamedTuple):
    """A span on one line. Lines and columns count from 1; line 0 means the whole file."""

    file: File
    line: int = 0
    column: int = 1
    length: int = 1

    def __str__(self) -> str:
        return f"{self.file.name}:{self.line}:{self.column}" if self.line else self.file.name
