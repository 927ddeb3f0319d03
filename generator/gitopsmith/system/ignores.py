"""The files below a folder that git keeps out of a commit, or stores only through a filter."""

import re
import shutil
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from gitopsmith.base.place import File, repo_top
from gitopsmith.problems.memo import Memo
from gitopsmith.problems.problem import error
from gitopsmith.system import git

# In an attributes file or in git's settings. LFS moves a file's content, and does not hide it.
_NAMES_FILTER = re.compile(rb'\bfilter(=| ")(?!lfs[\s"])')
_UNFILTERED = ("unspecified", "unset", "set", "", "lfs")


class Ignores:
    """Paths are relative to `root`. Its repo is asked once, and so is each submodule on the way.

    A tracked file is not ignored, whatever the rules say.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._once = Memo()
        self._content = cache(_read)
        self._has_git = shutil.which("git") is not None

    def covers(self, path: str) -> bool:
        steps = path.split("/")
        if not self._has_git:
            self._refuse_if_a_rule_may_match(path)
            return False
        for depth in range(len(steps)):
            folder = "/".join(steps[:depth])
            listed = self._once(("ignored", folder), self._listed_by, folder)
            # An ignored clone of another repo is listed as a folder, without its files.
            ends = range(depth + 1, len(steps) + 1)
            if listed and any("/".join(steps[depth:end]) in listed for end in ends):
                return True
        return False

    def covers_all_in(self, folder: str) -> bool:
        """Whether a file in it is ignored whatever its name, as by `dist/` or `dist/*`."""
        return self.covers(folder) or git.top_of(self._root / folder / "any-name") is None

    def is_filtered(self, path: str) -> bool:
        """Whether a commit holds a file only as a filter leaves it, as git-crypt's does."""
        folder = path.rpartition("/")[0]
        top = self._once(("filtering", folder), self._filtering_repo, folder)
        if top is None:
            return False
        filtered = self._once(("filtered", top), _filtered_in, top)
        return (self._root / path).relative_to(top).as_posix() in filtered

    def _listed_by(self, name: str) -> set[str]:
        folder = self._root / name
        starts_repo = git.top_of(folder) if folder == self._root else (folder / ".git").exists()
        if not starts_repo:
            return set()
        # Not --directory, with which git before 2.32 misses the files in an untracked folder.
        listed = git.ask(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard")
        return {path.removesuffix("/") for path in listed.split("\0") if path}

    def _filtering_repo(self, folder: str) -> Path | None:
        """The top of a folder's repo, if it names a filter. Few do, so git is seldom asked."""
        folders = _up_to_top(self._root / folder)
        if not folders:
            return None
        store = _store_of(folders[-1])
        files = [parent / ".gitattributes" for parent in folders]
        files += [store / "info/attributes", store / "config"]
        if any(_NAMES_FILTER.search(self._content(file) + b"\n") for file in files):
            return folders[-1]
        return None

    def _refuse_if_a_rule_may_match(self, path: str) -> None:
        """Refuse a file that a rule may cover. Without git, a CI job can go on with the others."""
        file = self._root / path
        folders = _up_to_top(file.parent)
        if not folders:
            return
        steps = file.relative_to(folders[-1]).parts
        lists = [folder / ".gitignore" for folder in folders]
        lists.append(_store_of(folders[-1]) / "info/exclude")
        for rules in lists:
            for rule in File.decode(rules.name, self._content(rules)).text.splitlines():
                patterns = [pattern for pattern in rule.strip().split("/") if pattern]
                if patterns and all(any(fnmatch(step, p) for step in steps) for p in patterns):
                    raise error(f"git is not installed, and the rule {rule} may match {path}")


def _filtered_in(top: Path) -> set[str]:
    """The files of a repo that have a filter. Ignored files are never stored, so none is there."""
    paths = git.ask(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    fields = git.ask(top, "check-attr", "-z", "--stdin", "filter", feed=paths).split("\0")
    filters = zip(fields[0::3], fields[2::3], strict=False)
    return {path for path, name in filters if name not in _UNFILTERED}


def _up_to_top(folder: Path) -> list[Path]:
    """A folder and its parents, as far as the top of its repo. There are none outside a repo."""
    top = repo_top(folder)
    return [step for step in (folder, *folder.parents) if top and step.is_relative_to(top)]


def _store_of(top: Path) -> Path:
    """The folder with a repo's settings. In a submodule or a worktree, `.git` only points there."""
    store = top / ".git"
    if store.is_file():
        store = top / store.read_text(errors="replace").removeprefix("gitdir:").strip()
    return store / _read(store / "commondir").decode(errors="replace").strip()


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
