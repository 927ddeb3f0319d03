"""Import from Fleet. `importing.model.Importer` says what these two functions do."""

from gitopsmith.commands.importing.fleet.gitrepo import translate
from gitopsmith.commands.importing.fleet.installed import observe

__all__ = ["observe", "translate"]
