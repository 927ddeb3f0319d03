"""A file that several services share is known by its paragraphs, which a merge keeps whole."""

import hashlib
import re

_TITLE = re.compile(r" *# [a-z0-9-]+")
DIGEST_LENGTH = 8  # a digest only has to catch an edit, which is no attack


def paragraph_digests(path: str, text: str) -> list[str]:
    """Titles with nothing under them are left out, since there may be very many."""
    digests = []
    for paragraph in text.split("\n\n"):
        if "\n" in paragraph or not _TITLE.fullmatch(paragraph):
            digests.append(
                hashlib.sha256(f"{path}\n{paragraph}".encode()).hexdigest()[:DIGEST_LENGTH]
            )
    return digests
