"""What a key hints about its value. What may be a secret is hidden, so these are wide.

signs.py has the narrow ones, which refuse.
"""

import re
from enum import IntEnum
from functools import lru_cache

from gitopsmith.problems.secrecy import signs


class Hint(IntEnum):
    NONE = 0
    WEAK = 1  # `key`: mostly a name, so only what reads as none is hidden
    MEDIUM = 2  # `token`: a single word is hidden too
    STRONG = 3  # `password`: all is hidden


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
