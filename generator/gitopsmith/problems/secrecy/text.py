"""The secrets in any text: an address, a config file, broken YAML, or a program's complaint."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

from gitopsmith.problems.secrecy import signs
from gitopsmith.problems.secrecy.commands import spans_in_commands
from gitopsmith.problems.secrecy.hints import is_filled_in_later
from gitopsmith.problems.secrecy.lines import Span, spans_by_key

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


def hide(text: str, known: frozenset[str] = frozenset()) -> str:
    return replaced(text, spans_in(text, known))


def spans_in(text: str, known: frozenset[str] = frozenset()) -> list[Span]:
    """In order. `known` are secrets from elsewhere, of which it may hold copies."""
    spans = [*spans_by_shape(text), *_copies(text, known)]
    if ":" in text or "=" in text:  # most values have neither
        spans += (found.span(1) for found in signs.passwords_in(text))
        spans += [*_logins(text), *spans_by_key(text)]
    if not _ONE_NAME.fullmatch(text):
        spans += spans_in_commands(text)
    return joined(spans)


def replaced(text: str, spans: Iterable[Span], label: Label = lambda secret: HIDDEN) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in spans:
        pieces += text[done:start], label(text[start:end])
        done = end
    return "".join([*pieces, text[done:]])


def joined(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap made one."""
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return found


def spans_by_shape(text: str) -> Iterator[Span]:
    """The signs match only as much of a key or a token as it takes to know it."""
    for sign in signs.PRIVATE_KEY, signs.TOKEN:
        end = 0
        while found := sign.search(text, end):
            rest = _rest_after(found[0]).match(text, found.end())
            assert rest
            end = rest.end()
            yield found.start(), end


def _rest_after(start: str) -> re.Pattern[str]:
    if start.startswith("-----"):
        return _REST_OF_KEY
    return _REST_OF_BASE64 if start.startswith("LS0t") else _REST_OF_TOKEN


def _logins(text: str) -> Iterator[Span]:
    for found in _LOGIN.finditer(text):
        user, _, password = found[1].partition(":")
        start, end = found.span(1)
        if is_filled_in_later(password or user) or (password or user).startswith("<<"):
            continue
        if user and text.endswith(_TAKES_TOKENS, 0, found.start()):
            yield start, end
        elif password:
            yield end - len(password), end
    for found in _LOGIN_WITHOUT_SCHEME.finditer(text):
        if signs.is_random(found[1]):
            yield found.span(1)


def _copies(text: str, known: frozenset[str]) -> Iterator[Span]:
    """Also in another case, escaped, or anywhere within base64, as charts pass them on."""
    if pattern := _any_of(known):
        yield from (found.span() for found in pattern.finditer(text))
        for found in _BASE64.finditer(text):
            if len(found[1]) % 4 == 1:
                continue  # no base64 has that length
            if pattern.search(base64.b64decode(f"{found[1]}==").decode(errors="replace")):
                yield found.span()


@lru_cache(maxsize=64)
def _any_of(known: frozenset[str]) -> re.Pattern[str] | None:
    secrets = (each.strip() for each in known if len(each.strip()) >= signs.SHORTEST)
    spellings = {each for secret in secrets for each in _spellings(secret)}
    longest_first = sorted(spellings, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first))) if spellings else None


def _spellings(secret: str) -> list[str]:
    in_json = json.dumps(secret, ensure_ascii=False)[1:-1]
    in_go_json = re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", in_json)
    escaped = [in_json, in_go_json, secret.replace("'", "''"), quote(secret), quote_plus(secret)]
    return [secret, secret.upper(), secret.lower(), *escaped]
