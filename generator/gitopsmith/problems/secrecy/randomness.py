"""Find the words that are as random as a generated password, whatever their key."""

import re
from collections.abc import Iterator

from gitopsmith.problems.secrecy.lines import Span

_WORD = re.compile(r"[A-Za-z0-9]{10,}+")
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
_PIECE_OF_ADDRESS = re.compile(r"[\w+%-]++")
_PIECE = re.compile(r"""[^\s"',;:=<>]++=*+(?![^\s"',;<])|[^\s"',;:=<>]++""")


def random_spans(text: str) -> Iterator[Span]:
    """Each such word with the punctuation that clings to it, as in base64."""
    if not _WORTH_A_LOOK.search(text):
        return
    text = _PUBLIC.sub(lambda public: " " * len(public[0]), text)
    for run in re.finditer(r"\S++", text):
        pattern = _PIECE_OF_ADDRESS if "://" in run[0] else _PIECE
        for piece in pattern.finditer(text, *run.span()):
            is_mixed = len(piece[0]) <= 40 and _MIXED.fullmatch(piece[0])
            if is_mixed or any(map(_is_random, _WORD.findall(piece[0]))):
                yield piece.span()


def _is_random(word: str) -> bool:
    """In camelCase the syllables are long. In one case, a short word is the hash in a name."""
    syllables = len(_SYLLABLE.findall(word.replace("k8s", "kube")))
    if word != word.lower() and word != word.upper():
        return len(word) < 2.7 * syllables
    return len(word) >= 20 and syllables > 4 and not _COMMIT.fullmatch(word)
