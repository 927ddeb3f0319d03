"""What a bare scalar means, and whether that is what its writer meant.

Helm, Fleet, Argo CD and kubectl all read it as go-yaml's 1.1 does.
"""

import math
import re
from functools import lru_cache

from gitopsmith.base.patterns import lazy_pattern

Scalar = str | int | float | bool | None

_EXACT = 2**53  # Helm holds every number as a float64
_TRUE = "y Y yes Yes YES on On ON true True TRUE"
_FALSE = "n N no No NO off Off OFF false False FALSE"
_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(_TRUE.split(), True),
    **dict.fromkeys(_FALSE.split(), False),
    **dict.fromkeys(["", "~", "null", "Null", "NULL"], None),
}
_NOT_FINITE = lazy_pattern(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = lazy_pattern(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9][0-9]{0,19})")
_FLOAT = lazy_pattern(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_WORD_OF_KEY = lazy_pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

# What the words of a key say about its value. Each is in the singular.
_SWITCH_STARTS = lazy_pattern(
    "use|is|has|enable|disable|allow|skip|show|hide|check|verify|require|force|ignore|auto"
    "|create|add|append|include|pin|resolve|set|update|generate|print|log"
)
_SWITCH_ENDS = lazy_pattern("enabled?|disabled?|create|install|required|debug")
_IDENTIFIERS = lazy_pattern("tag|version|revision|commit|sha|hash|build|account|accountid")
_TEXTS = lazy_pattern(
    "name|id|ref|branch|release|code|zip|pin|phone|password|token"
    "|country|region|locale|lang|language"
)
_CHOICES = lazy_pattern("mode|updatemode|sslmode|(log)?level|.*policy")  # `off` is one of several
_MODES = lazy_pattern("mode|perm|permission")
_QUANTITIES = lazy_pattern(
    "cpu|memory|limit|request|size|byte|ratio|rate|factor|multiplier|weight|percent|percentage"
    "|threshold|target|utilization|bucket|quantile|price|cost|amount|min|max|scale|timeout"
    "|interval|delay|second|latitude|longitude|lat|lon|lng"
)

_OCTAL = lazy_pattern("0[0-7]{3,4}")
_PLAIN_NUMBER = lazy_pattern(
    r"""0[oO][0-7]+ | 0[xX]\w+ | 0[bB][01]+     # the base is spelt out
    | [-+]?(0|[1-9]\d*)\.0* | [-+]?0?\.\d+      # 1.0, 0.50 and .5, but not 1.10
    | [-+]?[1-9]\d*\.\d*[1-9]                   # more digits than a float holds
    | -?[1-9]\d{0,2}[eE]\d\d?                   # 1e9 and 129e6, but not the commit 4521e10
    | -?\d+\.\d*[eE][-+]?\d+ | -?\d+[eE][-+]\d+
    | -?[1-9]\d{0,2}(_\d{3})+(\.\d+)?           # 1_000, but not the date 2024_05_17
    | \+(0|[1-9]\d?)                            # +2, but not a telephone number
    """,
    re.VERBOSE,
)
_DECIMAL = lazy_pattern(r"[-+]?[1-9]\d*\.\d+")
_PRINTED_WITH_EXPONENT = 1_000_000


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


def is_ambiguous(key: str, text: str, value: Scalar) -> bool:
    """Whether a bare scalar, typed as `text` and read as `value`, was probably meant as text.

    `enabled: yes`, `mode: 0644` and `ratio: 0.50` mean what YAML makes of them. `country: NO`,
    `zip: 01234` and `version: 1.10` do not. The spelling decides most cases, and the nearest `key`
    above it the rest.
    """
    if not loses_spelling(text, value):
        return False
    if isinstance(value, bool):
        return _is_ambiguous_word(key, text)
    if _ends_in(key, _IDENTIFIERS) or _ends_in(key, _TEXTS):
        return True
    if _OCTAL.fullmatch(text):
        return key.isupper() or not _ends_in(key, _MODES)  # an environment variable is text
    if _PLAIN_NUMBER.fullmatch(text):
        return False
    is_quantity = any(map(_QUANTITIES.fullmatch, _words_of(key)))
    return not (is_quantity and _DECIMAL.fullmatch(text))


def is_long_identifier(key: str, value: Scalar) -> bool:
    """Whether a number names something, and is so long that a chart prints it with an exponent."""
    return is_printed_with_exponent(value) and _ends_in(key, _IDENTIFIERS)


def is_printed_with_exponent(value: Scalar) -> bool:
    """Helm holds every number as a float, so a template prints 20240517 as 2.0240517e+07."""
    return type(value) is int and abs(value) >= _PRINTED_WITH_EXPONENT


def _is_ambiguous_word(key: str, text: str) -> bool:
    words = _words_of(key)
    if text.lower() in ("on", "off") and _CHOICES.fullmatch("".join(words)):
        return True
    if _ends_in(key, _SWITCH_ENDS) or (len(words) > 1 and _SWITCH_STARTS.fullmatch(words[0])):
        return False
    if text == "NO" or len(text) == 1:  # Norway, and the letters y and n
        return True
    return _ends_in(key, _IDENTIFIERS) or _ends_in(key, _TEXTS)


def _ends_in(key: str, pattern: re.Pattern[str]) -> bool:
    """Whether the pattern is the key's last word, or its last two."""
    words = _words_of(key)
    return any(pattern.fullmatch("".join(words[-count:])) for count in (1, 2))


@lru_cache(maxsize=1024)
def _words_of(key: str) -> tuple[str, ...]:
    """The words of `allowedCountries` or `ALLOWED_COUNTRIES`, in lower case and the singular."""
    words = (word.lower() for word in _WORD_OF_KEY.findall(key[-100:]))
    return tuple(map(_singular, words))


def _singular(word: str) -> str:
    if word in ("is", "has"):
        return word
    return word.removesuffix("ies") + "y" if word.endswith("ies") else word.removesuffix("s")
