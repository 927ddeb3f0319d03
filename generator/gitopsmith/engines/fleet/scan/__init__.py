"""An existing repo as Fleet sees it, mistakes included."""

from gitopsmith.engines.fleet.scan.deployments import Deployment
from gitopsmith.engines.fleet.scan.model import Bundle, GitRepo
from gitopsmith.engines.fleet.scan.repo import Scan, scan
from gitopsmith.engines.fleet.scan.views import as_text, describe

__all__ = ["Bundle", "Deployment", "GitRepo", "Scan", "as_text", "describe", "scan"]
