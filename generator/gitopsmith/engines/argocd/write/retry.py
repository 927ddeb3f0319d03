"""SHIM: an old name, until its importers are repointed."""

from gitopsmith.engines.argocd.write.apps import retry_policy

__all__ = ["retry_policy"]
