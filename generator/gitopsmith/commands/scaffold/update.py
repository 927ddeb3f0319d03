"""Bring the scaffolding up to date, by a three-way merge as `copier update` does.

That command needs the template's git history. Here the old version comes with the package.
"""

from collections.abc import Mapping
from pathlib import Path

from gitopsmith.commands.scaffold import starter
from gitopsmith.commands.scaffold.answers import stored
from gitopsmith.commands.scaffold.merge import as_written, merge
from gitopsmith.commands.scaffold.plan import FileChanges
from gitopsmith.pipeline import SPEC_NAME
from gitopsmith.problems.problem import Problems, some
from gitopsmith.system.source import WorkTree

HOOKS = ".pre-commit-config.yaml"
_FIRST_WITH_PUSH_HOOK = 4


def update(root: Path, changed: Mapping[str, object], problems: Problems) -> FileChanges:
    """Where edits conflict, the user's file stays as it is, and the merge goes beside it."""
    plan = FileChanges(WorkTree(root))
    version, answers = stored(plan.repo)
    old = starter.render(version, answers)
    new = starter.render(starter.VERSION, answers | dict(changed))
    for path, content in new.scaffolding.items():
        if path not in old.scaffolding:
            plan.offer(path, content)
        elif (found := plan.read(path)) is not None:  # what the user has deleted stays deleted
            merged = merge(old.scaffolding[path], found, content)
            if merged.is_clean:
                plan.write(path, merged.content)
            else:
                plan.put_beside(path, path, merged.content)
    obsolete = {path: old.scaffolding[path] for path in old.scaffolding.keys() - new.scaffolding}
    if edited := retire(obsolete, plan):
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


def retire(files: starter.Files, plan: FileChanges) -> list[str]:
    """Remove those that are still as we wrote them. Returns those that the user has edited."""
    edited: list[str] = []
    for path, content in sorted(files.items()):
        if (found := plan.read(path)) is not None:
            (plan.removed if as_written(found) == content else edited).append(path)
    return edited
