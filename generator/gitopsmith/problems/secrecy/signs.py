"""The sure signs of a password, token or private key. What shows one is refused.

A false alarm stops a run, so these are narrow. hints.py has the wide ones, which only hide.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from gitopsmith.base.patterns import lazy_pattern
from gitopsmith.base.yaml.read import Located

# In place of a key's name: no key below this one says that its value is a secret.
PUBLIC = "(public)"

# kubectl copies the whole object into this annotation.
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

SHORTEST = 6
PRIVATE_KEY = lazy_pattern(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?!-----END)[\s\S]){0,200}?[A-Za-z0-9+/]{40}"
    r"|AGE-SECRET-KEY-1[0-9A-Z]{50}"
    r"|LS0tLS1CRUdJTi(?:BQUklWQVRF|BSU0EgUFJJVkFURS|BFQyBQUklWQVRF|BPUEVOU1NIIFBSSVZBVEU)"  # base64
)
TOKEN = lazy_pattern(
    r"\b(?:gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{60}|gl(?:pat|rt|dt)-[\w-]{20}"
    r"|xox[abprs]-[0-9]{8}[\w-]{12}|[rs]k_live_\w{20}|AIza[\w-]{35}"
    r"|hvs\.[\w-]{24}|npm_[A-Za-z0-9]{36}|SG\.[\w-]{22}\.[\w-]{43}|glsa_\w{32}"
    r"|eyJ[\w-]{10,500}\.eyJ[\w-]{10,5000}\.[\w-]{20}"
    r"|hooks\.slack\.com/services/T\w{8,12}/B\w{8,12}/\w{20}"
    r"|discord(?:app)?\.com/api/webhooks/\d{17,20}/[\w-]{60})"
)
_IN_ADDRESS = lazy_pattern(r"://[^\s/:@]{0,100}:([^\s/@]{1,200})@")
_IN_TEXT = lazy_pattern(
    r"""(?i:(?:passw(?:or)?d|token|api[_-]?key|accountkey|client_?secret)["']? *+[=:] *+["']?"""
    r"""|--password ++["']?|authorization["']?: *+["']?(?:bearer|basic) )([^\s"';,&]+)"""
)
_IN_HEADER = lazy_pattern(r"(?:Bearer|Basic) ([\w.+/=-]{12,})")

_PASSWORD_KEY = lazy_pattern(r"(password|passwd|passphrase)s?$")
_TOKEN_KEY = lazy_pattern(
    r"((^|_)(pass|pwd|pw)|tokens?|secret"
    r"|(api|secret|secret_?access|private|encryption|license|signing|master)_?key|api_?keys)$"
)
# These keys hold the name of a Secret, or of one of its keys, as often as a secret.
_AMBIGUOUS_KEY = lazy_pattern(r"secret$|secret_?key$|token$")
# These hold a switch or a name, whatever their last word.
_OTHER_KEY = lazy_pattern(
    r"(^|_)(existing|checksum)|^(use|enable|disable|allow|require|show|is|has|max|min)_"
)
_NAMES_KEYS = lazy_pattern("(?i)existing|secret_?keys|ref$")

_NAME = lazy_pattern(r"(?:(?:[A-Za-z]++(?:[0-9]{1,2}[a-z]?)?|[0-9]{1,4})(?:[._/-]|$))++")
_OBJECT_NAME = lazy_pattern(r"[a-z0-9]{1,15}+(?:[./-][a-z0-9]{1,15}+)++|[a-z]++[0-9]{0,2}")
_UUID = lazy_pattern(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_QUANTITY = lazy_pattern(r"\d{1,7}|(?:\d++[smhd])++")
_SPEAKS_OF_SECRETS = lazy_pattern(r"(?i)(?<![a-z])(passw(or)?d|secret|credential|token|key)s?\b")

# Something fills these in later. `$(` alone is none: a password may hold it.
VARIABLE = lazy_pattern(
    r"\$\{[^{}\n]{1,200}\}|\$\((?:[A-Za-z_][\w.-]*+|[a-z][\w-]*+ [^\n]{1,200})\)|\{\{.{1,500}?\}\}"
    r"|^\{\{|%\{[\w.:-]++\}|%\(\w++\)s|<<\s*+[\w-]++[.\[]|^\$[A-Z_][A-Z0-9_]*$|^\$__"
    r"|^\$[a-z][A-Za-z-]*+(?:[.:_][A-Za-z][\w-]*+)++$"  # Argo CD's $dex.github.clientSecret
    r"|^<.*>$|^%\w+%$|^__\w+__$|^#\{.*\}#?$|^\(\(.*\)\)$|^@[\w.]+@$|^\{[\w.$]+\}$"
    r"|^(?:ENC[\[(]|ref\+|!secret |os\.environ/|\{cipher\})"
    r"|(?i:^(?:vault|env|file|arn|secret|op|ssm|azurekeyvault):)"
)
_PLACEHOLDER = lazy_pattern(
    r"^[A-Z]+(_[A-Z0-9]+)+$|^\.{0,2}(?:/[\w.-]++){2,}$|^projects/[\w-]+/secrets/|^\w+://"
    r"|^(\$(2[abxy]?|[156y]|apr1|argon2\w*|pbkdf2[\w-]*|scrypt)\$|\{S?SHA\d*\})"  # a hash
    r"|(?P<same>.)(?P=same){4}|\.\.\.|…|\(hidden\)"
    r"|(?i:change.?(me|it|this)|replace|example|placeholder|dummy|\bxxx\b|^(my|fake|some)[_-]"
    r"|redacted|todo|fixme|your[ _-]|^(insert|enter|set|fill)[ _-]|^not[ _-]?(set|used|a[ _-])"
    r"|^(my|your|test|admin|root|user)?(password|passwd|pass|secret|token)$"
    r"|^(required|optional|disabled|enabled|default|unused|ignored|generated?|random)$"
    # Everybody knows these defaults, so git gives nothing away.
    r"|^(postgres|prom-operator|minioadmin|Harbor12345)$)"
)


def looks_secret(key: str, text: str) -> str | None:
    """What the text surely is, such as "a token", if it has no place in git."""
    if len(text) < SHORTEST:
        return None
    if what := known_shape(text):
        return what
    if any(passwords_in(text)):
        return "text with a password in it"
    return "a password or token" if is_password(key, text) else None


def known_shape(text: str) -> str | None:
    """What the text holds, if that is a private key or a token by its shape alone."""
    if PRIVATE_KEY.search(text):
        return "a private key"
    if any(not _PLACEHOLDER.search(token[0]) for token in TOKEN.finditer(text)):
        return "a token"
    return None


def passwords_in(text: str) -> Iterator[re.Match[str]]:
    """The passwords in an address, in a header or after `password=`. Each is a match's group 1."""
    for login in _IN_ADDRESS.finditer(text):
        if _is_real(login[1]) and not re.match("[$<{%]", login[1]):
            yield login
    header = _IN_HEADER.fullmatch(text)
    assignments = [header] if header else _IN_TEXT.finditer(text)
    for assignment in assignments:
        value = assignment[1]
        if _is_real(value) and is_no_code(value) and not _QUANTITY.fullmatch(value):
            yield assignment


@lru_cache(maxsize=4096)
def is_secret_key(key: str) -> bool:
    words = words_of(key)
    if _OTHER_KEY.search(words):
        return False
    return bool(_PASSWORD_KEY.search(words) or _TOKEN_KEY.search(words))


def is_password(key: str, text: str) -> bool:
    """Whether the key says that all of the text is a secret, and the text is fit to be one."""
    if not is_secret_key(key):
        return False
    text = text.strip()
    words = words_of(key)
    if "\n" in text or not _is_real(text):
        return False
    if _PASSWORD_KEY.search(words):
        is_phrase = " " in text or (is_name(text) and not text.isalnum())
        return not (is_phrase and _SPEAKS_OF_SECRETS.search(text))  # a label, or a key's name
    if " " in text or is_name(text) or _QUANTITY.fullmatch(text):
        return False
    return not (_AMBIGUOUS_KEY.search(words) and is_object_name(text))


def is_name(text: str) -> bool:
    """Whether it is made of words and small numbers, as `db-credentials-2` is."""
    return bool(_NAME.fullmatch(text))


def is_object_name(text: str) -> bool:
    """Whether it reads as a Kubernetes object's name, which may end in a hash."""
    return bool(_OBJECT_NAME.fullmatch(text)) and not _UUID.search(text)


def is_placeholder(text: str) -> bool:
    """Whether it stands for a secret that comes later, or says where one is."""
    return bool(VARIABLE.search(text) or _PLACEHOLDER.search(text))


def is_random(text: str) -> bool:
    """Whether it is unlike any name, address or number, and so turns up nowhere by chance."""
    return _is_real(text) and not is_name(text)


def is_no_code(word: str) -> bool:
    """Whether a word is no name and no call. In a script, `token = x` mostly has one of those."""
    return not is_name(word) and not re.search(r"^[$@`\\%/.-]|[(\[{<]", word)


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


def words_of(key: str) -> str:
    """A key in one spelling: `db.adminPassword` gives `db_admin_password`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[./ -]", "_", key).lower().strip("_")


def _is_real(text: str) -> bool:
    return len(text) >= SHORTEST and not is_placeholder(text)
