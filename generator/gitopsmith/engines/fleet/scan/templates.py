"""Shim."""

from gitopsmith.engines.fleet.scan.final import values_on

__all__ = ["values_on"]
