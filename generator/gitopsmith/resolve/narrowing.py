"""Old names, until their importers have moved."""

from gitopsmith.resolve.estate import may_differ

__all__ = ["may_differ"]
