"""Results that last from one run to the next, each under a digest of all that led to it."""

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gitopsmith.system.programs import cache_folder


def digest(*parts: str | bytes) -> str:
    whole = hashlib.sha256()
    for part in parts:
        content = part.encode() if isinstance(part, str) else part
        whole.update(b"%d:" % len(content))
        whole.update(content)
    return whole.hexdigest()[:32]


def digest_of_files(files: Mapping[str, bytes]) -> str:
    return digest(*(part for name in sorted(files) for part in (name, files[name])))


class Cache:
    """It starts afresh each month, which bounds its size, and with each change to our code."""

    def __init__(self) -> None:
        top, month = cache_folder() / "renders", time.strftime("%Y-%m")
        code = sorted(Path(__file__).parent.parent.rglob("*.py"))
        self._folder = top / f"{month}-{digest(*map(Path.read_bytes, code))}"
        top.mkdir(mode=0o700, parents=True, exist_ok=True)  # a render may hold Secrets
        for other in top.iterdir():
            if other.name < month:
                shutil.rmtree(other, ignore_errors=True)

    def get(self, key: str) -> Any:
        """None if it is missing or damaged."""
        try:
            return json.loads((self._folder / key).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def put(self, key: str, data: object) -> None:
        """An entry appears whole, by a rename, so other runs need no lock to share it."""
        self._folder.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as file:
            file.write(json.dumps(data))
        os.replace(file.name, self._folder / key)
