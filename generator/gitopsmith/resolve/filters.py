"""Old names, until their importers have moved."""

from gitopsmith.resolve.template import FILTERS
from gitopsmith.resolve.terms import InvalidReference

__all__ = ["FILTERS", "InvalidReference"]
