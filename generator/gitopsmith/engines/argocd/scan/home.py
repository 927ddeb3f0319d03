"""SHIM: an old name, until its importers are repointed."""

from gitopsmith.engines.argocd.scan.model import RepoRevision

__all__ = ["RepoRevision"]
