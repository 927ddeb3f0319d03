"""Where something stands in a user's file, and where a file's repo starts."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

LINE_BREAK = "\r\n|[\n\r\x85\u2028\u2029]"  # as YAML counts them


class File:
    """The text of a user's file, kept so that a problem can quote it."""

    def __init__(self, name: str, text: str = "") -> None:
        self.name, self.text = name, text
        # The line and column of each scalar that the secret check has flagged for its key.
        self.passwords: set[tuple[int, int]] = set()

    @classmethod
    def decode(cls, name: str, content: bytes) -> File:
        """A file from its bytes, less a byte order mark. What is not UTF-8 becomes U+FFFD."""
        return cls(name, content.decode("utf-8-sig", "replace"))

    def place_at(self, offset: int, length: int = 1) -> Place:
        """The place that starts at an offset into the text."""
        lines_before = re.split(LINE_BREAK, self.text[:offset])
        return Place(self, len(lines_before), len(lines_before[-1]) + 1, length)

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


def repo_top(folder: Path) -> Path | None:
    """The nearest folder with a `.git`, from this one up. It runs no git, which CI may lack."""
    return next((top for top in (folder, *folder.parents) if (top / ".git").exists()), None)
