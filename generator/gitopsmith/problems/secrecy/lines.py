"""Find secrets by the keys before them, in text that no parser may take."""

import re
from collections.abc import Iterator

from gitopsmith.problems.secrecy.hints import Hint, hint_of, may_be_secret, name_within
from gitopsmith.problems.secrecy.signs import LAST_APPLIED, is_no_code

Span = tuple[int, int]  # as for a slice

_DOCUMENT = re.compile(r"(?ms).+?(?=^---|\Z)")
_IS_SECRET_OBJECT = re.compile(r"""\bkind["']?: *+["']?Secret\b""")
_LINE = re.compile(r"(?m)^[ \t]*+(?:-[ \t]++)*+(?:export )?(\S(?:[^\r\n]*\S)?)")
_KEY = re.compile(r"""(?<![\w./-])["']?([\w./-]++)["']?[ \t]*+(=|:(?![^\s"'{]))[ \t]*+""")
_QUOTED = re.compile(r"""(?:"((?:\\.|[^"\\])*+)"|'((?:''|[^'])*+)')(?![^\s,;}\])/>])""")
_TO_COMMENT = re.compile(r"(?:[^ ]| (?!#))*+")
_IN_FLOW = re.compile(r"[^,}]*+")
_WORD = re.compile(r"""(?:[^\s"';&]|[;&](?![\w ]{1,40}=|$))*+""")  # up to an address's next key
_CODE = re.compile(r"[\w.]++[(\[].*[)\]]|[\w.]++[(\[]$|`|\$[({]?\w++$")
# Punctuation, the head of a block of text, or a part of a template.
_NO_DATA = re.compile(r"""[\W_]*+$|[|>][-+\d]*$|["']?(\{\{|<<)|>{7}""")
_MAP = re.compile(r"\{.*\},?")


def spans_by_key(text: str) -> Iterator[Span]:
    for document in _DOCUMENT.finditer(text):
        scanner = _LineScanner(is_secret_object=bool(_IS_SECRET_OBJECT.search(document[0])))
        for line in _LINE.finditer(text, *document.span()):
            offset = line.start(1)
            for start, end in scanner.spans(line[1], offset - line.start()):
                yield offset + start, offset + end


class _LineScanner:
    """Takes the lines of one document in order, each less its indent."""

    def __init__(self, is_secret_object: bool) -> None:
        self._data_keys = ["stringData"]
        if is_secret_object:
            self._data_keys += "data", LAST_APPLIED
        self._data_indent: int | None = None  # while in a Secret's data
        self._key = ""  # whose value may go on in deeper lines
        self._key_indent = 0
        self._name = ""  # for a `value` that follows
        self._maps: list[tuple[str, int]] = []  # the name and the indent of each that is open

    def spans(self, line: str, indent: int) -> Iterator[Span]:
        first = _KEY.match(line)
        entry = first if first and first[2] == ":" else None
        if self._data_indent is not None and (indent > self._data_indent or not entry):
            yield from _all_from(entry.end() if entry else 0, line)
            return
        self._data_indent = None
        if entry:
            self._maps = [opened for opened in self._maps if opened[1] < indent]
            self._key = self._name_for(entry[1])
            self._key_indent = indent
            if entry.end() == len(line):
                self._maps.append((self._key, indent))
        elif indent > self._key_indent and line[0] != "#" and may_be_secret(self._key, line):
            yield 0, len(line)
        yield from self._values(line, indent)

    def _name_for(self, key: str) -> str:
        if key == "value":
            return self._name
        return name_within(self._maps[-1][0], key) if self._maps else key

    def _values(self, line: str, indent: int) -> Iterator[Span]:
        done = 0
        while pair := _KEY.search(line, done):
            key = self._name_for(pair[1])
            done = pair.end()
            if key in self._data_keys and pair[2] == ":":
                self._data_indent = indent
                yield from _all_from(done, line)
                return
            if key == "name":
                self._name = re.split(r"[^\w.-]", line[done : done + 200].lstrip("\"'"))[0]
            elif hint_of(key) and not _MAP.fullmatch(line, done):
                (start, end), may_be_code = _value(pair)
                value = line[start:end]
                if may_be_secret(key, value) and not (may_be_code and _is_code(pair, value)):
                    yield start, end
                    done = end


def _is_code(pair: re.Match[str], value: str) -> bool:
    """Whether a value without quotes is rather a part of a script or of a sentence."""
    weakest = Hint.STRONG if " " in pair[0] else Hint.MEDIUM  # `token = name` is mostly code
    if pair[2] == "=" and hint_of(pair[1]) >= weakest:
        return bool(_CODE.match(value))
    return not is_no_code(value)


def _all_from(start: int, line: str) -> Iterator[Span]:
    if not _NO_DATA.match(line, start):
        yield start, len(line)


def _value(pair: re.Match[str]) -> tuple[Span, bool]:
    """Where a key's value stands, and whether that may as well be code or prose."""
    line = pair.string
    is_yaml = pair[2] == ":"
    if quoted := _QUOTED.match(line, pair.end()):
        return quoted.span(quoted.lastindex or 0), False
    if pair.start() == 0:
        return span_after(pair, _TO_COMMENT), not is_yaml and " " in pair[0]
    if is_yaml and line.endswith(("{", "{ ", ",", ", "), 0, pair.start()):
        return span_after(pair, _IN_FLOW), False
    return span_after(pair, _WORD), True


def span_after(before: re.Match[str], pattern: re.Pattern[str]) -> Span:
    """What a pattern that may be empty matches right after another match."""
    match = pattern.match(before.string, before.end())
    assert match
    return match.span()
