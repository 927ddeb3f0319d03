"""Find secrets in commands, headers and config files, where no `:` or `=` follows a key."""

import re
from collections.abc import Iterator

from gitopsmith.problems.secrecy.hints import Hint, hint_of, is_filled_in_later, may_be_secret
from gitopsmith.problems.secrecy.lines import Span
from gitopsmith.problems.secrecy.signs import is_name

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


def spans_in_commands(text: str) -> Iterator[Span]:
    for pattern in _PAIRS:
        for pair in pattern.finditer(text):
            if may_be_secret(pair["key"], pair["value"]):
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
    text, value = directive.string, directive["value"]
    if _is_variable(value) or not may_be_secret(directive["key"], value.rstrip(";")):
        return False
    if re.search(r"\d", value) and re.search("[A-Za-z]", value) and not is_name(value):
        return True
    if hint_of(directive["key"]) is not Hint.STRONG:
        return False
    start, end = directive.span("value")
    before = text[max(0, start - 300) : start].rpartition("\n")[2]
    ends_line = text[end : end + 1] in ("", "\n", "\r")
    return bool(directive["quote"] or (ends_line and _IS_SETTING.fullmatch(before)))


def _is_variable(value: str) -> bool:
    """A word ends at a space, so this may be only the start of `{{ .password }}`."""
    return is_filled_in_later(value) or bool(re.match(r"<<$|\$\(\w++$|\$[a-z_]++;?$", value))
