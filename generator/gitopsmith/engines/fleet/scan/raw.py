"""Shim."""

from gitopsmith.engines.fleet.scan.final import final_objects

__all__ = ["final_objects"]
