"""Moved to engines.contents."""

from gitopsmith.engines.contents import data_kinds

__all__ = ["data_kinds"]
