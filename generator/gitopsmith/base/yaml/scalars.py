"""What a bare scalar means to Helm, Fleet, Argo CD and kubectl, which all use go-yaml's 1.1."""

import math
import re
from functools import lru_cache

Scalar = str | int | float | bool | None

_EXACT = 2**53  # Helm holds every number as a float64
_TRUE = "y Y yes Yes YES on On ON true True TRUE"
_FALSE = "n N no No NO off Off OFF false False FALSE"
_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(_TRUE.split(), True),
    **dict.fromkeys(_FALSE.split(), False),
    **dict.fromkeys(["", "~", "null", "Null", "NULL"], None),
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


@lru_cache(maxsize=4096)
def meaning(text: str) -> Scalar:
    """The value of an unquoted scalar."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    # After a leading dot, Go accepts an underscore only between two digits.
    digits = re.sub(r"(?<=\d)_(?=\d)" if text[0] == "." else "_", "", text)
    if _INTEGER.fullmatch(digits):
        whole = int(digits, 8 if re.fullmatch("[-+]?0[0-7]+", digits) else 0)
        if -(2**63) <= whole < (2**63 if text[0] == "+" else 2**64):
            return whole if abs(whole) <= _EXACT else float(whole)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < _EXACT else number
    return text


def spell(value: Scalar) -> str:
    """A scalar as text, the way JSON writes it."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return "null" if value is None else str(value)


def loses_spelling(text: str, value: Scalar) -> bool:
    """Whether a chart would see something other than what was typed: `1.10`, `007`, `NO`."""
    if value is None or isinstance(value, str):
        return False
    if isinstance(value, float) and abs(value) < 1:
        return text not in (spell(value), f"{value:.{len(text.partition('.')[2])}f}".rstrip("0"))
    return text.lower() != spell(value)
