"""An existing repo as Argo CD sees it: its Applications, and what each one deploys."""

from gitopsmith.engines.argocd.scan.assemble import scan
from gitopsmith.engines.argocd.scan.describe import as_text, describe
from gitopsmith.engines.argocd.scan.model import Application, ApplicationSet, AppSource, ArgoScan

__all__ = ["AppSource", "Application", "ApplicationSet", "ArgoScan", "as_text", "describe", "scan"]
