"""Warn about what looks like a real password, token or private key, without printing it."""

from __future__ import annotations

import re

from gitopsmith.errors import File, Place, Problems
from gitopsmith.spec.references import has_reference
from gitopsmith.yaml.read import Node

SILENCER = "gitopsmith: allow-secret"

_HELP = f"""keep it in a secret store, and give the chart the Secret's name, << service.secret >>:
          secrets: {{store: STORE, keys: {{KEY: path/in/store}}}}
        if it is no secret, add this comment to its line: # {SILENCER}"""
_SHORTEST = 6
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\S]{0,200}?[A-Za-z0-9+/]{40}"
    r"|AGE-SECRET-KEY-1[0-9A-Z]{50}"
    r"|LS0tLS1CRUdJTi(?:BQUklWQVRF|BSU0EgUFJJVkFURS|BFQyBQUklWQVRF|BPUEVOU1NIIFBSSVZBVEU)"  # base64
)
_TOKEN = re.compile(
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


def looks_secret(key: str, text: str) -> str | None:
    """What the text seems to be, if it has no place in git."""
    if len(text) < _SHORTEST:
        return None
    if _PRIVATE_KEY.search(text):
        return "a private key"
    if any(not _PLACEHOLDER.search(found[0]) for found in _TOKEN.finditer(text)):
        return "a token"
    inner = _IN_ADDRESS.findall(text)
    inner += [each for each in _IN_TEXT.findall(text) if _is_no_code(each)]
    if any(_is_real(each) and "<<" not in each for each in inner):
        return "text with a password in it"
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[.-]", "_", key).lower()
    if not _SECRET_KEY.search(words) or not _is_real(text) or has_reference(text):
        return None
    may_be_name = _AMBIGUOUS_KEY.search(words) or (words.endswith("token") and "-" in text)
    if "\n" in text.strip() or (may_be_name and _NAME.fullmatch(text)):
        return None
    return "a password or token"


def holds_secret(key: str, data: object) -> bool:
    if isinstance(data, dict):
        label = str(data.get("name", key))
        return any(holds_secret(label if k == "value" else k, item) for k, item in data.items())
    if isinstance(data, list):
        return any(holds_secret("", item) for item in data)
    return looks_secret(key, str(data)) is not None


def _is_no_code(word: str) -> bool:
    """In scripts and config files, `token = x` mostly names a variable or calls a function."""
    return not _NAME.fullmatch(word) and not re.search(r"^[$@`]|[(\[{<]", word)


def _is_real(text: str) -> bool:
    return len(text) >= _SHORTEST and not _PLACEHOLDER.search(text)


class Leaks:
    """Looks at each node once, however many layers and clusters use it."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._seen: set[Node] = set()

    def check(self, node: Node, keys: tuple[Node, ...] = (), name: str = "") -> None:
        """`keys` lead to the node, and `name` says what it holds."""
        if node in self._seen:
            return
        self._seen.add(node)
        if isinstance(node.data, list):
            for item in node.data:
                self.check(item, keys)
        elif isinstance(node.data, dict):
            self._check_map(node, keys, name)
        elif (what := looks_secret(name, node.text)) and not any(map(_is_silenced, (*keys, node))):
            # A file without lines, so that the message quotes none.
            file = File(node.file.name)
            file.lines = []
            message = f"{name or 'this value'} looks like {what}, and would be in git"
            self._problems.warn(message, Place(file, node.line, node.column), _HELP)

    def _check_map(self, node: Node, keys: tuple[Node, ...], name: str) -> None:
        kind, label = node.get("kind"), node.get("name")
        for key, item in node.data.items():
            if key == "encryptedData":  # a SealedSecret's
                continue
            holds = key
            if key == "value":  # {name: DB_PASSWORD, value: …}, or password: {value: …}
                holds = label.text if label else name
            elif re.search("(?i)existing|secret_?keys|ref$", name):
                holds = ""  # these maps name the keys of a Secret
            elif kind and kind.text == "ExternalSecret":
                continue
            self.check(item, (*keys, node.keys[key]), holds)


def _is_silenced(node: Node) -> bool:
    """By a comment on its line, or on a line of its own above."""
    *above, own = node.file.lines[max(node.line - 2, 0) : node.line] or [""]
    return SILENCER in own.partition("#")[2] or any(
        line.lstrip().startswith("#") and SILENCER in line for line in above
    )
