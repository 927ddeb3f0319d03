"""Pieces of the Go templates in an ApplicationSet."""

from functools import lru_cache

from gitopsmith.base.yaml.write import WIDTH, Verbatim, double_quoted, quoted
from gitopsmith.engines.gotext import escape_braces


class LiveText(str):
    """Helm values as YAML, with an action for each that is read from the cluster."""

    __slots__ = ()


def action(code: str) -> Verbatim:
    return Verbatim(f"{{{{ {code} }}}}")


@lru_cache(maxsize=256)
def text_with_actions(start: str, template: str) -> Verbatim:
    """A YAML string. `start` is any text, and `template` gives only what a name may hold."""
    if quoted(f"{start}x") == f"{start}x" and ":" not in start:
        return Verbatim(start + template)
    return Verbatim(f'{escape_braces(double_quoted(start))[:-1]}{template}"')


def wrapped_action(words: list[str], indent: int) -> list[str]:
    """The lines of one action, which trims the space before it. It will stand at `indent`."""
    lines = ["{{-"]
    for word in words:
        if indent + len(f"{lines[-1]} {word} }}}}") > WIDTH:
            lines.append(" ")
        lines[-1] += f" {word}"
    lines[-1] += " }}"
    return lines
