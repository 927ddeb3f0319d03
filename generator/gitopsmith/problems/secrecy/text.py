"""The secrets in any text: an address, a command, a config file, or a program's complaint."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

from gitopsmith.problems.secrecy import hints, signs
from gitopsmith.problems.secrecy.hints import Hint, Span, hint_of

HIDDEN = "(hidden)"

Label = Callable[[str], str]  # what to print in place of a secret

# A password may hold a slash, but `host:8080/` is no login.
_LOGIN = re.compile(r"""://([^\s/:"'?#]{0,2000}(?::(?!\d+/)[^\s/@]{0,200}/?[^\s/]{0,2000})?)@""")
_LOGIN_WITHOUT_SCHEME = re.compile(r"\w:([^\s/:@]{1,200})@(?:[\w-]++\.[a-z]|tcp\()")
_TAKES_TOKENS = ("http", "https", "oci", "nats")  # as the user's name, too
_ONE_NAME = re.compile(r"[a-z0-9./_-]*+")  # as most values are
_REST_OF_TOKEN = re.compile(r"[\w+/=-]*+")
_REST_OF_KEY = re.compile(r"(?s).*?(?:-----END [A-Z ]*-----|\Z)")
_REST_OF_BASE64 = re.compile(r"[\w+/=]*+(?:\s++[\w+/=]++(?!:))*+")
_BASE64 = re.compile(r"([A-Za-z0-9+/]{8,}+)=*")

_KEY = r"(?P<key>[\w.-]{1,100}+)"
_QUOTED = r"""(?P<quote>["'])(?P<value>(?:(?!(?P=quote)).){1,2000}+)"""
_ARGUMENT = r"""(?P<quote>["'])?(?P<value>(?(quote)(?:(?!(?P=quote)).){1,2000}+|[^\s"'-]\S*+))"""

# The key says whether the value is a secret.
_PAIRS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"(?<!\S)--?{_KEY} ++{_ARGUMENT}",  # --password x
        rf"<{_KEY}(?: [^<>]{{0,200}})?>\s*+(?P<value>[^<>\n]{{1,2000}}+)\s*+</",  # <password>x</
        rf"""\b(?:name|key)=["']{_KEY}["'](?: ++value={_QUOTED})""",  # in XML
        rf"""\b(?:name|key)=["']{_KEY}["']>(?P<value>[^<>\n]{{1,2000}}+)<""",
        rf"""["']{_KEY}["'](?:\]? *+=>?|,) *+(?!["']-){_QUOTED}""",  # 'password' => 'x'
        rf"(?<![\w.-]){_KEY} *+(?:=>|:=) *+{_QUOTED}",
        rf"""["'](?=[A-Z]){_KEY}: (?P<value>[^\s"']++)["']""",  # curl -H "Private-Token: x"
    )
]
# `requirepass x`. Prose has this form too.
_DIRECTIVE = re.compile(rf"(?<![\w./-]){_KEY}[ \t]++(?![=:])(?={_ARGUMENT})")
_IS_SETTING = re.compile(
    r"[ \t]*+(\S++[ \t]++){1,2}|.*\b(login|user|username) \S++ [\w-]*password "
)

# The form alone says that the value is a secret.
_FORMS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"(?i:authorization)[\"']?[:= ] *+[\"']?(?:[\w-]++ )?(?P<value>[\w.+/=~:-]{8,}+)",
        r"\b(?:Bearer|Basic) (?![a-z]++\b)(?P<value>[\w.+/=~-]{8,}+)",
        r"(?i:\b(?:set-)?cookie): *+(?P<value>[\w-]++=[^\n\"']++)",
        rf"(?i:\bidentified (?:with \w++ )?by) {_ARGUMENT}",
        r"(?<!\S)(?:-u|--user)[ =]?[\"']?[A-Za-z][\w.@-]*+:(?P<value>[^\s\"']++)",
        rf"\b(?:mysql|maria)\w*+ .{{0,300}}?(?<!\S)-p{_ARGUMENT}",
        rf"\b(?:sshpass|login|mongo\w*+) (?:.{{0,300}}? )?-p ++{_ARGUMENT}",
        rf"\b(?:redis-cli (?:.{{0,300}}? )?-a|ldap\w++ (?:.{{0,300}}? )?-w) ++{_ARGUMENT}",
        rf"\b(?:sqlcmd|mosquitto_\w++) (?:.{{0,300}}? )?-P ++{_ARGUMENT}",
        rf"\becho (?:-n )?{_ARGUMENT}[\"']? *+\|.{{0,300}}?(?:--password-stdin|chpasswd)",
        r"(?:\bstats auth \w++| -pass(?:in|out|word)? pass):(?P<value>[^\s\"']++)",
        r"\w:(?P<value>[^\s/:@]{1,200}+)@tcp\(",
        rf"\b(?:add_user|htpasswd -\w*b\w*+ \S++|alias set \S++ \S++) \S++ {_ARGUMENT}",
        r"^[ \t]*+user \S++ (?:.{0,300}? )?>(?P<value>\S++)",  # Redis
        r"^[ \t]*+[\w.*-]++:(?:\d++|\*):[\w*-]++:[\w*-]++:(?P<value>\S++)$",  # .pgpass
        r"(?:jdbc:oracle:\w++:|\bsqlplus )\w++/(?P<value>[^\s@]++)@",
        r"(?P<value>(?:\$(?:2[abxy]?|[156y]|apr1|argon2\w*+|pbkdf2[\w-]*+)\$|\{S?SHA\})[^\s\"']{8,}+)",
        r"\b(?P<value>A[KS]IA[0-9A-Z]{16})\b",
    )
]

_LONG_WORD = re.compile(r"[A-Za-z0-9]{10,}+")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]++|[A-Z]++|[0-9]++")
# What a rule for passwords demands, as in `Winter2024!`.
_MIXED = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[!#%^&*?])[\w!#$%^&*?@-]{8,40}")
_WORTH_A_LOOK = re.compile(r"[A-Za-z0-9]{10}|[!#%^&*?]")
_COMMIT = re.compile(r"[0-9a-f]{40}")
# Random too, and meant to be seen.
_PUBLIC = re.compile(
    r"-----BEGIN (?:CERTIFICATE|(?:RSA |PGP )?PUBLIC KEY)[A-Z ]*+-----[^-]*+"
    r"|LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS[\w+/=]*+|(?:ssh|ecdsa)-[\w-]{1,30}+ AAAA\S++"
    r"|(?i:sha\d*+|digest|checksum|commit|\b(?:u?id|tag|name|image))[\"']?[:=-] *+\S++"
    r"|ENC\[[^\]\n]*+|\bage1\w++|\barn:\S++"
)
_TOKEN_OF_ADDRESS = re.compile(r"[\w+%-]++")
_TOKEN = re.compile(r"""[^\s"',;:=<>]++=*+(?![^\s"',;<])|[^\s"',;:=<>]++""")


def hide(text: str, known: frozenset[str] = frozenset()) -> str:
    return replaced(text, spans_in(text, known))


def spans_in(text: str, known: frozenset[str] = frozenset()) -> list[Span]:
    """Where a text's secrets stand, in order. It may hold copies of the `known` ones."""
    spans = [*spans_by_shape(text), *_copies(text, known)]
    if ":" in text or "=" in text:  # most values have neither
        spans += (password.span(1) for password in signs.passwords_in(text))
        spans += [*_logins(text), *hints.spans_by_key(text)]
    if not _ONE_NAME.fullmatch(text):
        spans += _spans_in_commands(text)
    return joined(spans)


def replaced(text: str, spans: Iterable[Span], label: Label = lambda secret: HIDDEN) -> str:
    parts: list[str] = []
    done = 0
    for start, end in spans:
        parts += text[done:start], label(text[start:end])
        done = end
    return "".join([*parts, text[done:]])


def joined(spans: Iterable[Span]) -> list[Span]:
    """The spans in order, with those that overlap made one."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def spans_by_shape(text: str) -> Iterator[Span]:
    """The private keys and tokens, each to its end: a sign matches only the start of one."""
    for sign in signs.PRIVATE_KEY, signs.TOKEN:
        end = 0
        while match := sign.search(text, end):
            _, end = hints.span_after(match, _rest_after(match[0]))
            yield match.start(), end


def _rest_after(start: str) -> re.Pattern[str]:
    if start.startswith("-----"):
        return _REST_OF_KEY
    return _REST_OF_BASE64 if start.startswith("LS0t") else _REST_OF_TOKEN


def _logins(text: str) -> Iterator[Span]:
    for login in _LOGIN.finditer(text):
        user, _, password = login[1].partition(":")
        start, end = login.span(1)
        if hints.is_filled_in_later(password or user) or (password or user).startswith("<<"):
            continue
        if user and text.endswith(_TAKES_TOKENS, 0, login.start()):
            yield start, end
        elif password:
            yield end - len(password), end
    for login in _LOGIN_WITHOUT_SCHEME.finditer(text):
        if signs.is_random(login[1]):
            yield login.span(1)


def _copies(text: str, known: frozenset[str]) -> Iterator[Span]:
    """The copies of known secrets: also in another case, escaped, or anywhere within base64."""
    if pattern := _any_of(known):
        yield from (match.span() for match in pattern.finditer(text))
        for match in _BASE64.finditer(text):
            if len(match[1]) % 4 == 1:
                continue  # no base64 has that length
            if pattern.search(base64.b64decode(f"{match[1]}==").decode(errors="replace")):
                yield match.span()


@lru_cache(maxsize=64)
def _any_of(known: frozenset[str]) -> re.Pattern[str] | None:
    secrets = (secret for secret in map(str.strip, known) if len(secret) >= signs.SHORTEST)
    spellings = {spelling for secret in secrets for spelling in _spellings(secret)}
    longest_first = sorted(spellings, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first))) if spellings else None


def _spellings(secret: str) -> list[str]:
    in_json = json.dumps(secret, ensure_ascii=False)[1:-1]
    in_go_json = re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", in_json)
    escaped = [in_json, in_go_json, secret.replace("'", "''"), quote(secret), quote_plus(secret)]
    return [secret, secret.upper(), secret.lower(), *escaped]


def _spans_in_commands(text: str) -> Iterator[Span]:
    """The secrets in commands, headers and config files, where no `:` or `=` follows a key."""
    for pattern in _PAIRS:
        for pair in pattern.finditer(text):
            if hints.may_be_secret(pair["key"], pair["value"]):
                yield pair.span("value")
    for directive in _DIRECTIVE.finditer(text):
        if hint_of(directive["key"]) >= Hint.MEDIUM and _sets_secret(directive):
            yield directive.span("value")
    for pattern in _FORMS:
        for form in pattern.finditer(text):
            if not _is_variable(form["value"]):
                yield form.span("value")


def _sets_secret(directive: re.Match[str]) -> bool:
    """Whether two words are a key and its secret, and not part of a sentence."""
    text = directive.string
    value = directive["value"]
    if _is_variable(value) or not hints.may_be_secret(directive["key"], value.rstrip(";")):
        return False
    if re.search(r"\d", value) and re.search("[A-Za-z]", value) and not signs.is_name(value):
        return True
    if hint_of(directive["key"]) is not Hint.STRONG:
        return False
    start, end = directive.span("value")
    before = text[max(0, start - 300) : start].rpartition("\n")[2]
    ends_line = text[end : end + 1] in ("", "\n", "\r")
    return bool(directive["quote"] or (ends_line and _IS_SETTING.fullmatch(before)))


def _is_variable(value: str) -> bool:
    """Whether a word is a variable, or only the start of one such as `{{ .password }}`."""
    return hints.is_filled_in_later(value) or bool(re.match(r"<<$|\$\(\w++$|\$[a-z_]++;?$", value))


def random_spans(text: str) -> Iterator[Span]:
    """The words that are as random as a generated password, with the punctuation around each."""
    if not _WORTH_A_LOOK.search(text):
        return
    text = _PUBLIC.sub(lambda public: " " * len(public[0]), text)
    for run in re.finditer(r"\S++", text):
        pattern = _TOKEN_OF_ADDRESS if "://" in run[0] else _TOKEN
        for token in pattern.finditer(text, *run.span()):
            is_mixed = len(token[0]) <= 40 and _MIXED.fullmatch(token[0])
            if is_mixed or any(map(_is_random_word, _LONG_WORD.findall(token[0]))):
                yield token.span()


def _is_random_word(word: str) -> bool:
    # In camelCase the syllables are long. In one case, a short word is the hash in a name.
    syllables = len(_SYLLABLE.findall(word.replace("k8s", "kube")))
    if word != word.lower() and word != word.upper():
        return len(word) < 2.7 * syllables
    return len(word) >= 20 and syllables > 4 and not _COMMIT.fullmatch(word)
