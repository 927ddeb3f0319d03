"""A GitRepo or root Application is applied by hand, and reads one folder until it is applied again.

So a push that takes the files out of that folder can uninstall everything.
"""

from collections.abc import Mapping

from gitopsmith.base.yaml.write import quoted
from gitopsmith.engines.tree import EntryPoint, Tree
from gitopsmith.problems.problem import Problem


def moved(old_bootstrap: Mapping[str, bytes], tree: Tree) -> list[EntryPoint]:
    """The readers that do not yet read the folder which they must."""
    found = []
    for path, reader in tree.readers.items():
        mention = f" {quoted(reader.folder)}\n".encode()
        if mention in tree.files[path] and mention not in old_bootstrap.get(path, mention):
            found.append(reader)
    return found


def describe(reader: EntryPoint) -> str:
    return f"all that {reader.title} deploys, unless it reads {reader.folder} before the push"


def steps_before_push(readers: list[EntryPoint], left_behind: str | None) -> list[str]:
    removal = [f"git rm -r {left_behind}"] if left_behind else []
    return [reader.prepare_move for reader in readers] + removal


def refusal(tree: Tree, readers: list[EntryPoint], left_behind: str | None) -> Problem:
    lines = [f"the generated folder moves to {tree.location}, and a push would uninstall:"]
    lines += [f"  - {describe(reader)}" for reader in readers]
    steps = [
        "gitopsmith generate --allow-removal",
        *steps_before_push(readers, left_behind),
        "commit and push",
        tree.manual_steps["bootstrap/"],
    ]
    help = ["these steps, in this order, uninstall nothing:"]
    help += [f"    {number}. {step}" for number, step in enumerate(steps, 1)]
    if left_behind:
        help.append(f"    If another spec generates {left_behind}, change project.name instead.")
    return Problem("\n".join(lines), help="\n".join(help), kind="removal")
