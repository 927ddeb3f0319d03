"""Where the manual explains a rule or a command. It has no address, so a page goes by its path."""

from collections.abc import Sequence

from gitopsmith.problems.rule import Rule

_REFERENCE = "docs/reference"


def of_rule(rule: Rule) -> str:
    """The manual's section on a rule. All rules that a spec defines share one."""
    return f"{_REFERENCE}/rules.md#{'your-own-rules' if rule.is_from_spec else rule.name}"


def of_command(words: Sequence[str]) -> str:
    """The manual's section on a command, given its words, such as `add` and `service`."""
    return f"{_REFERENCE}/commands.md#{'-'.join(words) or 'commands'}"
