"""Turn the generated folder into one to keep by hand."""

from dataclasses import replace
from pathlib import Path

from gitopsmith import engines, pipeline
from gitopsmith.engines.tree import Tree
from gitopsmith.errors import GitopsmithError, Problems, error, some
from gitopsmith.output.change import Change
from gitopsmith.output.lock import digest
from gitopsmith.output.past import Past
from gitopsmith.output.repo import Repo
from gitopsmith.places import File, Place
from gitopsmith.resolve.estate import Estate
from gitopsmith.revision import at_revision
from gitopsmith.scaffold import starter
from gitopsmith.scaffold.answers import stored
from gitopsmith.scaffold.merge import as_written, merge, merge_keys
from gitopsmith.scaffold.plan import Plan
from gitopsmith.scaffold.update import retire
from gitopsmith.source import WorkTree

_README = "README.md"
_WAY_OUT = "move the edit into the spec, or drop it, then run `gitopsmith generate --force`"


def eject(
    spec: Path, output: Path | None, problems: Problems, engine: str | None
) -> tuple[Change, Plan]:
    """Hand edits are carried over. If one cannot be, nothing is written.

    The lock goes last, so that a run that is cut short can be repeated.
    """
    source, repo = WorkTree(spec.parent), Repo(spec.parent, output)
    with pipeline.prepare(source, spec.name, repo, problems, engine) as pending:
        past, lock = pending.past, pending.past.on_disk
        if lock.conflict:
            raise error("this is a merge conflict", lock.conflict, "generate mends it")
        estate = _to_keep_by_hand(pipeline.resolve(source, spec.name, problems, engine))
        tree = engines.build(estate, problems, past.pins, repo.prefix, header=False)
        for refusal in pending.verdict.refusals:
            refusal.help = "if the spec is right, run `gitopsmith generate --allow-removal` first"
            problems.add(refusal)
        carried = _carry_edits(pending, tree, problems)
        problems.raise_errors()
        change = Change(past, estate, tree, pipeline.earlier_resolver(engine), frozenset(carried))
        is_locked = past.local.lock_files or past.journal
        for problem in change.in_the_way:
            problem.help = "move it" if is_locked else "has this folder been ejected already?"
        if change.in_the_way:
            raise GitopsmithError(*change.in_the_way)
        plan = _retire_scaffolding(source, problems)
        change.apply_without_lock(carried)
    return change, plan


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
    for path in dict.fromkeys([*lock.files, *lock.carried]):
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
        elif digest(found) == lock.carried.get(path):
            carried[path] = found
        elif old is None or not lock.vouches_for(path, old):
            problems.error("this file was edited, and the spec has changed too", place, _WAY_OUT)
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
        plan.apply()
        records = Plan(repo, removed=list(filter(repo.kind, old.records)))
        records.apply()  # last, since a run that was cut short needs them again
        plan.removed += records.removed
    return plan
