"""The Kubernetes objects that clusters get, through real helm and kustomize."""

from gitopsmith.render.renderer import Parts, in_order, render_all

__all__ = ["Parts", "in_order", "render_all"]
