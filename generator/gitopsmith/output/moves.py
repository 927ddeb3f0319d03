"""Moved to output.losses."""

from gitopsmith.output.losses import describe_move as describe
from gitopsmith.output.losses import moved_roots as moved

__all__ = ["describe", "moved"]
