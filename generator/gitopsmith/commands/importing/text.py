"""A repo's data as a spec has to spell it."""

import json
import re
from collections.abc import Container
from typing import Any

from gitopsmith.base.trees import rebuilt
from gitopsmith.base.yaml.write import Verbatim, flow, quoted
from gitopsmith.commands.importing.comments import Steps
from gitopsmith.commands.importing.model import Written
from gitopsmith.spec.references import literal

_MOST_ON_A_LINE, _LONGEST_LINE = 4, 70
_REFERENCE = r"<< [\w.-]+ >>"
_NEEDS_NO_QUOTES = re.compile(rf"(?=\w|<|/)(?=.*<<)({_REFERENCE}|[\w./:@-])+(?<!:)", re.ASCII)


def fingerprint(data: object) -> str:
    """Equal for equal data. Unlike with `==`, 1 is not true."""
    return json.dumps(data, sort_keys=True)


def length(data: object) -> int:
    """About how many lines it takes."""
    if isinstance(data, dict) and data:
        return sum(length(x) + bool(x and isinstance(x, dict | list)) for x in data.values())
    if isinstance(data, list) and data:
        return sum(map(length, data))
    return 1 + data.count("\n") if isinstance(data, str) else 1


def escaped(data: object) -> Any:
    """Text that looks like a reference stays text, unless it was written as one."""
    return rebuilt(data, _escaped, keys=True)


def _escaped(data: object) -> object:
    return literal(data) if isinstance(data, str) and not isinstance(data, Written) else data


def referring(data: object, word: str, path: str) -> object:
    """Escaped text, with a reference in place of the last mention of a word."""
    if isinstance(data, dict | list):
        return rebuilt(data, lambda item: referring(item, word, path))
    if not isinstance(data, str) or word not in data:
        return data
    if re.search(r"[<>\\\n]", re.sub(_REFERENCE, "", data)):
        return data
    mentions = re.finditer(rf"{_REFERENCE}|(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])", data)
    for found in [each for each in mentions if each[0] == word][-1:]:
        return f"{data[: found.start()]}<< {path} >>{data[found.end() :]}"
    return data


def tidied(data: object) -> object:
    """Escaped data, with no quotes around a reference that does without."""
    return rebuilt(data, _unquoted)


def _unquoted(data: object) -> object:
    return Verbatim(data) if isinstance(data, str) and _NEEDS_NO_QUOTES.fullmatch(data) else data


def compact(data: object, commented: Container[Steps], steps: Steps = ()) -> object:
    """Values in which a few short words share a line, unless one of them has a comment."""
    if not isinstance(data, dict | list):
        return data
    items = dict(data.items() if isinstance(data, dict) else enumerate(data))
    is_bare = not any((*steps, key) in commented for key in items)
    if steps[1:] and 1 < len(items) <= _MOST_ON_A_LINE and is_bare and (line := _one_line(data)):
        return Verbatim(line)
    inner = {key: compact(item, commented, (*steps, key)) for key, item in items.items()}
    return inner if isinstance(data, dict) else list(inner.values())


def _one_line(data: dict[str, object] | list[object]) -> str:
    """Empty if that would be hard to read."""
    values = data.values() if isinstance(data, dict) else data
    if any(isinstance(x, dict | list | Verbatim) or "\n" in str(x) for x in values):
        return ""
    words = [quoted(x) if isinstance(x, str) and ":" not in x else flow(x) for x in values]
    if isinstance(data, dict):
        words = [f"{quoted(key)}: {word}" for key, word in zip(data, words, strict=True)]
    line = ("{%s}" if isinstance(data, dict) else "[%s]") % ", ".join(words)
    return line if len(line) <= _LONGEST_LINE else ""
