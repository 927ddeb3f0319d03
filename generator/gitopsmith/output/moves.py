"""A GitRepo or root Application is applied by hand, and reads one folder until it is applied again.

So a push that takes the files out of that folder can uninstall everything.
"""

import re
from collections.abc import Mapping

from gitopsmith import engines
from gitopsmith.base.yaml.nodes import list_at, text_at
from gitopsmith.engines.tree import EntryPoint, Tree
from gitopsmith.problems.documents import readable_documents
from gitopsmith.problems.problem import Problem

_CONFLICT_MARKER = re.compile(rb"(?m)^[<=>|]{7}.*")  # a merge may have been committed with these


def folders_read(bootstrap_file: bytes) -> set[str]:
    """The folders that the roots in a file of `bootstrap/` read, whichever engine they are for."""
    folders = set()
    for root in readable_documents(_CONFLICT_MARKER.sub(b"", bootstrap_file), "bootstrap"):
        for field in filter(None, (engine.root_folders for engine in engines.every().values())):
            folders.add(text_at(root, field))
            folders.update(item.text for item in list_at(root, field))
    return folders - {""}


def moved(old_bootstrap: Mapping[str, bytes], tree: Tree) -> list[EntryPoint]:
    """The entry points that do not yet read the folder which they must."""
    moving = []
    for path, entry_point in tree.entry_points.items():
        new = tree.files[path]
        old = old_bootstrap.get(path, new)
        if old != new and entry_point.folder in folders_read(new) - folders_read(old):
            moving.append(entry_point)
    return moving


def describe(entry_point: EntryPoint) -> str:
    title, folder, _ = entry_point
    return f"all that {title} deploys, unless it reads {folder} before the push"


def steps_before_push(entry_points: list[EntryPoint], left_behind: str | None) -> list[str]:
    removal = [f"git rm -r {left_behind}"] if left_behind else []
    return [entry_point.prepare_move for entry_point in entry_points] + removal


def refusal(tree: Tree, entry_points: list[EntryPoint], left_behind: str | None) -> Problem:
    lines = [f"the generated folder moves to {tree.location}, and a push would uninstall:"]
    lines += [f"  - {describe(entry_point)}" for entry_point in entry_points]
    steps = [
        "gitopsmith generate --allow-removal",
        *steps_before_push(entry_points, left_behind),
        "commit and push",
        tree.manual_steps["bootstrap/"],
    ]
    help = ["these steps, in this order, uninstall nothing:"]
    help += [f"    {number}. {step}" for number, step in enumerate(steps, 1)]
    if left_behind:
        help.append(f"    If another spec generates {left_behind}, change project.name instead.")
    return Problem("\n".join(lines), help="\n".join(help), kind="removal")
