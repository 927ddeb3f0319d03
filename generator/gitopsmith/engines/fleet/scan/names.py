"""The names that Fleet gives to bundles and releases (internal/names/name.go)."""

import hashlib
import posixpath
import re

from gitopsmith.engines.scanning.checks import RELEASE_LIMIT
from gitopsmith.engines.scanning.reader import join


def bundle_name(gitrepo: str, path: str, options_file: str = "") -> str:
    return release_name(join(gitrepo, path, posixpath.splitext(options_file)[0]))


def release_name(text: str) -> str:
    name = text.replace("/", "-")
    if re.search("[^a-z0-9-]", name):
        name += f"-{_digest(name)[:8]}"
    name = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")
    if len(name) > RELEASE_LIMIT:
        return f"{name[: RELEASE_LIMIT - 6].removesuffix('-')}-{_digest(name)[:5]}"
    return name or _digest(text)[:24]


def _digest(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
