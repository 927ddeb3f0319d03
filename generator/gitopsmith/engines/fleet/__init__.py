"""Rancher Fleet: what we write for it, and how it reads a repo."""
