"""Moved to render.objects."""

from gitopsmith.render.objects import RANDOM, await_next_second, steady

__all__ = ["RANDOM", "await_next_second", "steady"]
