"""This has moved."""

from gitopsmith.problems.secrecy.hints import Span

__all__ = ["Span"]
