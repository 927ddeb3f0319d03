"""Moved to render.work."""

from gitopsmith.render.work import Cache, digest

__all__ = ["Cache", "digest"]
