"""Moved to render.kustomize."""

from gitopsmith.render.kustomize import Offline

__all__ = ["Offline"]
