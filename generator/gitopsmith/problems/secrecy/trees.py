"""This has moved."""

from gitopsmith.problems.secrecy.finder import SECRET, Finder

__all__ = ["SECRET", "Finder"]
