"""The glob dialects of the shell, Go and Helm. Matching never backtracks on any pattern."""

import re
from fnmatch import fnmatchcase

_CHOICE = re.compile(r"\{([^{}]*)\}")
_MOST_CHOICES = 256


def as_shell(pattern: str, name: str) -> bool:
    """Whether a name matches as in the shell, where only `[!…]` negates a set."""
    return fnmatchcase(name, pattern)


def crossing(pattern: str, path: str) -> bool:
    """Whether a path matches as in git: `*` crosses folders, and `[!…]` and `[^…]` both negate."""
    return as_shell(pattern.replace("[^", "[!"), path)


def as_go(pattern: str, name: str) -> bool:
    """Whether one name matches as in Go's filepath.Match, where only `[^…]` negates a set."""
    return crossing(pattern.replace("[!", "[\0!"), name)  # no name has a NUL


def by_folder(pattern: str, path: str) -> bool:
    """Whether a path matches as in Go's path.Match: `*` stays in one folder."""
    steps, names = pattern.split("/"), path.split("/")
    return len(steps) == len(names) and all(map(as_go, steps, names))


def double_star(pattern: str, path: str) -> bool:
    """Whether a path matches, if `*` stays in one folder and `**` stands for any number."""
    names = path.split("/")
    reached = {0}  # how many names the steps so far can have taken
    for step in pattern.split("/"):
        if step == "**" and reached:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and crossing(step, names[n])}
    return len(names) in reached


def choices(pattern: str) -> list[str]:
    """The patterns that one with braces stands for: `{a,b}.yaml` is `a.yaml` and `b.yaml`."""
    done: list[str] = []
    pending = [pattern]
    while pending and len(done) + len(pending) <= _MOST_CHOICES:
        pattern = pending.pop()
        if braces := _CHOICE.search(pattern):
            before, after = pattern[: braces.start()], pattern[braces.end() :]
            pending += [before + choice + after for choice in braces[1].split(",")]
        else:
            done.append(pattern)
    return done + pending


def any_choice(pattern: str, path: str) -> bool:
    """Whether a path matches as in Argo CD: with `{a,b}`, and `*` crosses folders."""
    return any(crossing(choice, path) for choice in choices(pattern))


def helm_ignores(rule: str, path: str) -> bool:
    """Whether a line of .helmignore covers a file, or a folder above it."""
    names = path.split("/")[:-1] if rule.endswith("/") else path.split("/")
    steps = rule.strip("/").split("/")
    if "/" not in rule.rstrip("/"):
        return any(as_go(steps[0], name) for name in names)
    return len(names) >= len(steps) and all(map(as_go, steps, names))
