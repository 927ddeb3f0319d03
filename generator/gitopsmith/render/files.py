"""Moved to render.objects."""

from gitopsmith.render.objects import as_yaml, save

__all__ = ["as_yaml", "save"]
