"""This has moved."""

from gitopsmith.problems.formats import COMMENT_SIZE, code, fenced

__all__ = ["COMMENT_SIZE", "code", "fenced"]
