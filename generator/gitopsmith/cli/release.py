"""A shim: these commands are in `edit` now."""

from gitopsmith.cli.edit import promote, rollback

__all__ = ["promote", "rollback"]
