"""Argo CD: what we write for it, and how it reads a repo."""
