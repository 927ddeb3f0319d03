"""Import from Argo CD. docs/reference/import.md says what becomes of each part of a repo."""

from gitopsmith.commands.importing.argocd.assemble import translate
from gitopsmith.commands.importing.argocd.installed import observe

__all__ = ["observe", "translate"]
