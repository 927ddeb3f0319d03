"""What git makes of the generated folder's place: its path, what is ignored, what is deployed."""

from pathlib import Path
from typing import NamedTuple

from gitopsmith.base.groups import grouped
from gitopsmith.problems.problem import Problem, some
from gitopsmith.spec.model import Project
from gitopsmith.system import git


class Destination:
    """The repo that gets the generated folder.

    `project.path` starts at `root`: the spec's folder, or else the `output` that was asked for.
    That is the top of the GitOps repo by definition, whatever git repo it may lie in now.
    """

    def __init__(self, spec_folder: Path, output: Path | None) -> None:
        self.root = output or spec_folder
        self.top = git.top_of(self.root)
        steps = self.root.resolve().relative_to(self.top).parts if self.top else ()
        self.from_top = "".join(f"{step}/" for step in steps)
        self.prefix = "" if output else self.from_top

    def ignored(self, folder: str, paths: list[str]) -> dict[str, str]:
        """The files of a folder that git would never push, each with the rule that says so."""
        top = self.top if self.top and self.prefix else self.root
        if not paths or not (self.top or (top / ".gitignore").is_file()):
            return {}
        start = f"{self.prefix}{folder}/"
        rules = git.ignored(top, (start + path for path in paths))
        return {path.removeprefix(start): rule for path, rule in rules.items()}

    def hidden(self, folder: str, paths: list[str]) -> list[Problem]:
        """An error for each rule that would keep some of a folder's files from being pushed."""
        start = self.prefix + folder
        ignored = self.ignored(folder, paths)
        by_rule = grouped((rule, f"{start}/{path}") for path, rule in ignored.items())
        help = f"narrow that rule, or end the repo's top .gitignore with `!/{start}/**`"
        return [
            Problem(f"git would never push {some(hidden)}, because of {rule}", help=help)
            for rule, hidden in by_rule.items()
        ]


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
    branches = _branches_by_ref(folder, local, f"refs/remotes/*/{project.branch}")
    tip = _followed(folder, project, branches) or branches.get(local)
    head = next((branch.commit for branch in branches.values() if branch.is_head), None)
    if tip and tip.commit == head:
        return tip.commit

    # During a merge, the checkout builds on both sides.
    heads = git.heads(folder)
    if tip is None:
        return next(iter(heads), None)
    if not heads:
        return tip.commit
    output, is_found = git.attempt(folder, "merge-base", tip.commit, *heads)
    return output.decode().strip() if is_found else tip.commit  # a shallow clone may lack the way


def deployed_branch(folder: Path, project: Project) -> tuple[str, str] | None:
    """The short name and the last commit of the branch that the clusters follow, if it is here."""
    local = f"refs/heads/{project.branch}"
    branches = _branches_by_ref(folder, local, f"refs/remotes/*/{project.branch}")
    tip = _followed(folder, project, branches) or branches.get(local)
    refs = (ref for ref, branch in branches.items() if branch is tip)
    return (next(refs).split("/", 2)[2], tip.commit) if tip else None


def _branches_by_ref(folder: Path, *patterns: str) -> dict[str, _Branch]:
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
