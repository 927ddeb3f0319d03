"""SHIM: an old name, until its importers are repointed."""

from gitopsmith.engines.argocd.scan.discover import commands_for

__all__ = ["commands_for"]
