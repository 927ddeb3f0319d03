"""An existing repo as Fleet sees it, mistakes included."""

from gitopsmith.engines.fleet.scan.deployments import BundleDeployment
from gitopsmith.engines.fleet.scan.model import GitRepo, ScannedBundle
from gitopsmith.engines.fleet.scan.repo import FleetScan, scan
from gitopsmith.engines.fleet.scan.views import as_text, describe

__all__ = [
    "BundleDeployment",
    "FleetScan",
    "GitRepo",
    "ScannedBundle",
    "as_text",
    "describe",
    "scan",
]
