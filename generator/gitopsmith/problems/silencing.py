"""This has moved."""

from gitopsmith.problems.rule import select

__all__ = ["select"]
