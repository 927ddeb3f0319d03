"""Find the commit that the clusters have."""

from pathlib import Path
from typing import NamedTuple

from gitopsmith.spec.model import Project
from gitopsmith.system import git


class _Branch(NamedTuple):
    commit: str
    upstream: str
    is_head: bool


def deployed_commit(folder: Path, project: Project) -> str | None:
    """The deployed commit that the checkout builds on, or None in a repo without commits.

    The clusters follow the remote-tracking branch of `project.branch`. Without one, the local
    branch of that name stands in, and then HEAD. What that branch has gained since the checkout
    left it is not undone by a merge, so the last commit that both have is the one to compare with.
    """
    local = f"refs/heads/{project.branch}"
    branches = _branches(folder, local, f"refs/remotes/*/{project.branch}")
    tip = _followed(folder, project, branches) or branches.get(local)
    head = next((branch.commit for branch in branches.values() if branch.is_head), None)
    if tip and tip.commit == head:
        return tip.commit

    # During a merge, the checkout builds on both sides.
    heads = git.heads(folder)
    if tip is None or not heads:
        return tip.commit if tip else next(iter(heads), None)
    output, is_found = git.attempt(folder, "merge-base", tip.commit, *heads)
    return output.decode().strip() if is_found else tip.commit  # a shallow clone may lack the way


def _branches(folder: Path, *patterns: str) -> dict[str, _Branch]:
    form = "--format=%(refname) %(objectname) %(upstream) %(HEAD)"
    branches = {}
    for line in git.ask(folder, "for-each-ref", form, *patterns).splitlines():
        ref, commit, upstream, mark = line.split(" ", 3)
        branches[ref] = _Branch(commit, upstream, is_head=mark == "*")
    return branches


def _followed(folder: Path, project: Project, branches: dict[str, _Branch]) -> _Branch | None:
    """The remote-tracking branch that the engine follows. A fork has one of that name too."""
    refs = [ref for ref in branches if ref.startswith("refs/remotes/")]
    if len(refs) > 1:
        remotes = git.remotes_at(folder, project.repo)
        preferred = [f"refs/remotes/{remote}/{project.branch}" for remote in remotes]
        preferred += [branch.upstream for branch in branches.values()]
        preferred.append(f"refs/remotes/origin/{project.branch}")
        refs = [ref for ref in preferred if ref in refs] + refs
    return branches[refs[0]] if refs else None
