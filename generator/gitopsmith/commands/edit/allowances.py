"""What a user has said to be meant, where an edit would otherwise be refused."""

from typing import NamedTuple

ALLOW_PARTIAL = "--allow-partial accepts this"


class Allowances(NamedTuple):
    """Each field stands for an option of the command."""

    partial: bool = False  # the change does not take effect everywhere
    unused: bool = False  # nothing reads the value yet
    downgrade: bool = False
    literal: bool = False  # << … >> in a value is plain text
    mistakes: tuple[str, ...] = ()  # by the names that `# gitopsmith: allow-NAME` gives them

    @property
    def comments(self) -> set[str]:
        """The likely mistakes for which an edit writes the comment that allows them."""
        implied = {"unused": self.unused, "literal": self.literal}
        return {*self.mistakes, *(name for name, is_given in implied.items() if is_given)}


NO_ALLOWANCES = Allowances()
