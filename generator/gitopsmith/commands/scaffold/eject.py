"""Turn the generated folder into one to keep by hand, and remove what only gitopsmith needed."""

import posixpath
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gitopsmith import engines, pipeline
from gitopsmith.base.place import File, Place
from gitopsmith.base.resources import TEMPLATES
from gitopsmith.commands.scaffold import starter
from gitopsmith.commands.scaffold.merge import as_written, is_yaml, merge, merge_keys
from gitopsmith.commands.scaffold.scaffolding import HOOKS, FileChanges, refuse_files_in_the_way
from gitopsmith.engines.tree import Tree
from gitopsmith.output.change import Change
from gitopsmith.output.folder_change import FolderChange
from gitopsmith.output.past import Past
from gitopsmith.output.repo import Destination
from gitopsmith.problems.problem import Problems, error, some
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Spec
from gitopsmith.system import git
from gitopsmith.system.revision import at_revision
from gitopsmith.system.source import WorkTree
from gitopsmith.system.transaction import Transaction, commit

_WAY_OUT = "move the edit into the spec, or drop it, then run `gitopsmith generate --force`"
_RESTORE_FIRST = "run `gitopsmith generate` to restore it; if that is meant, delete it after eject"


_README = "README.md"
_ATTRIBUTES = ".gitattributes"
_NO_HOOKS = b"""\
# Without this file, a hook that is still installed refuses every commit. Delete it once each
# clone has run `pre-commit uninstall -t pre-commit -t pre-push`.
repos: []
"""


class Ejected(NamedTuple):
    change: Change  # to the generated folders
    plan: FileChanges  # for the files around it
    unused: list[str]  # the spec's files and charts that are left, and no longer deploy anything


def eject(spec: Path, output: Path | None, problems: Problems, engine: str | None) -> Ejected:
    """Eject, and carry hand edits over. If one cannot be carried, nothing is written."""
    source = WorkTree(spec.parent)
    repo = Destination(spec.parent, output)
    with pipeline.prepare(source, spec.name, repo, problems, engine) as pending:
        for folder in pending.folders:
            if conflict := folder.past.on_disk.conflict:
                raise error("this is a merge conflict", conflict, "generate mends it")
        estate = pipeline.resolve(source, spec.name, problems, engine)
        for refusal in pending.verdict.refusals:
            refusal.help = "if the spec is right, run `gitopsmith generate --allow-removal` first"
            problems.add(refusal)
        ejected = [
            _eject_folder(folder, part, problems)
            for folder, part in zip(pending.folders, estate.installations.values(), strict=True)
        ]
        change = Change([folder for folder, _ in ejected])

        plan = FileChanges(WorkTree(spec.parent))
        from_init = _retire_scaffolding(plan, problems)
        sources: list[str] = []
        if output is None:  # otherwise the spec is another repo's
            copies = (text for folder in change.folders for text in folder.tree.files.values())
            sources = _sources_to_remove(plan.repo, estate.spec, from_init, copies)
        if _README in plan.written and "" not in estate.installations:
            message = f"{_README} describes one folder, deploy/, and one engine"
            problems.warn(message, help=f"say there that {change.folder.name}/ are deployed")
        commit(plan.transaction, *(transaction for _, transaction in ejected))
        # The spec goes last, since the next run finds an interrupted change by way of it.
        FileChanges(plan.repo, removed=sources).apply()
        plan.removed += sources
    return Ejected(change, plan, _sources_left(estate.spec, sources))


def _eject_folder(
    pending: FolderChange, estate: Estate, problems: Problems
) -> tuple[FolderChange, Transaction]:
    """The change that ejects one installation's folder, and its writes. Raises if it cannot."""
    past = pending.past
    estate = _to_keep_by_hand(estate)
    choices = past.naming_choices
    tree = engines.build(estate, problems, choices, past.repo.prefix, is_kept_by_hand=True)
    carried = _carry_edits(pending, tree, problems)
    problems.raise_errors()
    change = FolderChange(past, estate, tree, frozenset(carried))
    is_locked = past.local.lock_files or past.journal
    help = "move it" if is_locked else "has this folder been ejected already?"
    refuse_files_in_the_way(Change([change]), help)
    records = [*past.local.lock_files, *(past.accepted.paths if past.accepted else [])]
    return change, change.transaction(dict.fromkeys(records) | carried)


def _to_keep_by_hand(estate: Estate) -> Estate:
    project = estate.spec.project
    options = {**project.engine_options, **engines.named(project.engine).options_by_hand}
    project = replace(project, engine_options=options)
    spec = replace(estate.spec, project=project, installations={project.installation: project})
    return replace(estate, spec=spec)


def _carry_edits(pending: FolderChange, tree: Tree, problems: Problems) -> dict[str, bytes | None]:
    """Take each file that was edited out of `tree`. Returns its merged form, None if deleted."""
    past = pending.past
    lock = past.on_disk
    carried: dict[str, bytes | None] = {}
    for path in lock.files:
        on_disk = pending.folder.read(path)
        old = pending.tree.files.get(path)
        if on_disk is None and (path in past.unfinished.files or path not in tree.files):
            continue
        if on_disk is not None and lock.vouches_for(path, on_disk, old):
            continue
        new = tree.files.pop(path, None)
        place = Place(File(f"{pending.folder.name}/{path}"))
        if on_disk is None and _is_deployed(past, place.file.name):
            message = "this file was deleted by hand, so the next push would delete what it deploys"
            problems.error(message, place, _RESTORE_FIRST)
        elif on_disk is None:
            problems.warn("this file was deleted by hand, and stays deleted", place)
            carried[path] = None
        elif old is None or not lock.vouches_for(path, old):
            if past.local.has_earlier_format:
                reason = "this release of gitopsmith lays it out anew"
            else:
                reason = "the spec has changed too"
            problems.error(f"this file was edited, and {reason}", place, _WAY_OUT)
        elif (merged := _merged(pending.tree, old, on_disk, new)) is not None:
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


def _merged(generated: Tree, old: bytes, edited: bytes, new: bytes | None) -> bytes | None:
    """A generated file's edits in its `new`, ejected form. None if they do not fit."""
    if new is None:
        return None
    old, edited = as_written(old), as_written(edited)
    for header in generated.template(""), generated.header.encode():
        old, edited = old.removeprefix(header), edited.removeprefix(header)
    by_line = merge(old, edited, new)
    # Lines that lie apart can still clash, as when both sides add the same key to a map.
    if by_line.is_clean and (new == old or is_yaml(by_line.content) or not is_yaml(edited)):
        return by_line.content
    return merge_keys(old, edited, new)


def _retire_scaffolding(plan: FileChanges, problems: Problems) -> starter.FileContents:
    """Plan to take gitopsmith out of the README, CI and hooks. Returns the spec as `init` wrote it.

    The hooks and CI would fail from now on, and Renovate would pass over the files that count.
    """
    if plan.repo.kind(starter.ANSWERS) is None:
        return {}
    version, answers = starter.stored_answers(plan.repo)
    old = starter.render(version, answers)
    # An earlier version allowed answers to `install` that this one refuses.
    ejected = starter.render(starter.VERSION, answers | {"ejected": True, "install": ""})

    files = dict(old.scaffolding)
    readme_conflict = plan.merge(_README, files.pop(_README), ejected.scaffolding[_README])
    _remove_lines(plan, _ATTRIBUTES, files.pop(_ATTRIBUTES))
    edited = plan.retire(files)
    if HOOKS in plan.removed and git.top_of(plan.repo.root):
        plan.removed.remove(HOOKS)
        plan.write(HOOKS, _NO_HOOKS)
    plan.removed += filter(plan.repo.kind, old.records)

    if readme_conflict is not None:
        edited.append(_README)
    if edited:
        help = "take out what is there for gitopsmith"
        problems.warn(f"kept for your edits: {some(edited, len(edited))}", help=help)
    return old.spec


def _remove_lines(plan: FileChanges, path: str, written: bytes) -> None:
    """Plan to take our lines out of a file, and to remove it if it has no others."""
    on_disk = plan.read(path)
    if on_disk is None:
        return
    lines = on_disk.splitlines(keepends=True)
    kept = [line for line in lines if as_written(line).strip() not in written.splitlines()]
    if kept:
        plan.write(path, b"".join(kept))
    else:
        plan.removed.append(path)


def _sources_to_remove(
    repo: WorkTree, spec: Spec, from_init: starter.FileContents, copies: Iterable[bytes]
) -> list[str]:
    """The spec's files, and those that `init` and `add service` wrote for it. Its own is the last.

    Something else may use the user's own charts and manifests, so they are not among them. There
    are none if one could not be had again from `init`, from `copies` or from the last commit.
    """
    paths = _files_read(spec)
    spec_files = {node.file.name for node in spec.files}
    charts = [folder for folder in _chart_folders(paths) if _is_starter_chart(repo, folder)]
    manifests = {path for path in from_init if _is_in(path, "manifests")}
    removable = [
        path
        for path in paths
        if path in spec_files | manifests or any(_is_in(path, chart) for chart in charts)
    ]
    if any(repo.real(path) != path for path in removable):
        return []  # what a symlink leads to may have other uses

    replaceable = {*from_init.values(), *copies}
    unique = [path for path in removable if as_written(repo.read(path)) not in replaceable]
    if unique and not _are_committed(repo, unique):
        return []
    return sorted(removable, key=lambda path: (path == spec.file_name, path))


def _sources_left(spec: Spec, removed: list[str]) -> list[str]:
    """The files that a spec reads and that stay, with the folder of a chart for its files."""
    paths = [path for path in _files_read(spec) if path not in removed]
    charts = sorted(_chart_folders(paths))
    shortened = {next((chart for chart in charts if _is_in(path, chart)), path) for path in paths}
    return sorted(shortened)


def _files_read(spec: Spec) -> list[str]:
    generated = tuple(f"{folder}/" for folder in spec.generated_folders)
    return [path for path in spec.source.files_read if not path.startswith(generated)]


def _is_starter_chart(repo: WorkTree, folder: str) -> bool:
    template = (TEMPLATES / "chart" / "Chart.yaml").read_bytes()
    return as_written(repo.read(f"{folder}/Chart.yaml")) == template


def _are_committed(repo: WorkTree, paths: list[str]) -> bool:
    """Whether the last commit has these files as they are on disk."""
    if git.top_of(repo.root) is None:
        return False
    with at_revision(repo.root, "HEAD") as head:
        return all(
            head.kind(path) == "file" and as_written(head.read(path)) == as_written(repo.read(path))
            for path in paths
        )


def _chart_folders(paths: list[str]) -> list[str]:
    return [posixpath.dirname(path) for path in paths if path.endswith("/Chart.yaml")]


def _is_in(path: str, folder: str) -> bool:
    return path.startswith(f"{folder}/")
