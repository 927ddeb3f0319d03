"""Moved to output.repo."""

from gitopsmith.output.repo import deployed_commit

__all__ = ["deployed_commit"]
