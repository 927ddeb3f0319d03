"""Moved to engines.addresses."""

from gitopsmith.engines.addresses import (
    MISSING_PREFIX,
    is_required,
    may_be_lacking,
    missing_name,
    selected_labels,
)

__all__ = ["MISSING_PREFIX", "is_required", "may_be_lacking", "missing_name", "selected_labels"]
