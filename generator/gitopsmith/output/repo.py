"""Where the generated folder goes, and what git makes of that place."""

from pathlib import Path

from gitopsmith.problems.problem import Problem, some
from gitopsmith.system import git


class Destination:
    """`project.path` starts at `root`: the spec's folder, or else the `output` that was asked for.

    That is the top of the GitOps repo by definition, whatever git repo it may lie in now.
    """

    def __init__(self, spec_folder: Path, output: Path | None) -> None:
        self.root = output or spec_folder
        self.top = git.top_of(self.root)
        steps = self.root.resolve().relative_to(self.top).parts if self.top else ()
        self.from_top = "".join(f"{step}/" for step in steps)
        self.prefix = "" if output else self.from_top

    def ignored(self, folder: str, paths: list[str]) -> dict[str, str]:
        """Those of a folder's files that git would never push, each with the rule that says so."""
        top = self.top if self.top and self.prefix else self.root
        if not paths or not (self.top or (top / ".gitignore").is_file()):
            return {}
        start = f"{self.prefix}{folder}/"
        rules = git.ignored(top, (start + path for path in paths))
        return {path.removeprefix(start): rule for path, rule in rules.items()}

    def hidden(self, folder: str, paths: list[str]) -> list[Problem]:
        """An error for each rule that would keep some of a folder's files from being pushed."""
        by_rule: dict[str, list[str]] = {}
        for path, rule in self.ignored(folder, paths).items():
            by_rule.setdefault(rule, []).append(f"{self.prefix}{folder}/{path}")
        help = (
            f"narrow that rule, or end the repo's top .gitignore with `!/{self.prefix}{folder}/**`"
        )
        return [
            Problem(f"git would never push {some(hidden)}, because of {rule}", help=help)
            for rule, hidden in by_rule.items()
        ]
