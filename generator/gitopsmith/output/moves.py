"""A GitRepo or root Application is applied by hand, and reads one folder until it is applied again.

So a push that takes the files out of that folder can uninstall everything.
"""

from collections.abc import Mapping

from gitopsmith.engines.tree import Reader, Tree
from gitopsmith.errors import Problem
from gitopsmith.yaml.write import quoted


def moved(old_bootstrap: Mapping[str, bytes], tree: Tree) -> list[Reader]:
    """The readers that do not yet read the folder which they must."""
    found = []
    for path, reader in tree.readers.items():
        mention = f" {quoted(reader.folder)}\n".encode()
        if mention in tree.files[path] and mention not in old_bootstrap.get(path, mention):
            found.append(reader)
    return found


def describe(reader: Reader) -> str:
    return f"all that {reader.title} deploys, unless it reads {reader.folder} before the push"


def steps_before_push(readers: list[Reader], left_behind: str | None) -> list[str]:
    removal = [f"git rm -r {left_behind}"] if left_behind else []
    return [reader.prepare_move for reader in readers] + removal


def refusal(tree: Tree, readers: list[Reader], left_behind: str | None) -> Problem:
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
