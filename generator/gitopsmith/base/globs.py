"""The glob dialects of the shell, Go and Helm. Matching never backtracks on any pattern."""

import re
from fnmatch import fnmatchcase

_CHOICE = re.compile(r"\{([^{}]*)\}")
_MOST_CHOICES = 256


def as_shell(pattern: str, name: str) -> bool:
    """Only `[!…]` negates a set here."""
    return fnmatchcase(name, pattern)


def crossing(pattern: str, path: str) -> bool:
    """`*` crosses folders, as in git's pathspecs. On one name, it is Go's filepath.Match."""
    return as_shell(pattern.replace("[^", "[!"), path)


def by_folder(pattern: str, path: str) -> bool:
    """`*` stays in one folder, as in Go's path.Match."""
    steps, names = pattern.split("/"), path.split("/")
    return len(steps) == len(names) and all(map(crossing, steps, names))


def double_star(pattern: str, path: str) -> bool:
    """`*` stays in one folder, and `**` stands for any number of them."""
    names, reached = path.split("/"), {0}
    for step in pattern.split("/"):
        if step == "**" and reached:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and crossing(step, names[n])}
    return len(names) in reached


def choices(pattern: str) -> list[str]:
    """`{a,b}.yaml` is `a.yaml` and `b.yaml`."""
    done: list[str] = []
    pending = [pattern]
    while pending and len(done) + len(pending) <= _MOST_CHOICES:
        pattern = pending.pop()
        if found := _CHOICE.search(pattern):
            before, after = pattern[: found.start()], pattern[found.end() :]
            pending += [before + choice + after for choice in found[1].split(",")]
        else:
            done.append(pattern)
    return done + pending


def any_choice(pattern: str, path: str) -> bool:
    """As Argo CD matches: with `{a,b}`, and `*` crosses folders."""
    return any(crossing(choice, path) for choice in choices(pattern))


def helm_ignores(rule: str, path: str) -> bool:
    """Whether a line of .helmignore covers a file, or a folder above it."""
    names = path.split("/")[:-1] if rule.endswith("/") else path.split("/")
    steps = rule.strip("/").split("/")
    if "/" not in rule.rstrip("/"):
        return any(crossing(steps[0], name) for name in names)
    return len(names) >= len(steps) and all(map(crossing, steps, names))
