"""Moved to render.charts."""

from gitopsmith.render.charts import Downloads

__all__ = ["Downloads"]
