"""Where the manual explains a rule or a command. It has no address, so a page goes by its path."""

from collections.abc import Collection, Sequence

_REFERENCE = "docs/reference"


def of_rule(name: str, spec_rules: Collection[str] = ()) -> str:
    """The manual's section on a rule. `spec_rules` are those that a spec defines."""
    return f"{_REFERENCE}/rules.md#{'your-own-rules' if name in spec_rules else name}"


def of_command(words: Sequence[str]) -> str:
    """The manual's section on a command, given its words, such as `add` and `service`."""
    return f"{_REFERENCE}/commands.md#{'-'.join(words) or 'commands'}"
