"""An existing repo as Fleet sees it, mistakes included."""

from gitopsmith.engines.fleet.scan.deployments import Chart, Deployment, UsedFile
from gitopsmith.engines.fleet.scan.model import Bundle, Customization, GitRepo, Layer
from gitopsmith.engines.fleet.scan.repo import Scan, scan
from gitopsmith.engines.fleet.scan.views import as_text, describe

__all__ = [
    "Bundle",
    "Chart",
    "Customization",
    "Deployment",
    "GitRepo",
    "Layer",
    "Scan",
    "UsedFile",
    "as_text",
    "describe",
    "scan",
]
