"""What a key hints about its value, and the secrets that follow such keys in a text.

What may be a secret is hidden, so these hints are wide. signs.py has the narrow ones, which refuse.
"""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache

from gitopsmith.problems.secrecy import signs

Span = tuple[int, int]  # as for a slice

# Each is matched against a key as `words_of` spells it.
_SAYS_NOTHING = re.compile(r"(_?\d++|_(value|b64|base64|data|plain|hash|string|json|text))+$")
_DESCRIBES = re.compile(
    r"(^|_)(existing|ref|from|((name|file|path|dir|type|mode|method|id|url|uri|endpoint|host|port"
    r"|user|username|namespace|provider|store|mount|volume|annotation|label|selector|scope|role"
    r"|audience|header|command|field|source|version|image|resource|setting|rule|server|domain)s?"
    r"|enabled?|create|generate|optional|required|ttl|length|policy|class|expiry|expiration"
    r"|lifetime|timeout|interval|seconds|format|algorithm|tag|repository|size|count|env|var|prefix"
    r"|issuer|location|strategy|kind|region|database|email|address|realm)$)"
    r"|^(use|enable|disable|allow|require|show|is|has|max|min|automount|checksum)_|public_?keys?$"
)
_STRONG = re.compile(
    r"(passw(or)?d|passphrase|passcode|(api|private|secret_?access|shared_?access)_?key"
    r"|(client|consumer|jwt|session|cookie|signing|shared|hmac|totp)_?secret|key_base"
    r"|(require|ssh|store|key|db|bind|root|admin)(pass|pw)|masterauth|dockerconfig(json)?"
    r"|(^|_)(pass|pwd|pw|psk|pin|salt|pepper|authorization|cookie|mnemonic|(ro|rw)?community))s?$"
)
_MEDIUM = re.compile(
    r"(token|(app|api|auth|oauth|webhook|bind)_?secret|credential|(^|_)cred"
    r"|(secret|access|account|encryption|licen[cs]e|signing|master|app|auth|shared|routing)_?key)s?$"
)
_WEAK = re.compile(
    r"passw|secret|(^|_)(token|pass|pwd|api_?key)_"
    r"|(keys?|(^|_)(auth|login|licen[cs]e|signature|sig|hmac|seed|sas|bearer|jwt|session))$"
)
_HOLDS_SECRETS = re.compile(r"(secrets?|secret_(env|data|value|var|variable)s?(_vars)?)$")
# Their values are random, and no secret.
_IDENTIFIES = re.compile(
    r"checksum|public|(^|_)(tag|image|digest|sha\d*|commit|revision|ref|version|hash|u?u?id|name"
    r"|fingerprint|thumbprint|ca|crt|cert|certificate|bundle|arn|repository|recipient)s?$"
)

_EMBEDDED = re.compile(
    r"\$\{[^{}\n]{1,200}\}|\$\([A-Za-z_][\w.-]*+( [^\n]{1,200})?\)"
    r"|\$?\{\{.{1,500}?\}\}|<<[^<>]{1,500}>>"
)
_NO_VALUE = re.compile(
    r"(?i)\W{0,2}|\*+|[|>][-+\d]*|true|false|yes|no|on|off|null|none|nil|enabled|disabled|required"
    r"|optional|change.?me|\(hidden(, changed)?\)|\.{0,2}(/[a-z0-9_.-]++){2,}|\w++://\S*+"
)
_NAMES_A_KEY = re.compile(r"(?i)password|secret|token|key|credentials|default|oauth2")
_NUMBERS = re.compile(r"[\d.:]{1,7}|\d++([.:]\d++)++|(\d++[smhd])++")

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


class Hint(IntEnum):
    NONE = 0
    WEAK = 1  # `key`: mostly a name, so only what reads as none is hidden
    MEDIUM = 2  # `token`: a single word is hidden too
    STRONG = 3  # `password`: all is hidden


@lru_cache(maxsize=4096)
def hint_of(key: str) -> Hint:
    words = _SAYS_NOTHING.sub("", signs.words_of(key[-200:]))
    if _DESCRIBES.search(words):
        return Hint.NONE
    for pattern, hint in (_STRONG, Hint.STRONG), (_MEDIUM, Hint.MEDIUM), (_WEAK, Hint.WEAK):
        if pattern.search(words):
            return hint
    return Hint.NONE


def may_be_secret(key: str, text: str) -> bool:
    """Whether all of a text is to be hidden, because of its key."""
    if signs.is_password(key, text):
        return True
    hint = hint_of(key)
    text = text.strip()
    if not hint or _NO_VALUE.fullmatch(text) or is_filled_in_later(text):
        return False
    return hint is Hint.STRONG or _reads_as_secret(text, hint)


def _reads_as_secret(text: str, hint: Hint) -> bool:
    """Whether a text is no name, number or prose, under a key that only hints at a secret."""
    if len(text) < signs.SHORTEST or _NAMES_A_KEY.fullmatch(text) or _NUMBERS.fullmatch(text):
        return False
    if text.isalnum():
        return hint is Hint.MEDIUM or not (len(text) < 24 and (text.isalpha() or text.isdigit()))
    is_prose = all(map(signs.is_name, text.split())) or (hint is Hint.WEAK and " " in text)
    return not (is_prose or signs.is_object_name(text) or signs.is_name(text.lstrip("/.")))


def is_filled_in_later(text: str) -> bool:
    """Whether it holds variables, and no more than names around them. `Tr0$(x)b` does not."""
    rest, count = _EMBEDDED.subn("0", text)
    if count:
        return all(signs.is_name(word) for word in re.split(r"""[\s:@"',]""", rest) if word)
    return bool(signs.VARIABLE.search(text))


@lru_cache(maxsize=4096)
def name_within(parent: str, key: str) -> str:
    """What an entry holds: what its key says, unless the map's own name says more.

    In `passwords: {alice: …}` that is a password, and in `password: {secretName: …}` it is not.
    """
    hint = hint_of(parent)
    if hint < Hint.MEDIUM and not _HOLDS_SECRETS.search(signs.words_of(parent)):
        return key
    if hint_of(key) or _DESCRIBES.search(signs.words_of(key)):
        return key
    return "passwords" if hint is Hint.STRONG else "credentials"


def name_of_argument(flag: str) -> str:
    """What the item after this one holds, in a list of arguments."""
    if flag in ("-p", "-P", "-a", "-u", "-w", "--user"):
        return "key"  # with some programs, these take a password
    return flag if re.fullmatch(r"--?[\w.-]++", flag) and hint_of(flag) else ""


@lru_cache(maxsize=4096)
def identifies(key: str) -> bool:
    """Whether a random value under this key is a version, a checksum or the like."""
    return bool(_IDENTIFIES.search(signs.words_of(key))) and not hint_of(key)


def spans_by_key(text: str) -> Iterator[Span]:
    """The secrets that follow their keys, in text that no parser may take."""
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
            self._data_keys += "data", signs.LAST_APPLIED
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
    return not signs.is_no_code(value)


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
