"""Old names, until their importers have moved."""

from gitopsmith.resolve.neighbours import find_cycle

__all__ = ["find_cycle"]
