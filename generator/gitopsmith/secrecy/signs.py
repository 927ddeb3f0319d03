"""The signs of a real password, token or private key. The warning and the hiding share them."""

import re
from collections.abc import Iterator
from functools import lru_cache

from gitopsmith.yaml.read import Located

# In place of a key's name: no key below this one says that its value is a secret.
PUBLIC = "(public)"

SHORTEST = 6
PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\S]{0,200}?[A-Za-z0-9+/]{40}"
    r"|AGE-SECRET-KEY-1[0-9A-Z]{50}"
    r"|LS0tLS1CRUdJTi(?:BQUklWQVRF|BSU0EgUFJJVkFURS|BFQyBQUklWQVRF|BPUEVOU1NIIFBSSVZBVEU)"  # base64
)
TOKEN = re.compile(
    r"\b(?:gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{60}|gl(?:pat|rt|dt)-[\w-]{20}"
    r"|A[KS]IA[0-9A-Z]{16}\b|xox[abprs]-[0-9]{8}[\w-]{12}|[rs]k_live_\w{20}|AIza[\w-]{35}"
    r"|hvs\.[\w-]{24}|npm_[A-Za-z0-9]{36}|SG\.[\w-]{22}\.[\w-]{43}|glsa_\w{32}"
    r"|eyJ[\w-]{10,500}\.eyJ[\w-]{10,5000}\.[\w-]{20}"
    r"|hooks\.slack\.com/services/T\w{8,12}/B\w{8,12}/\w{20})"
)
_IN_ADDRESS = re.compile(r"://[^\s/:@]{0,100}:([^\s/@]{1,200})@")
_IN_TEXT = re.compile(r"""(?i:passw(?:or)?d|token|api_?key)["']? *+[=:] *+["']?([^\s"';,&]+)""")
_SECRET_KEY = re.compile(
    r"(password|passwd|passphrase|(^|_)(pass|pwd)|token|secret"
    r"|(api|secret|secret_?access|private|encryption|license|signing|master)_?key)$"
)
# These keys hold the name of a Secret, or of one of its keys, as often as a secret.
_AMBIGUOUS_KEY = re.compile(r"secret$|secret_?key$|(^|_)existing")
_NAME = re.compile(r"(?:(?:[A-Za-z]++(?:[0-9]{1,2}[a-z]?)?|[0-9]{1,4})(?:[._/-]|$))++")
_PLACEHOLDER = re.compile(
    r"\$[{(]|\{\{|%[{(]|^\$[A-Z_][A-Z0-9_]*$|^\$__|^<.*>$|^%\w+%$|^__\w+__$|^[A-Z]+(_[A-Z0-9]+)+$"
    r"|^\.{0,2}(?:/[\w.-]++){2,}$|^(ENC\[|\$2[aby]\$|\$argon2|ref\+)|^\w+://|(?P<same>.)(?P=same){4}|\.\.\.|…"
    r"|(?i:^(vault|env|file|arn|secret):|change.?(me|it|this)|replace|example|placeholder|dummy"
    r"|\bxxx\b|^(my|fake)[_-]"
    r"|redacted|todo|your[ _-]|^(password|secret|required|optional|disabled|enabled|default)$)"
)
_REFERENCE = re.compile(r"<<\s*+[\w-]++[.\[]")
_NAMES_KEYS = re.compile("(?i)existing|secret_?keys|ref$")


def looks_secret(key: str, text: str) -> str | None:
    """What the text seems to be, if it has no place in git."""
    if len(text) < SHORTEST:
        return None
    if PRIVATE_KEY.search(text):
        return "a private key"
    if any(not _PLACEHOLDER.search(found[0]) for found in TOKEN.finditer(text)):
        return "a token"
    if any(passwords_in(text)):
        return "text with a password in it"
    return "a password or token" if is_password(key, text) else None


def passwords_in(text: str) -> Iterator[re.Match[str]]:
    """Those in an address, or after a word such as `password=`. Each is its match's group 1."""
    assigned = (found for found in _IN_TEXT.finditer(text) if is_no_code(found[1]))
    for found in (*_IN_ADDRESS.finditer(text), *assigned):
        if _is_real(found[1]) and "<<" not in found[1]:
            yield found


@lru_cache(maxsize=4096)
def is_secret_key(key: str) -> bool:
    return bool(_SECRET_KEY.search(_words(key)))


def is_password(key: str, text: str) -> bool:
    """Whether the key says that all of the text is a secret."""
    if not is_secret_key(key) or not _is_real(text) or _REFERENCE.search(text):
        return False
    words = _words(key)
    may_be_name = _AMBIGUOUS_KEY.search(words) or (words.endswith("token") and "-" in text)
    return "\n" not in text.strip() and not (may_be_name and _NAME.fullmatch(text))


def is_random(text: str) -> bool:
    """Whether it is unlike any name, address or number, and so turns up nowhere by chance."""
    return _is_real(text) and not _NAME.fullmatch(text)


def is_no_code(word: str) -> bool:
    """In scripts and config files, `token = x` mostly names a variable or calls a function."""
    return not _NAME.fullmatch(word) and not re.search(r"^[$@`]|[(\[{<]", word)


def entry_names(parent: Located, name: str) -> dict[str, str]:
    """What each entry of a map holds, given what the map holds. Mostly that is its key."""
    if _NAMES_KEYS.search(name):
        names = dict.fromkeys(parent.data, "")  # these maps name the keys of a Secret
    elif entry_text(parent, "kind") == "ExternalSecret":
        names = dict.fromkeys(parent.data, PUBLIC)
    else:
        names = {key: key for key in parent.data}
    if "encryptedData" in names:  # a SealedSecret's
        names["encryptedData"] = PUBLIC
    if "value" in names:  # {name: DB_PASSWORD, value: …}, or password: {value: …}
        names["value"] = entry_text(parent, "name") or name
    return names


def scalar_text(scalar: Located) -> str:
    return scalar.data if isinstance(scalar.data, str) else scalar.text


def entry_text(parent: Located, key: str) -> str:
    entry = parent.data.get(key)
    return scalar_text(entry) if entry else ""


def _words(key: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[.-]", "_", key).lower()


def _is_real(text: str) -> bool:
    return len(text) >= SHORTEST and not _PLACEHOLDER.search(text)
