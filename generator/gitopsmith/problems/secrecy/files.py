"""This has moved."""

from gitopsmith.problems.secrecy.finder import (
    LONE_REFERENCE,
    hidden_message,
    spans_in_file,
    spans_in_scalar,
)

__all__ = ["LONE_REFERENCE", "hidden_message", "spans_in_file", "spans_in_scalar"]
