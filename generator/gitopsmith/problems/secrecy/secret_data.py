"""Which entries of a Kubernetes Secret are secret: all, but for those that plainly are not."""

import base64
import re

from gitopsmith.problems.secrecy import signs

# An entry that says where to log in, or as whom.
_PLAIN_KEY = re.compile(
    r"(^|_)(user|username|host|hostname|port|database|db|dbname|name|namespace|type|project"
    r"|region|bucket|email|client_?id|tenant_?id|app_?id|installation_?id|sslmode)$"
)
_PUBLIC_MATERIAL = re.compile(
    r"-----BEGIN ((?:CERTIFICATE|(?:RSA |PGP )?PUBLIC KEY)[A-Z ]*+)-----[^-]*+-----END \1-----"
    r"|^(?:\S++ )?(?:ssh-|ecdsa-)[\w-]++ AAAA.*|^#.*",
    re.MULTILINE,
)
_ADDRESS = re.compile(r"\w++://[\w.-]++(?::\d++)?/?(?P<path>[\w./-]*+)")
_SWITCH = re.compile(r"(?i)true|false|yes|no|none|null|\{\}|\[\]|[01]")
# A reference that gives a name, and none of the user's values.
_REFERENCE_TO_NAME = re.compile(r"<<\s*+(?:cluster|live|service|project)\.[^<>]*+>>")
_IS_CONFIG = re.compile(r"""\n|^[\w.-]++: |^\{\s*+"[\w.-]++":""")
_SETTING = re.compile(r"""(?<![\w.-])([\w.-]++)["']? *+[:=] *+["']?([^\s"',}]++)""")
_LONG_WORD = re.compile(r"[A-Za-z0-9]{12,}")


def is_secret_entry(key: str, text: str) -> bool:
    """Whether this entry of a Secret must stay out of git."""
    text = text.strip()
    if signs.looks_secret(key, text):
        return True
    if _PLAIN_KEY.search(signs.words_of(key)) or _SWITCH.fullmatch(text):
        return False
    if signs.VARIABLE.match(text) and "<<" not in text and "\n" not in text:
        return False
    has_name = bool(_REFERENCE_TO_NAME.search(text))
    text = _PUBLIC_MATERIAL.sub("", _REFERENCE_TO_NAME.sub("name", text)).strip()
    if _IS_CONFIG.search(text):
        return _config_holds_secret(text)
    if "<<" in text:
        return True  # it takes one of the spec's values, and that is in git
    if address := _ADDRESS.fullmatch(text):
        return bool(address["path"]) and not signs.is_name(address["path"])  # a webhook's is random
    return bool(text) and not signs.is_placeholder(text) and not (has_name and signs.is_name(text))


def _config_holds_secret(text: str) -> bool:
    """A config file or a chart's values are often kept in a Secret though they hold none."""
    text = signs.VARIABLE.sub("", text)
    if any(signs.is_password(key, value) for key, value in _SETTING.findall(text)):
        return True
    return any(not signs.is_name(word) for word in _LONG_WORD.findall(text))


def decoded(data: str) -> str:
    """The text of an entry of `data`. What is not base64, such as a placeholder, stays as it is."""
    if signs.is_name(data) and signs.is_placeholder(data):  # `changeme` happens to be base64
        return data
    try:
        return base64.b64decode("".join(data.split()), validate=True).decode(errors="replace")
    except ValueError:
        return data
