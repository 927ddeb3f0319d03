"""Turn the generated folder into one to keep by hand."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from gitopsmith import engines, pipeline
from gitopsmith.engines.tree import Tree
from gitopsmith.errors import File, GitopsmithError, Place, Problems, error, some
from gitopsmith.output import removals
from gitopsmith.output.change import Change
from gitopsmith.output.folder import Folder
from gitopsmith.output.lock import LOCK, digest
from gitopsmith.resolve.estate import Estate
from gitopsmith.scaffold import starter
from gitopsmith.scaffold.answers import stored
from gitopsmith.scaffold.merge import as_written, merge, merge_keys
from gitopsmith.scaffold.plan import Plan
from gitopsmith.scaffold.update import retire
from gitopsmith.source import WorkTree

_README = "README.md"
_WAY_OUT = "move the edit into the spec, or drop it, then run `gitopsmith generate --force`"


def eject(spec: Path, root: Path, problems: Problems, engine: str | None) -> tuple[Change, Plan]:
    """Hand edits are carried over. If one cannot be, nothing is written."""
    source = WorkTree(spec.parent)
    with pipeline.prepare(source, spec.name, root, problems, engine) as pending:
        folder, lock = pending.folder, pending.before
        if lock.conflict:
            raise error("this is a merge conflict", lock.conflict, "generate --force mends it")
        estate = pipeline.resolve(source, spec.name, problems, engine)
        tree = engines.build(_with_inline_values(estate), problems, lock.pins, header=False)
        if gone := removals.removed(lock.installed, tree.installed):
            refusal = removals.refusal(gone)
            refusal.help = "if the spec is right, run `gitopsmith generate --allow-removal` first"
            problems.add(refusal)
        edited = _carry_edits(pending, tree, problems)
        problems.raise_errors()
        change = Change(Folder(root, folder.name), tree, frozenset(edited))
        for problem in change.in_the_way:
            problem.help = "move it" if lock.files else "has this folder been ejected already?"
        if change.in_the_way:
            raise GitopsmithError(*change.in_the_way)
        plan = _retire_scaffolding(source, problems)
        folder.write(edited.items())
        change.apply()
        folder.remove([LOCK])
        plan.apply()
    return change, plan


def _with_inline_values(estate: Estate) -> Estate:
    """A ConfigMap's keys end in a hash of their content, which nobody could keep up by hand."""
    project = estate.spec.project
    project = replace(project, fleet=project.fleet | {"values": "inline"})
    return replace(estate, spec=replace(estate.spec, project=project))


def _carry_edits(pending: Change, tree: Tree, problems: Problems) -> starter.Files:
    """Each edited file in its new form. It leaves the tree, as deleted ones do."""
    generated, lock = pending.tree, pending.before
    headers = generated.template(""), generated.header.encode()

    def bare(content: bytes) -> bytes:
        return as_written(content).removeprefix(headers[0]).removeprefix(headers[1])

    edited = {}
    for path, digests in lock.files.items():
        found = pending.folder.read(path)
        if found is not None and digest(found) in digests:
            continue
        new, old = tree.files.pop(path, None), generated.files.get(path)
        place = Place(File(f"{pending.folder.name}/{path}"))
        if found is None:
            problems.warn("this file was deleted by hand, and stays deleted", place)
        elif old is None or digest(old) not in digests:
            problems.error("this file was edited, and the spec has changed too", place, _WAY_OUT)
        elif new is not None and (merged := _merged(bare(old), bare(found), new)) is not None:
            edited[path] = merged
        else:
            problems.error("the edits to this file do not fit its ejected form", place, _WAY_OUT)
    return edited


def _merged(old: bytes, edited: bytes, new: bytes) -> bytes | None:
    by_line = merge(old, edited, new)
    return by_line.content if by_line.is_clean else merge_keys(old, edited, new)


def _retire_scaffolding(repo: WorkTree, problems: Problems) -> Plan:
    """The hook and CI would fail from now on, and Renovate would pass over the files that count."""
    plan = Plan(repo)
    if repo.kind(starter.ANSWERS):
        version, answers = stored(repo)
        old, new = (starter.render(version, answers | more) for more in ({}, {"ejected": True}))
        edited = retire(old.scaffolding, plan)
        if _README in plan.removed:  # it is cut down to the Secrets and the bootstrap
            plan.removed.remove(_README)
            plan.write(_README, new.scaffolding[_README])
        if edited:
            help = "take out what is there for gitopsmith"
            problems.warn(f"kept for your edits: {some(edited, len(edited))}", help=help)
        plan.removed += filter(repo.kind, old.records)
    return plan
