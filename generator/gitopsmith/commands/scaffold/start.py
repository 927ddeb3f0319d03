"""Start a repo."""

from collections.abc import Mapping
from pathlib import Path

from gitopsmith import pipeline
from gitopsmith.base.place import File, Place
from gitopsmith.commands.scaffold import starter
from gitopsmith.commands.scaffold.answers import suggested
from gitopsmith.commands.scaffold.plan import FileChanges
from gitopsmith.output.repo import Destination
from gitopsmith.pipeline import SPEC_NAME
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.system.source import Memory, WorkTree

_PLACEHOLDER = b"repo: https://git.example.com/"


def start(
    folder: Path, answers: Mapping[str, object], ask: bool, problems: Problems
) -> FileChanges:
    """Write the starter and generate from it. If anything is refused, nothing is written."""
    plan = FileChanges(WorkTree(folder))
    root = plan.repo.root
    if plan.repo.kind(SPEC_NAME):
        help = "`gitopsmith update` brings the files around it up to date"
        raise error(f"{folder / SPEC_NAME} exists already", help=help)
    new = starter.render(starter.VERSION, answers, suggested(root), ask=ask, folder_name=root.name)
    for path, content in new.scaffolding.items():
        plan.offer(path, content)
    for path, content in (new.records | new.spec).items():
        plan.create(path, content)
    repo = Destination(root, None)
    with pipeline.prepare(Memory(new.spec, plan.repo), SPEC_NAME, repo, problems) as change:
        if change.past.on_disk.files:
            raise error(f"{change.folder.name}/ was generated from another spec", help="move it")
        for problem in change.in_the_way:
            problem.help = "move it; nothing was written"
        if change.in_the_way:
            raise GitopsmithError(*change.in_the_way)
        change.apply_with(plan.transaction)
    _warn(new.spec[SPEC_NAME], repo, problems)
    return plan


def _warn(spec: bytes, repo: Destination, problems: Problems) -> None:
    place = Place(File(SPEC_NAME))
    if _PLACEHOLDER in spec:
        help = "set it, then run `gitopsmith generate` and `gitopsmith update --data repo=URL`"
        problems.warn("project.repo is only an example", place, help)
    if repo.prefix:
        inside = f"this folder is inside the git repo {repo.top}"
        message = f"{inside}, so paths start with {repo.prefix}"
        help = "CI, pre-commit and Renovate look for their files at the top: move those there"
        problems.warn(message, place, help)
