"""Moved to output.data_loss."""

from gitopsmith.output.data_loss import compare

__all__ = ["compare"]
