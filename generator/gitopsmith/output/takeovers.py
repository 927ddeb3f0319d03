"""Moved to output.losses."""

from gitopsmith.output.losses import find_handovers as handovers
from gitopsmith.output.losses import lost_services

__all__ = ["handovers", "lost_services"]
