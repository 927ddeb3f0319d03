"""Go's built-in functions and sprig's, less `env` and `expandenv`, which both engines remove."""

import base64
import copy
import hashlib
import json
import math
import operator
import posixpath
import re
from collections.abc import Callable, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from gitopsmith.base.trees import Map
from gitopsmith.kube.gotemplate import values as go
from gitopsmith.kube.gotemplate.values import StringMap, TemplateError, Unsupported, show, type_name

_TYPES: dict[str, object] = {"s": "", "i": 0, "b": False, "m": {}, "l": []}  # `a` takes any
_LONGEST_LIST = 100_000
_MOST_ATTEMPTS = 20_000_000
_ATOM = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?(?::|P<\w+>)|.", re.DOTALL)
_DIALECTS_DIFFER = re.compile(r"\[\[|\[:|\\[0-9Z]|\(\?(?!:|P<)|\{,|[*+?}]\+|--|&&|\|\||~~")


class Function(NamedTuple):
    """A function. `signature` has a letter for each parameter, as in _TYPES or `a`; `*` repeats."""

    signature: str
    run: Callable[..., object] | None  # None: Go has it, and we do not

    def call(self, name: str, arguments: list[object]) -> object:
        letters = self.signature
        if letters.endswith("*"):
            letters = letters[:-2] + letters[-2] * (len(arguments) - len(letters) + 2)
        if len(letters) != len(arguments):
            raise TemplateError(f"wrong number of arguments for {name}")
        for position, letter in enumerate(letters):
            if letter == "m" and arguments[position] is None:
                arguments[position] = {}
            if letter != "a" and type(arguments[position]) is not type(_TYPES[letter]):
                wanted, given = type_name(_TYPES[letter]), type_name(arguments[position])
                raise TemplateError(f"wrong type for {name}: expected {wanted}, got {given}")
        if self.run is None:
            raise Unsupported(f"the function {name} is not supported", name=name)
        try:
            return self.run(*arguments)
        except (ValueError, TypeError, OverflowError, RecursionError):
            # Such as text that is cut inside a character, or a number that wraps around.
            raise Unsupported(f"{name} is not supported for these values", name=name) from None


def _compare(test: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def compare(left: object, right: object) -> bool:
        if test is operator.eq and (left is None or right is None):
            return left is right
        comparable = (str, int, float, bool) if test is operator.eq else (str, int, float)
        if type(left) is not type(right) or type(left) not in comparable:
            types = f"{type_name(left)} and {type_name(right)}"
            raise TemplateError(f"incompatible types for comparison: {types}")
        return test(left, right)

    return compare


_equal = _compare(operator.eq)


def _index(value: object, *keys: object) -> object:
    for key in keys:
        if isinstance(value, dict) and isinstance(key, str):
            value = value.get(key, "" if isinstance(value, StringMap) else None)
        elif isinstance(value, list | str) and type(key) is int:
            items = value.encode() if isinstance(value, str) else value
            if not 0 <= key < len(items):
                raise TemplateError(f"index out of range: {key}")
            value = items[key]
        else:
            raise TemplateError(f"can't index {type_name(value)} with {type_name(key)}")
    return value


def _length(value: object) -> int:
    if not isinstance(value, str | list | dict):
        raise TemplateError(f"len of type {type_name(value)}")
    return len(value.encode() if isinstance(value, str) else value)


def _dig(*arguments: object) -> object:
    *keys, default, value = arguments
    for key in keys:
        if type(value) is not dict or not isinstance(key, str):
            raise TemplateError(f"dig can't look into {type_name(value)}: use index")
        if key not in value:
            return default
        value = value[key]
    return value


def _integer(value: object) -> int:
    """Sprig's cast: what is no number counts as 0."""
    if isinstance(value, str):
        if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,17})", value):
            return int(value)
        if re.match(r"[-+]?[0-9]", value):
            raise ValueError(value)  # depends on the version of the cast library
    return _int64(int(value)) if isinstance(value, int | float) else 0


def _int64(number: int) -> int:
    if not -(2**63) <= number < 2**63:
        raise OverflowError
    return number


def _divide(left: object, right: object) -> int:
    left, right = _integer(left), _integer(right)
    if not right:
        raise TemplateError("integer divide by zero")
    return int(abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1))


def _repeat(count: int, text: str) -> str:
    if count < 0:
        raise TemplateError("negative repeat count")
    go.fit(count * len(text))
    return text * count


def _replace(old: str, new: str, text: str) -> str:
    go.fit(text.count(old) * len(new))
    return text.replace(old, new)


def _indent(width: int, text: str) -> str:
    return _repeat(width, " ") + _replace("\n", "\n" + _repeat(width, " "), text)


def _join(separator: str, items: object) -> str:
    items = items if isinstance(items, list) else [items]
    go.fit(len(separator) * len(items))
    return separator.join(show(item) for item in items if item is not None)


def _split(separator: str, text: str) -> list[str]:
    return text.split(separator) if separator else list(text)


def _substring(start: int, end: int, text: str) -> str:
    content = text.encode()
    stop = len(content) if start >= 0 and not 0 <= end <= len(content) else end
    if not max(start, 0) <= stop <= len(content):
        raise TemplateError("substr: bounds out of range")
    return content[max(start, 0) : stop].decode()


def _regex(pattern: str, text: str) -> re.Pattern[str]:
    """A pattern of Go's, if Python's agrees with it and cannot backtrack for long on the text."""
    atoms = _ATOM.findall(pattern)
    shape = "".join(atom[0] if atom[0] in "()|*+?{" else "x" for atom in atoms)
    repeats = sum(map(shape.count, "*+{"))
    choices = sum(map(shape.count, "?|"))
    if _DIALECTS_DIFFER.search(pattern) or len(pattern) > 500:
        raise Unsupported(f"the regular expression {pattern[:80]} is not supported")
    attempts = math.comb(len(text) + repeats + 1, repeats + 1) * 2**choices
    if re.search(r"[|*+?{].*\)[*+{]", shape) or attempts > _MOST_ATTEMPTS:
        raise Unsupported(f"the regular expression {pattern} could take too long")
    try:
        return re.compile("".join(r"\Z" if atom == "$" else atom for atom in atoms), re.ASCII)
    except (re.error, OverflowError):
        raise Unsupported(f"the regular expression {pattern} is not supported") from None


def _regex_replace(pattern: str, text: str, new: str, literal: bool = False) -> str:
    compiled = _regex(pattern, text)
    end = -1
    go.fit((len(text) + 1) * (len(new) + new.count("$")))

    def expand(match: re.Match[str]) -> str:
        nonlocal end
        follows = match.end() == end
        end = match.end()
        if follows:  # Go skips an empty match right after another match
            return ""
        if literal:
            return new
        groups = {str(number): match[number] for number in range(compiled.groups + 1)}
        groups |= match.groupdict() | {"$": "$"}
        reference = r"\$(?:(\$|\w+)|\{(\w+)\})"
        return re.sub(reference, lambda at: groups.get(at[1] or at[2]) or "", new)

    return compiled.sub(expand, text)


def _recase(change: Callable[[str], str]) -> Callable[[str], str]:
    """Go maps one character to one, so it leaves ß alone."""
    return lambda text: "".join(new if len(new := change(char)) == 1 else char for char in text)


def _merge(override: bool, into: Map, *others: Mapping[str, object]) -> Map:
    for other in others:
        for key, value in list(other.items()):
            if isinstance(value, dict) and isinstance(into.get(key), dict):
                _merge(override, into[key], value)
            elif isinstance(value, dict | list) and _kind(value) != _kind(into.get(key, value)):
                raise ValueError(key)
            elif override or (not into.get(key) and value is not None):
                into[key] = value
    return into


def _from_json(text: str) -> object:
    try:
        return json.loads(text, parse_int=float)
    except json.JSONDecodeError:
        return None


def _fail(message: str) -> None:
    raise TemplateError(message)


def _until(count: int) -> list[int]:
    if abs(count) > _LONGEST_LIST:
        raise Unsupported(f"a list grows past the limit of {_LONGEST_LIST:,} items")
    return list(range(0, count, -1 if count < 0 else 1))


def _set(mapping: dict[str, object], key: str, value: object) -> Map:
    mapping[key] = value
    return mapping


def _unset(mapping: dict[str, object], key: str) -> Map:
    mapping.pop(key, None)
    return mapping


def _identity(value: object) -> tuple[type, str]:
    return type(value), go.to_json(value)


def _kind(value: object) -> str:
    if isinstance(value, dict | list):
        return "map" if isinstance(value, dict) else "slice"
    return "invalid" if value is None else type_name(value)


def _quoted(wrap: Callable[[str], str]) -> Callable[..., str]:
    return lambda *values: " ".join(wrap(show(value)) for value in values if value is not None)


_SUPPORTED: dict[str, tuple[str, Callable[..., object]]] = {
    # Go's own. The evaluator stops `and` and `or` early, so only the last operand is left.
    "and": ("aa*", lambda *values: values[-1]),
    "or": ("aa*", lambda *values: values[-1]),
    "not": ("a", operator.not_),
    "eq": ("aaa*", lambda left, *others: any(_equal(left, other) for other in others)),
    "ne": ("aa", lambda left, right: not _equal(left, right)),
    **{name: ("aa", _compare(getattr(operator, name))) for name in ("lt", "le", "gt", "ge")},
    "index": ("aa*", _index),
    "len": ("a", _length),
    "print": ("a*", go.sprint),
    "printf": ("sa*", go.sprintf),
    "println": ("a*", lambda *values: " ".join(map(show, values)) + "\n"),
    # Choices
    "default": ("aa*", lambda default, *given: (given and given[0]) or default),
    "empty": ("a", operator.not_),
    "coalesce": ("a*", lambda *values: next(filter(None, values), None)),
    "ternary": ("aab", lambda yes, no, test: yes if test else no),
    "fail": ("s", _fail),
    "kindOf": ("a", _kind),
    "kindIs": ("sa", lambda kind, value: _kind(value) == kind),
    # Text
    "toString": ("a", show),
    "quote": ("a*", _quoted(go.quote)),
    "squote": ("a*", _quoted("'{}'".format)),
    "cat": ("a*", _quoted(str)),
    "lower": ("s", _recase(str.lower)),
    "upper": ("s", _recase(str.upper)),
    "title": ("s", lambda text: re.sub(r"\b\w", lambda at: _recase(str.title)(at[0]), text)),
    "trim": ("s", str.strip),
    "trimAll": ("ss", lambda characters, text: text.strip(characters)),
    "trimPrefix": ("ss", lambda prefix, text: text.removeprefix(prefix)),
    "trimSuffix": ("ss", lambda suffix, text: text.removesuffix(suffix)),
    "hasPrefix": ("ss", lambda prefix, text: text.startswith(prefix)),
    "hasSuffix": ("ss", lambda suffix, text: text.endswith(suffix)),
    "contains": ("ss", lambda part, text: part in text),
    "trunc": ("is", lambda n, text: (text.encode()[n:] if n < 0 else text.encode()[:n]).decode()),
    "substr": ("iis", _substring),
    "replace": ("sss", _replace),
    "repeat": ("is", _repeat),
    "indent": ("is", _indent),
    "nindent": ("is", lambda width, text: "\n" + _indent(width, text)),
    "join": ("sa", _join),
    "splitList": ("ss", _split),
    "split": ("ss", lambda *given: StringMap((f"_{n}", s) for n, s in enumerate(_split(*given)))),
    "base": ("s", lambda path: posixpath.basename(path.rstrip("/")) or path[:1] or "."),
    "dir": ("s", lambda path: posixpath.normpath(posixpath.dirname(path))),
    "clean": ("s", posixpath.normpath),
    "ext": ("s", lambda path: "".join(re.findall(r"\.[^./]*\Z", path))),
    "regexMatch": ("ss", lambda pattern, text: bool(_regex(pattern, text).search(text))),
    "regexFind": ("ss", lambda pattern, text: (_regex(pattern, text).search(text) or [""])[0]),
    "regexReplaceAll": ("sss", _regex_replace),
    "regexReplaceAllLiteral": ("sss", lambda old, text, new: _regex_replace(old, text, new, True)),
    # Encodings
    "toJson": ("a", go.to_json),
    "mustToJson": ("a", go.to_json),
    "toRawJson": ("a", lambda value: go.to_json(value, raw=True)),
    "fromJson": ("s", _from_json),
    "b64enc": ("s", lambda text: base64.b64encode(text.encode()).decode()),
    "b64dec": ("s", lambda text: base64.b64decode(text, validate=True).decode()),
    "sha1sum": ("s", lambda text: hashlib.sha1(text.encode()).hexdigest()),
    "sha256sum": ("s", lambda text: hashlib.sha256(text.encode()).hexdigest()),
    # Numbers
    "int": ("a", _integer),
    "int64": ("a", _integer),
    "atoi": ("s", lambda text: _int64(int(text)) if re.fullmatch("[-+]?[0-9]+", text) else 0),
    "add": ("a*", lambda *values: _int64(sum(map(_integer, values)))),
    "add1": ("a", lambda value: _int64(_integer(value) + 1)),
    "sub": ("aa", lambda left, right: _int64(_integer(left) - _integer(right))),
    "mul": ("aa*", lambda *values: _int64(math.prod(map(_integer, values)))),
    "div": ("aa", _divide),
    "mod": ("aa", lambda left, right: _integer(left) - _divide(left, right) * _integer(right)),
    "max": ("aa*", lambda *values: max(map(_integer, values))),
    "min": ("aa*", lambda *values: min(map(_integer, values))),
    # Lists
    "list": ("a*", lambda *items: list(items)),
    "until": ("i", _until),
    "first": ("l", lambda items: items[0] if items else None),
    "last": ("l", lambda items: items[-1] if items else None),
    "append": ("la", lambda items, item: [*items, item]),
    "prepend": ("la", lambda items, item: [item, *items]),
    "concat": ("ll*", lambda *lists: [item for items in lists for item in items]),
    "reverse": ("l", lambda items: items[::-1]),
    "compact": ("l", lambda items: list(filter(None, items))),
    "uniq": ("l", lambda items: list({_identity(item): item for item in items}.values())),
    "sortAlpha": ("l", lambda items: sorted(show(item) for item in items if item is not None)),
    "has": ("aa", lambda item, items: _identity(item) in map(_identity, items or [])),
    # Maps
    "dict": (
        "a*",
        lambda *items: dict(zip_longest(map(show, items[::2]), items[1::2], fillvalue="")),
    ),
    "get": ("ms", lambda mapping, key: mapping.get(key, "")),
    "hasKey": ("ms", operator.contains),
    "dig": ("aaaa*", _dig),
    "set": ("msa", _set),
    "unset": ("ms", _unset),
    "keys": ("m", sorted),  # Go's order is random, so a template that is of any use sorts them
    "pick": ("ms*", lambda mapping, *keys: {key: mapping[key] for key in keys if key in mapping}),
    "omit": (
        "ms*",
        lambda mapping, *keys: {key: mapping[key] for key in mapping if key not in keys},
    ),
    "deepCopy": ("a", copy.deepcopy),
    "merge": ("mm*", lambda *maps: _merge(False, *maps)),
    "mergeOverwrite": ("mm*", lambda *maps: _merge(True, *maps)),
}

# Known by name, so that they are not reported as mistakes.
_OTHERS = """
abbrev abbrevboth add1f addf adler32sum ago all any b32dec b32enc bcrypt biggest buildCustomCert
call camelcase ceil chunk date dateInZone dateModify date_in_zone date_modify decryptAES deepEqual
derivePassword divf duration durationRound encryptAES float64 floor genCA genCAWithKey
genPrivateKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey
getHostByName hello html htmlDate htmlDateInZone htpasswd initial initials isAbs js kebabcase maxf
minf mulf mustAppend mustChunk mustCompact mustDateModify mustDeepCopy mustFirst mustFromJson
mustHas mustInitial mustLast mustMerge mustMergeOverwrite mustPrepend mustPush mustRegexFind
mustRegexFindAll mustRegexMatch mustRegexReplaceAll mustRegexReplaceAllLiteral mustRegexSplit
mustRest mustReverse mustSlice mustToDate mustToPrettyJson mustToRawJson mustUniq mustWithout
must_date_modify nospace now osBase osClean osDir osExt osIsAbs pluck plural push randAlpha
randAlphaNum randAscii randBytes randInt randNumeric regexFindAll regexQuoteMeta regexSplit rest
round semver semverCompare seq sha512sum shuffle slice snakecase splitn subf swapcase toDate
toDecimal toPrettyJson toStrings trimall tuple typeIs typeIsLike typeOf unixEpoch untilStep untitle
urlJoin urlParse urlquery uuidv4 without wrap wrapWith
"""

SPRIG = dict.fromkeys(_OTHERS.split(), Function("a*", None)) | {"values": Function("m", None)}
SPRIG |= {name: Function(*definition) for name, definition in _SUPPORTED.items()}
