"""Turn the generated folder into one to keep by hand."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gitopsmith import engines, pipeline
from gitopsmith.base.place import File, Place
from gitopsmith.commands.scaffold.leftovers import (
    retire_scaffolding,
    sources_left,
    sources_to_remove,
)
from gitopsmith.commands.scaffold.merge import as_written, merge
from gitopsmith.commands.scaffold.merge_keys import is_yaml, merge_keys
from gitopsmith.commands.scaffold.plan import FileChanges
from gitopsmith.engines.tree import Tree
from gitopsmith.output.change import Change
from gitopsmith.output.past import Past
from gitopsmith.output.repo import Destination
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.resolve.estate import Estate
from gitopsmith.system.revision import at_revision
from gitopsmith.system.source import WorkTree
from gitopsmith.system.transaction import commit

_WAY_OUT = "move the edit into the spec, or drop it, then run `gitopsmith generate --force`"


class Ejected(NamedTuple):
    change: Change  # to the generated folder
    plan: FileChanges  # for the files around it
    unused: list[str]  # the spec's files and charts that are left, and no longer deploy anything


def eject(spec: Path, output: Path | None, problems: Problems, engine: str | None) -> Ejected:
    """Hand edits are carried over. If one cannot be, nothing is written."""
    source, repo = WorkTree(spec.parent), Destination(spec.parent, output)
    with pipeline.prepare(source, spec.name, repo, problems, engine) as pending:
        past, lock = pending.past, pending.past.on_disk
        if lock.conflict:
            raise error("this is a merge conflict", lock.conflict, "generate mends it")
        estate = _to_keep_by_hand(pipeline.resolve(source, spec.name, problems, engine))
        tree = engines.build(
            estate, problems, past.naming_choices, repo.prefix, is_kept_by_hand=True
        )
        for refusal in pending.verdict.refusals:
            refusal.help = "if the spec is right, run `gitopsmith generate --allow-removal` first"
            problems.add(refusal)
        carried = _carry_edits(pending, tree, problems)
        problems.raise_errors()
        change = Change(past, estate, tree, frozenset(carried))
        is_locked = past.local.lock_files or past.journal
        for problem in change.in_the_way:
            problem.help = "move it" if is_locked else "has this folder been ejected already?"
        if change.in_the_way:
            raise GitopsmithError(*change.in_the_way)

        plan = FileChanges(WorkTree(spec.parent))
        from_init = retire_scaffolding(plan, problems)
        sources: list[str] = []
        if output is None:  # otherwise the spec is another repo's
            sources = sources_to_remove(plan.repo, estate.spec, from_init, tree.files.values())
        records = [*past.local.lock_files, *(past.accepted.paths if past.accepted else [])]
        commit(plan.transaction, change.transaction(dict.fromkeys(records) | carried))
        # The spec goes last, since the next run finds an interrupted change by way of it.
        FileChanges(plan.repo, removed=sources).apply()
        plan.removed += sources
    return Ejected(change, plan, sources_left(estate.spec, sources))


def _to_keep_by_hand(estate: Estate) -> Estate:
    project = estate.spec.project
    options = {**project.engine_options, **engines.named(project.engine).options_by_hand}
    project = replace(project, engine_options=options)
    return replace(estate, spec=replace(estate.spec, project=project))


def _carry_edits(pending: Change, tree: Tree, problems: Problems) -> dict[str, bytes | None]:
    """Each edited file in its new form, or None if it was deleted. It leaves the tree."""
    generated, lock = pending.tree, pending.past.on_disk
    unfinished = pending.past.unfinished
    headers = generated.template(""), generated.header.encode()

    def bare(content: bytes) -> bytes:
        return as_written(content).removeprefix(headers[0]).removeprefix(headers[1])

    carried: dict[str, bytes | None] = {}
    for path in lock.files:
        found, old = pending.folder.read(path), generated.files.get(path)
        if found is None and (path in unfinished.files or path not in tree.files):
            continue
        if found is not None and lock.vouches_for(path, found, old):
            continue
        new = tree.files.pop(path, None)
        place = Place(File(f"{pending.folder.name}/{path}"))
        if found is None and _is_deployed(pending.past, place.file.name):
            message = "this file was deleted by hand, so the next push would delete what it deploys"
            help = (
                "run `gitopsmith generate` to restore it; if that is meant, delete it after eject"
            )
            problems.error(message, place, help)
        elif found is None:
            problems.warn("this file was deleted by hand, and stays deleted", place)
            carried[path] = None
        elif old is None or not lock.vouches_for(path, old):
            if pending.past.local.has_earlier_format:
                reason = "this release of gitopsmith lays it out anew"
            else:
                reason = "the spec has changed too"
            problems.error(f"this file was edited, and {reason}", place, _WAY_OUT)
        elif new is not None and (merged := _merged(bare(old), bare(found), new)) is not None:
            carried[path] = merged
        else:
            problems.error("the edits to this file do not fit its ejected form", place, _WAY_OUT)
    return carried


def _is_deployed(past: Past, path: str) -> bool:
    """Whether the deployed commit has a file. The guard judges the spec, and so never misses it."""
    if past.commit is None:
        return False
    with at_revision(past.repo.root, past.commit) as deployed:
        return deployed.kind(path) == "file"


def _merged(old: bytes, edited: bytes, new: bytes) -> bytes | None:
    by_line = merge(old, edited, new)
    # Lines that lie apart can still clash, as when both sides add the same key to a map.
    if by_line.is_clean and (new == old or is_yaml(by_line.content) or not is_yaml(edited)):
        return by_line.content
    return merge_keys(old, edited, new)
