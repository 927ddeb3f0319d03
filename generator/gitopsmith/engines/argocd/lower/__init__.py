"""Import from Argo CD. docs/adopting-argocd.md says what becomes of each part of a repo."""

from gitopsmith.engines.argocd.lower.assemble import lower
from gitopsmith.engines.argocd.lower.observe import observe

__all__ = ["lower", "observe"]
