"""What `eject` does with the files around the generated folder, which only gitopsmith needed."""

import posixpath
from collections.abc import Iterable

from gitopsmith.base.resources import TEMPLATES
from gitopsmith.commands.scaffold import starter
from gitopsmith.commands.scaffold.answers import stored
from gitopsmith.commands.scaffold.merge import as_written, merge
from gitopsmith.commands.scaffold.plan import FileChanges
from gitopsmith.commands.scaffold.update import HOOKS, retire
from gitopsmith.problems.problem import Problems, some
from gitopsmith.spec.model import Spec
from gitopsmith.system import git
from gitopsmith.system.revision import at_revision
from gitopsmith.system.source import WorkTree

_README = "README.md"
_ATTRIBUTES = ".gitattributes"
_NO_HOOKS = b"""\
# Without this file, a hook that is still installed refuses every commit. Delete it once each
# clone has run `pre-commit uninstall -t pre-commit -t pre-push`.
repos: []
"""


def retire_scaffolding(plan: FileChanges, problems: Problems) -> starter.Files:
    """Plan to take gitopsmith out of the README, CI and hooks. Returns the spec as `init` wrote it.

    The hooks and CI would fail from now on, and Renovate would pass over the files that count.
    """
    if plan.repo.kind(starter.ANSWERS) is None:
        return {}
    version, answers = stored(plan.repo)
    old = starter.render(version, answers)
    # An earlier version allowed answers to `install` that this one refuses.
    ejected = starter.render(starter.VERSION, answers | {"ejected": True, "install": ""})

    files = dict(old.scaffolding)
    is_readme_done = _rewrite_readme(plan, files.pop(_README), ejected.scaffolding[_README])
    _remove_lines(plan, _ATTRIBUTES, files.pop(_ATTRIBUTES))
    edited = retire(files, plan)
    if HOOKS in plan.removed and git.top_of(plan.repo.root):
        plan.removed.remove(HOOKS)
        plan.write(HOOKS, _NO_HOOKS)
    plan.removed += filter(plan.repo.kind, old.records)

    if not is_readme_done:
        edited.append(_README)
    if edited:
        help = "take out what is there for gitopsmith"
        problems.warn(f"kept for your edits: {some(edited, len(edited))}", help=help)
    return old.spec


def _rewrite_readme(plan: FileChanges, old: bytes, new: bytes) -> bool:
    """Plan the README's change. Returns False if the user's edits conflict with it."""
    on_disk = plan.read(_README)
    if on_disk is None:
        return True
    merged = merge(old, on_disk, new)
    if merged.is_clean:
        plan.write(_README, merged.content)
    return merged.is_clean


def _remove_lines(plan: FileChanges, path: str, ours: bytes) -> None:
    """Plan to take our lines out of a file, and to remove it if it has no others."""
    on_disk = plan.read(path)
    if on_disk is None:
        return
    lines = on_disk.splitlines(keepends=True)
    theirs = [line for line in lines if as_written(line).strip() not in ours.splitlines()]
    if theirs:
        plan.write(path, b"".join(theirs))
    else:
        plan.removed.append(path)


def sources_to_remove(
    repo: WorkTree, spec: Spec, from_init: starter.Files, copies: Iterable[bytes]
) -> list[str]:
    """The spec's files, and those that `init` and `add service` wrote for it. Its own is the last.

    Something else may use the user's own charts and manifests, so they are not among them. There
    are none if one could not be had again from `init`, from `copies` or from the last commit.
    """
    paths = _sources(spec)
    spec_files = {node.file.name for node in spec.files}
    starter_charts = [folder for folder in _chart_folders(paths) if _is_starter(repo, folder)]
    manifests = {path for path in from_init if _is_in(path, "manifests")}
    ours = [
        path
        for path in paths
        if path in spec_files | manifests or any(_is_in(path, chart) for chart in starter_charts)
    ]
    if any(repo.real(path) != path for path in ours):
        return []  # what a symlink leads to may have other uses

    replaceable = {*from_init.values(), *copies}
    unique = [path for path in ours if as_written(repo.read(path)) not in replaceable]
    if unique and not _are_committed(repo, unique):
        return []
    return sorted(ours, key=lambda path: (path == spec.file_name, path))


def sources_left(spec: Spec, removed: list[str]) -> list[str]:
    """The files that a spec reads and that stay, with the folder of a chart for its files."""
    paths = [path for path in _sources(spec) if path not in removed]
    charts = sorted(_chart_folders(paths))
    shortened = {next((chart for chart in charts if _is_in(path, chart)), path) for path in paths}
    return sorted(shortened)


def _sources(spec: Spec) -> list[str]:
    return [path for path in spec.source.files_read if not _is_in(path, spec.project.path)]


def _is_starter(repo: WorkTree, folder: str) -> bool:
    template = (TEMPLATES / "chart" / "Chart.yaml").read_bytes()
    return as_written(repo.read(f"{folder}/Chart.yaml")) == template


def _are_committed(repo: WorkTree, paths: list[str]) -> bool:
    """Whether the last commit has these files as they are on disk."""
    if git.top_of(repo.root) is None:
        return False
    with at_revision(repo.root, "HEAD") as commit:
        return all(
            commit.kind(path) == "file"
            and as_written(commit.read(path)) == as_written(repo.read(path))
            for path in paths
        )


def _chart_folders(paths: list[str]) -> list[str]:
    return [posixpath.dirname(path) for path in paths if path.endswith("/Chart.yaml")]


def _is_in(path: str, folder: str) -> bool:
    return path.startswith(f"{folder}/")
