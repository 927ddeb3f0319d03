"""The files below a folder that git ignores. A tracked file is not one, whatever the rules say."""

from pathlib import Path

from gitopsmith import git
from gitopsmith.memo import Memo


class Ignores:
    """Paths are relative to `root`. Its repo is asked once, and so is each submodule on the way."""

    def __init__(self, root: Path) -> None:
        self._root, self._once = root, Memo()

    def covers(self, path: str) -> bool:
        steps = path.split("/")
        for depth in range(len(steps)):
            folder = "/".join(steps[:depth])
            listed = self._once(folder, self._listed_by, folder)
            # An ignored clone of another repo is listed as a folder, without its files.
            ends = range(depth + 1, len(steps) + 1)
            if listed and any("/".join(steps[depth:end]) in listed for end in ends):
                return True
        return False

    def covers_all_in(self, folder: str) -> bool:
        """Whether a file in it is ignored whatever its name, as by `dist/` or `dist/*`."""
        return self.covers(folder) or git.top_of(self._root / folder / "any-name") is None

    def _listed_by(self, name: str) -> set[str]:
        folder = self._root / name
        starts_repo = git.top_of(folder) if folder == self._root else (folder / ".git").exists()
        if not starts_repo:
            return set()
        # Not --directory, with which git before 2.32 misses the files in an untracked folder.
        listed = git.ask(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard")
        return {path.removesuffix("/") for path in listed.split("\0") if path}
