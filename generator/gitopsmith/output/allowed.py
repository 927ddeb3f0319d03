"""The removals that have been allowed since the last commit.

They are noted in git's own folder. A lock that merely lacks something may have come from anywhere.
"""

from pathlib import Path

from gitopsmith.engines.tree import Installed
from gitopsmith.output.lock import digest


class Allowed:
    def __init__(self, git_folder: Path, generated_folder: str) -> None:
        self._path = git_folder / f"gitopsmith-allowed-{digest(generated_folder.encode())}"
        self._lines = set(self._path.read_text().splitlines()) if self._path.exists() else set()

    def __contains__(self, installed: Installed) -> bool:
        return _line(installed) in self._lines

    def replace(self, leaving: list[Installed]) -> None:
        lines = set(map(_line, leaving))
        if not lines:
            self._path.unlink(missing_ok=True)
        elif lines != self._lines:
            self._path.write_text("\n".join(sorted(lines)))


def _line(installed: Installed) -> str:
    return digest(" ".join(installed.identity).encode())
