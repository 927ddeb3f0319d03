"""Moved to engines.scanning.repo."""

from gitopsmith.engines.scanning.repo import Scanned, Scanner

__all__ = ["Scanned", "Scanner"]
