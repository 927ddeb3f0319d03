"""Run git: about the repo that a folder lies in, to merge a file, and to fetch a commit."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from gitopsmith.base.place import Place, repo_top
from gitopsmith.problems.problem import error
from gitopsmith.system import programs

if TYPE_CHECKING:
    from subprocess import Popen


def start(folder: Path, *arguments: str) -> Popen[bytes]:
    from subprocess import PIPE, Popen  # a run outside git never needs it

    env = programs.environment()
    try:
        return Popen(["git", *arguments], cwd=folder, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    except FileNotFoundError:
        raise error("git is not installed", help="get it from https://git-scm.com") from None


def ask(folder: Path, *arguments: str, feed: str = "") -> str:
    """What git prints. The status 1 is its way to say "none", and any other is an error."""
    process = start(folder, *arguments)
    output, complaint = process.communicate(os.fsencode(feed))
    if process.returncode not in (0, 1):
        reason = os.fsdecode(complaint).strip().removeprefix("fatal: ")
        raise error(f"git cannot read {folder}: {reason}")
    return os.fsdecode(output)


def attempt(folder: Path, *arguments: str) -> tuple[bytes, bool]:
    """What git prints, and whether it has succeeded."""
    process = start(folder, *arguments)
    return process.communicate()[0], process.returncode == 0


def in_store(store: Path, failure: str, place: Place, *arguments: str) -> str:
    """Run git on a bare repo that another host fills: no hook, no prompt, and limited time."""
    command = ["git", f"--git-dir={store}", "-c", f"core.hooksPath={os.devnull}", *arguments]
    return programs.run(command, store, failure, place).decode(errors="replace")


def top_of(folder: Path) -> Path | None:
    """The top of the repo that holds a folder. One that ignores the folder does not hold it."""
    folder = folder.resolve()
    top = repo_top(folder)
    if top is None or top == folder:
        return top
    return None if ignored(top, [folder.relative_to(top).as_posix()]) else top


def heads(folder: Path) -> list[str]:
    """The checked-out commit and, during a merge, the other side. Empty before the first commit."""
    search = "rev-list", "--no-walk=unsorted", "--ignore-missing"
    return ask(folder, *search, "HEAD", "MERGE_HEAD").split()


def remotes_at(folder: Path, url: str) -> list[str]:
    """The names of the remotes that lead to the repo at `url`."""
    listing = ask(folder, "config", "--get-regexp", r"^remote\..*\.url$")
    remotes = (line.partition(" ") for line in listing.splitlines())
    return [
        key.removeprefix("remote.").removesuffix(".url")
        for key, _, its_url in remotes
        if repo_at(its_url) == repo_at(url)
    ]


def repo_at(url: str) -> str:
    """`HOST/PATH`, which is the same for each spelling of a repo's URL, by https or by ssh."""
    repo = re.sub(r"^(\w+://)?([^/@]*@)?([^/:]*)(:\d+(?=/))?[:/]*", r"\3/", url.strip().lower())
    return repo.rstrip("/").removesuffix(".git")


def is_shallow(folder: Path) -> bool:
    return ask(folder, "rev-parse", "--is-shallow-repository").strip() == "true"


def ignored(top: Path, paths: Iterable[str]) -> dict[str, str]:
    """The paths that `git add` would pass over, each with its rule as `FILE:LINE: PATTERN`.

    `top` need not be a repo yet. Then only the .gitignore files in it and below it count.
    """
    if (top / ".git").exists():
        # Git searches the whole index for each path, so it is asked only about those that match.
        matching = _rules(top, paths, "check-ignore", "--no-index")
        return _rules(top, matching, "check-ignore") if matching else {}
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as empty:
        ask(top, "init", "--quiet", "--bare", "--template=", empty)
        return _rules(top, paths, f"--git-dir={empty}", "--work-tree=.", "check-ignore")


def _rules(top: Path, paths: Iterable[str], *command: str) -> dict[str, str]:
    feed = "".join(f"./{path}\0" for path in paths)  # a leading colon would be magic to git
    fields = ask(top, *command, "--verbose", "--stdin", "-z", feed=feed).split("\0")
    matches = zip(fields[0::4], fields[1::4], fields[2::4], fields[3::4], strict=False)
    return {
        path.removeprefix("./"): f"{file}:{line}: {pattern}"
        for file, line, pattern, path in matches
        if not pattern.startswith("!")
    }
