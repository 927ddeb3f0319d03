"""Import from Fleet. `adopt.model.Importer` says what these two functions do."""

from gitopsmith.engines.fleet.lower.gitrepo import lower
from gitopsmith.engines.fleet.lower.installed import observe

__all__ = ["lower", "observe"]
