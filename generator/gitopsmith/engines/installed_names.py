"""Moved to engines.installed."""

from gitopsmith.engines.installed import names_in

__all__ = ["names_in"]
