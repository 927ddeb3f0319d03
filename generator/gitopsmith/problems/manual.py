"""Where the manual explains a rule or a command. It has no address, so a page goes by its path."""

from collections.abc import Collection, Sequence

_REFERENCE = "docs/reference"


def of_rule(name: str, own: Collection[str] = ()) -> str:
    """`own` names the rules that a spec defines."""
    return f"{_REFERENCE}/rules.md#{'your-own-rules' if name in own else name}"


def of_command(words: Sequence[str]) -> str:
    """`words` are those after `gitopsmith`, such as `add` and `service`."""
    return f"{_REFERENCE}/commands.md#{'-'.join(words) or 'commands'}"
