"""The commits that the argument of `diff` names, read as `git diff` reads it."""

from pathlib import Path

from gitopsmith.problems.problem import error
from gitopsmith.system import git
from gitopsmith.system.revision import commit_of

SHORT_ID = 12  # digits of a commit's id


def revisions_in(typed: str, folder: Path) -> tuple[str, str | None]:
    """The earlier and the later revision in `REV`, `A..B` or `A...B`. None is the files on disk.

    An end that is left out is HEAD. `A...B` starts where B has branched off from A.
    """
    dots = "..." if "..." in typed else ".."
    if dots not in typed:
        return typed, None
    first, second = (end or "HEAD" for end in typed.split(dots, 1))
    commits = [commit_of(folder, end) for end in (first, second)]
    if dots == "..":
        return first, second
    fork = git.ask(folder, "merge-base", *commits).strip()
    if not fork:
        help = (
            f"a shallow clone must fetch more first; {first}..{second} compares the two as they are"
        )
        raise error(f"{first} and {second} have no commit in common", help=help)
    return fork[:SHORT_ID], second
