"""Text that looks like a reference and is none, so that it would be deployed as it stands.

Heredocs, shifts, Erlang's `<<"text">>` and prometheus-adapter's `<<.Series>>` are meant that way.
"""

import re

from gitopsmith.base import meter
from gitopsmith.base.yaml.read import Node
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.references import ROOTS, has_reference, locate

_BRACKETED = re.compile(r"(?<!\\)<<([^<>]{1,200}+)>>")
_OTHER_BRACKETS = re.compile(r"(\{\{|\$\{|«|(?<!<)<) ?shared\.\w[^\n<>{}»]{0,200}+(\}\}?|»|>>?)")

_FROM_ROOT = re.compile(rf"[-.$]?\s*({'|'.join(ROOTS)}) *[./:\[]", re.IGNORECASE)
_CALL_WITH_TEXT = re.compile(rf"""\w+ ?\( *(["']|({"|".join(ROOTS)})\.)""")
_NAME = re.compile(r"(?!(end|else)$)[A-Za-z_][\w-]*(\(.*\)|\[.+\][\w.]*)?( *\|.+)?")
_FILTERED_TEXT = re.compile(r"""("[^"]*"|'[^']*') *\| *\w.*""")

_ENDS_IN_OPERAND = re.compile(r"(\S[ \t]+|[\w)\]<])\Z")
_STARTS_WITH_OPERAND = re.compile(r"""[\w$"'(/~]|[ \t]+\S""")


def check_lookalikes(node: Node, mistakes: Mistakes, tag: Node | None = None) -> None:
    """Refuse a lookalike in a text. For the text of a whole file, `tag` is its `!template`."""
    text = node.text
    if "<<" not in text and "shared." not in text:
        return
    found = next(filter(_is_meant_as_reference, _BRACKETED.finditer(text)), None)
    if found := found or _OTHER_BRACKETS.search(text):
        message = "this looks like a reference, but it would be deployed as the text that it is"
        help = f"a reference is a path such as << shared.port >>, from {', '.join(ROOTS)}"
        place = locate(node, found[0].partition("\n")[0])
        mistakes.refuse_unless_allowed("literal", message, place, help, (tag or node).place)


def _is_meant_as_reference(found: re.Match[str]) -> bool:
    meter.charge(10)
    inner = found[1].strip()
    if has_reference(found[0]):
        return False
    if _FROM_ROOT.match(inner) or _CALL_WITH_TEXT.match(inner):
        return True
    if not (_NAME.fullmatch(inner) or _FILTERED_TEXT.fullmatch(inner)):
        return False
    if found[0] == found.string.strip():
        return True
    return found[1].startswith(" ") and "\n" not in found[1] and not _is_operator(found)


def _is_operator(found: re.Match[str]) -> bool:
    """A shift stands between two operands, and a heredoc between a command and a file."""
    before = found.string[max(0, found.start() - 80) : found.start()]
    has_left_side = _ENDS_IN_OPERAND.search(before) or found[1].isupper()
    return bool(has_left_side and _STARTS_WITH_OPERAND.match(found.string, found.end()))
