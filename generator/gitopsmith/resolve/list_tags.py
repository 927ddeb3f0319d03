"""Old names, until their importers have moved."""

from gitopsmith.resolve.terms import ListEdit, name_of

__all__ = ["ListEdit", "name_of"]
