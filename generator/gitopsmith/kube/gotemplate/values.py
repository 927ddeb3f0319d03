"""Go's values in Python: int is int, float is float64, None is nil. And how Go prints them."""

import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from gitopsmith.base import limits
from gitopsmith.base.trees import rebuilt

MAX_TEXT = limits.REFERENCE_RESULT
_VERB = re.compile(r"%([-+# 0]*)([0-9]{0,9})(?:\.([0-9]{1,9}))?(.?)", re.DOTALL)
_ESCAPES = {char: "\\" + name for char, name in zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True)}


class Failure(Exception):
    """A template gave no text. `offset` is where in it; `name` is the key or function at fault."""

    def __init__(self, message: str, kind: str = "", name: str = "", offset: int = -1) -> None:
        super().__init__(message)
        self.kind, self.name, self.offset = kind, name, offset


class TemplateError(Failure):
    """Go fails too. `kind` is `syntax`, `undefined` (a function or variable), `key` or empty."""


class Unsupported(Failure):
    """Go may well succeed, but this evaluator cannot tell with what."""


class StringMap(dict[str, str]):
    """A map[string]string, such as labels: `index` gives "" for no key, and sprig refuses it."""


def decoded(data: object) -> Any:
    """Data as Go has it after reading JSON or YAML, where every number is a float64."""
    return rebuilt(data, lambda scalar: float(scalar) if type(scalar) is int else scalar)


def type_name(value: object) -> str:
    names = {bool: "bool", int: "int", float: "float64", str: "string", list: "[]interface {}"}
    names |= {StringMap: "map[string]string", dict: "map[string]interface {}"}
    return names.get(type(value), "<nil>")


def fit(size: int) -> None:
    """Call this before building text whose size the template controls."""
    if size > MAX_TEXT:
        raise Unsupported(f"the text grows past the limit of {limits.spell(MAX_TEXT)}")


def show(value: object) -> str:
    """What `%v` prints."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return _float(value, -4, 6)
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{show(value[key])}' for key in sorted(value))}]"
    if isinstance(value, list):
        return f"[{' '.join(map(show, value))}]"
    return "<nil>" if value is None else str(value)


def _float(number: float, least: int, most: int) -> str:
    """The shortest digits, with an exponent if that is outside least <= exponent < most."""
    if not math.isfinite(number):
        raise Unsupported(f"the number {number} is not supported")
    exact = Decimal(repr(number)).normalize()
    if least <= exact.adjusted() < most:
        return f"{exact:f}"
    return f"{exact.scaleb(-exact.adjusted()):f}e{exact.adjusted():+03d}"


def quote(text: str) -> str:
    """What `%q` prints."""

    def escape(char: str) -> str:
        code = ord(char)
        if char in _ESCAPES or char.isprintable():
            return _ESCAPES.get(char, char)
        if code < 0x80:
            return f"\\x{code:02x}"
        return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"

    return f'"{"".join(map(escape, text))}"'


def to_json(value: object, raw: bool = False) -> str:
    if isinstance(value, float):
        return _float(value, -6, 21).replace("e-0", "e-")
    if isinstance(value, dict):
        pairs = (f"{to_json(key, raw)}:{to_json(value[key], raw)}" for key in sorted(value))
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(to_json(item, raw) for item in value)}]"
    unsafe = "[\u2028\u2029]" if raw else "[<>&\u2028\u2029]"
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(unsafe, lambda match: f"\\u{ord(match[0]):04x}", text)


def sprint(*values: object) -> str:
    """Go puts a space between two operands only if neither is a string."""
    parts = []
    for position, value in enumerate(values):
        if position and str not in (type(value), type(values[position - 1])):
            parts.append(" ")
        parts.append(show(value))
    return "".join(parts)


def sprintf(layout: str, *values: object) -> str:
    remaining = iter(values)
    fit(sum(int(match[2] or 0) + int(match[3] or 0) for match in _VERB.finditer(layout)))
    text = _VERB.sub(lambda match: _format(match, remaining), layout)
    extra = list(map(_with_type, remaining))
    return f"{text}%!(EXTRA {', '.join(extra)})" if extra else text


def _format(directive: re.Match[str], remaining: Iterator[object]) -> str:
    flags, _, _, verb = directive.groups()
    if verb == "%":
        return "%"
    unsupported = Unsupported(f"printf {directive[0]} is not supported for this value")
    if not verb or verb not in "vsqdft" or flags not in ("", "-", "0"):
        raise unsupported
    value = next(remaining, directive)
    if value is directive:
        return f"%!{verb}(MISSING)"
    suits = {"s": str, "q": str, "d": int, "f": float, "t": bool}.get(verb, type(value))
    if type(value) is not suits:
        if isinstance(value, dict | list) or len(directive[0]) > 2:
            raise unsupported
        return f"%!{verb}({_with_type(value)})"
    return _formatted(value, directive, unsupported)


def _formatted(value: object, directive: re.Match[str], unsupported: Unsupported) -> str:
    """A value as a printf directive gives it, where the verb suits its type."""
    flags, width, precision, verb = directive.groups()
    if verb == "f" or (verb == "d" and not precision):
        return str(directive[0] % value)
    if (precision and verb != "s") or (width and (flags == "0" or isinstance(value, dict | list))):
        raise unsupported
    text = quote(show(value)) if verb == "q" else show(value)
    text = text[: int(precision)] if precision else text
    return text.ljust(int(width or 0)) if flags == "-" else text.rjust(int(width or 0))


def _with_type(value: object) -> str:
    """An operand with its type, as Go reports one that does not suit its verb."""
    return show(value) if value is None else f"{type_name(value)}={show(value)}"
