"""Old names, until their importers have moved."""

from gitopsmith.resolve.layers import Plan, SettingsLayer, chart_form

__all__ = ["Plan", "SettingsLayer", "chart_form"]
