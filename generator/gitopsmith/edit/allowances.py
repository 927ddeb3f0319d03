"""What a user has said to be meant, where an edit would otherwise be refused."""

from typing import NamedTuple

ALLOW_PARTIAL = "--allow-partial accepts this"


class Allowances(NamedTuple):
    """Each field stands for the option `--allow-NAME`."""

    partial: bool = False  # the change does not take effect everywhere
    unused: bool = False  # nothing reads the value yet
    downgrade: bool = False


NO_ALLOWANCES = Allowances()
