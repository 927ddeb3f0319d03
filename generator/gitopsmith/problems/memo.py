"""This has moved."""

from gitopsmith.problems.problem import Memo

__all__ = ["Memo"]
