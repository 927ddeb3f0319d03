"""Import from Fleet. `adopt.model.Importer` says what these two functions do."""

from gitopsmith.importing.fleet.gitrepo import lower
from gitopsmith.importing.fleet.installed import observe

__all__ = ["lower", "observe"]
