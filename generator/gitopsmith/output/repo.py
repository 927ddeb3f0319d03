"""Where the generated folder goes, and what git makes of that place."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gitopsmith import git
from gitopsmith.errors import GitopsmithError, Problem, Problems, some


class Repo:
    """`project.path` starts at `root`: the spec's folder, or else the `output` that was asked for.

    That is the top of the GitOps repo by definition, whatever git repo it may lie in now.
    """

    def __init__(self, spec_folder: Path, output: Path | None, problems: Problems) -> None:
        self.root, self._problems = output or spec_folder, problems
        self.top: Path | None = None
        with self.asking_git():
            self.top = git.top_of(self.root)
        steps = self.root.resolve().relative_to(self.top).parts if self.top else ()
        self.from_top = "".join(f"{step}/" for step in steps)
        self.prefix = "" if output else self.from_top

    @contextmanager
    def asking_git(self) -> Iterator[None]:
        """A CI job may have a checkout and yet no git that can read it."""
        try:
            yield
        except GitopsmithError as failure:
            help = "ignored files go unnoticed, and removals are judged by the lock file alone"
            self._problems.warn(failure.problems[0].message, help=help)

    def hidden(self, folder: str, paths: list[str]) -> list[Problem]:
        """An error for each rule that would keep some of a folder's files from being pushed."""
        top = self.top if self.top and self.prefix else self.root
        if not self.top and not (top / ".gitignore").is_file():
            return []
        folder = self.prefix + folder
        by_rule: dict[str, list[str]] = {}
        with self.asking_git():
            for path, rule in git.ignored(top, (f"{folder}/{each}" for each in paths)).items():
                by_rule.setdefault(rule, []).append(path)
        help = f"narrow that rule, or end the repo's top .gitignore with `!/{folder}/**`"
        return [
            Problem(f"git would never push {some(hidden)}, because of {rule}", help=help)
            for rule, hidden in by_rule.items()
        ]
