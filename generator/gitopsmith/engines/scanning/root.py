"""Moved to engines.scanning.repo."""

from gitopsmith.engines.scanning.repo import Root

__all__ = ["Root"]
