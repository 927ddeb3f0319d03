"""Old names, until their importers have moved."""

from gitopsmith.spec.settings import (
    SettingRow,
    fields_from,
    rows_of,
    setting,
    shapes_of,
    shown,
    stacked,
)

__all__ = ["SettingRow", "fields_from", "rows_of", "setting", "shapes_of", "shown", "stacked"]
