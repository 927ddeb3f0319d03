"""Start a repo, and keep its scaffolding up to date by a three-way merge.

`copier update` does such a merge, but needs the template's git history. Here the old version comes
with the package.
"""

from collections.abc import Mapping
from pathlib import Path

from gitopsmith import pipeline
from gitopsmith.base.place import File, Place
from gitopsmith.commands.scaffold import starter
from gitopsmith.commands.scaffold.merge import as_written, merge
from gitopsmith.commands.scaffold.plan import FileChanges, refuse_files_in_the_way
from gitopsmith.output.repo import Destination
from gitopsmith.pipeline import SPEC_NAME
from gitopsmith.problems.problem import Problems, error, some
from gitopsmith.system.source import Memory, WorkTree

_PLACEHOLDER = b"repo: https://git.example.com/"


HOOKS = ".pre-commit-config.yaml"
_FIRST_WITH_PUSH_HOOK = 4


def start(
    folder: Path, answers: Mapping[str, object], ask: bool, problems: Problems
) -> FileChanges:
    """Write the starter and generate from it. If anything is refused, nothing is written."""
    plan = FileChanges(WorkTree(folder))
    root = plan.repo.root
    if plan.repo.kind(SPEC_NAME):
        help = "`gitopsmith update` brings the files around it up to date"
        raise error(f"{folder / SPEC_NAME} exists already", help=help)
    suggestions = starter.suggested_answers(root)
    new = starter.render(starter.VERSION, answers, suggestions, ask=ask, folder_name=root.name)
    for path, content in new.scaffolding.items():
        plan.offer(path, content)
    for path, content in (new.records | new.spec).items():
        plan.create(path, content)
    repo = Destination(root, None)
    with pipeline.prepare(Memory(new.spec, plan.repo), SPEC_NAME, repo, problems) as change:
        if change.past.on_disk.files:
            raise error(f"{change.folder.name}/ was generated from another spec", help="move it")
        refuse_files_in_the_way(change, help="move it; nothing was written")
        change.apply_with(plan.transaction)
    _warn_of_steps_left(new.spec[SPEC_NAME], repo, problems)
    return plan


def _warn_of_steps_left(spec: bytes, repo: Destination, problems: Problems) -> None:
    place = Place(File(SPEC_NAME))
    if _PLACEHOLDER in spec:
        help = "set it, then run `gitopsmith generate` and `gitopsmith update --data repo=URL`"
        problems.warn("project.repo is only an example", place, help)
    if repo.prefix:
        inside = f"this folder is inside the git repo {repo.top}"
        message = f"{inside}, so paths start with {repo.prefix}"
        help = "CI, pre-commit and Renovate look for their files at the top: move those there"
        problems.warn(message, place, help)


def update(root: Path, changed: Mapping[str, object], problems: Problems) -> FileChanges:
    """Bring the scaffolding up to date. A merge with conflicts goes beside the user's file."""
    plan = FileChanges(WorkTree(root))
    version, answers = starter.stored_answers(plan.repo)
    old = starter.render(version, answers)
    new = starter.render(starter.VERSION, answers | dict(changed))
    for path, content in new.scaffolding.items():
        if path not in old.scaffolding:
            plan.offer(path, content)
        elif (on_disk := plan.read(path)) is not None:  # what the user has deleted stays deleted
            merged = merge(old.scaffolding[path], on_disk, content)
            if merged.is_clean:
                plan.write(path, merged.content)
            else:
                plan.put_beside(path, path, merged.content)
    obsolete = {path: old.scaffolding[path] for path in old.scaffolding.keys() - new.scaffolding}
    if edited := plan.retire(obsolete):
        problems.warn(f"no longer part of the starter, but kept for your edits: {some(edited)}")
    # These go last, so that a run that is cut short can be repeated.
    for path, content in new.records.items():
        if as_written(plan.read(path) or b"") != content:
            plan.write(path, content)
    if changed and new.spec != old.spec:
        help = "if you have not yet, make that change there too"
        problems.warn(f"the new answers bear on {SPEC_NAME}, which update never touches", help=help)
    if version < _FIRST_WITH_PUSH_HOOK and HOOKS in plan.written:
        message = "there is a new hook, which checks each push"
        problems.warn(message, help="run `pre-commit install` again in each clone")
    plan.apply()
    return plan
