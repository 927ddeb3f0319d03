"""The generated folders of a repo that the spec does not name.

Each is another project's, or one of ours from before a move, or that of a dropped installation.
A lock names neither its project nor its installation, so that is decided by signs.
"""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from gitopsmith import engines
from gitopsmith.base.yaml.nodes import map_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.installed import InstalledRoot, releases_in
from gitopsmith.output.lock import LOCK
from gitopsmith.output.repo import Destination, deployed_commit
from gitopsmith.output.snapshot import Snapshot
from gitopsmith.problems.documents import read_document, readable_documents
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.spec.model import Project, Spec
from gitopsmith.spec.projects import ProjectReader
from gitopsmith.system import git
from gitopsmith.system.source import Source, WorkTree


class DroppedFolder(NamedTuple):
    """A folder that this spec once generated, and that none of its installations carries on."""

    snapshot: Snapshot
    name: str  # its path from the spec
    is_deployed: bool
    leftovers: list[str]  # the paths that are still to be deleted


class OtherFolders:
    """Finds the folders that a whole spec does not name. Paths start at the top of the repo."""

    def __init__(self, repo: Destination, spec: Spec) -> None:
        self.repo = repo
        self.spec = spec
        self.top = repo.top or repo.root
        self._named = {repo.from_top + path for path in spec.generated_folders}
        self._has_installations = "" not in spec.installations
        # With `-o`, a folder may come from a spec that cannot be seen from here.
        self._sees_all_specs = repo.root.resolve() == spec.source.checkout
        self._by_commit: dict[str, list[Snapshot]] = {}

    @cached_property
    def commit(self) -> str | None:
        """The deployed commit, if there is a repo and it has a commit."""
        return deployed_commit(self.top, self.spec.project) if self.repo.top else None

    def in_commit(self, commit: str, source: Source) -> list[Snapshot]:
        """The folders in a commit, whose files `source` has."""
        if commit not in self._by_commit:
            paths = git.ask(self.top, "ls-tree", "-r", "-z", "--name-only", commit).split("\0")
            folders = (posixpath.dirname(path) for path in paths if path.endswith(f"/{LOCK}"))
            self._by_commit[commit] = self._read(source, folders)
        return self._by_commit[commit]

    @cached_property
    def on_disk(self) -> list[Snapshot]:
        """The folders on disk that lie where this spec is likely to have put one."""
        path = self.spec.project.path
        patterns = ["*", f"{path}/*", f"{path}-*"]
        if self._has_installations:
            parents = (posixpath.dirname(folder) for folder in self.spec.generated_folders)
            patterns += [path, "*/*", *(f"{parent}/*" for parent in parents if parent)]
        return self._read(WorkTree(self.top), self._locked_folders(patterns))

    def before_move(self, project: Project, folders: list[Snapshot]) -> Snapshot | None:
        """The one of some folders that an installation had before it moved."""
        ours = [old for old in folders if self._may_have_moved(old)]
        if not any(self._is_of_installations(old.folder) for old in ours):
            return ours[0] if ours else None
        inherited = [old for old in ours if self._heir_of(old) is project]
        # One root cannot carry on several, so folders that are joined are all dropped.
        return inherited[0] if len(inherited) == 1 else None

    def has_twin(self, folders: list[Snapshot]) -> bool:
        """Whether one of some folders is another spec's, and has this project's name."""
        return any(self._has_our_name(old) and self._is_named_elsewhere(old) for old in folders)

    def dropped(self, moved: Collection[str], is_deployed: bool) -> list[DroppedFolder]:
        """The folders of installations that the spec no longer has.

        `moved` are those that live on at another path. Until one of the spec's folders
        `is_deployed`, the last run stands in.
        """
        if not self._may_have_dropped():
            return []
        deployed = self._dropped_since_deployed(moved)
        if deployed or is_deployed:
            return [self._as_dropped(old, is_deployed=True) for old in deployed]
        on_disk = (old for old in self.on_disk if old.folder not in moved)
        return [self._as_dropped(old, is_deployed=False) for old in on_disk if self._was_ours(old)]

    def leftovers(self, folder: str) -> list[str]:
        """What is left of an old folder, as paths from the spec. New folders may lie in it."""
        if self._is_gone(folder):
            return []
        paths = [folder]
        if self._holds_named(folder):
            children = sorted(f"{folder}/{child.name}" for child in (self.top / folder).iterdir())
            paths = [child for child in children if not self._holds_named(child)]
        return list(map(self._from_spec, paths))

    def _holds_named(self, folder: str) -> bool:
        return any(f"{named}/".startswith(f"{folder}/") for named in self._named)

    def _from_spec(self, path: str) -> str:
        return posixpath.relpath(path, self.repo.from_top or ".")

    def _as_dropped(self, old: Snapshot, is_deployed: bool) -> DroppedFolder:
        name = self._from_spec(old.folder)
        return DroppedFolder(old, name, is_deployed, self.leftovers(old.folder))

    def _locked_folders(self, patterns: list[str]) -> list[str]:
        """The folders that have a lock, among those that match some patterns."""
        root = self.repo.root
        locks = {lock for pattern in patterns for lock in root.glob(f"{pattern}/{LOCK}")}
        return sorted(
            self.repo.from_top + lock.parent.relative_to(root).as_posix() for lock in locks
        )

    def _read(self, source: Source, folders: Iterable[str]) -> list[Snapshot]:
        """Those of some folders that install something, and that the spec does not name."""
        readable = []
        for folder in folders:
            if folder not in self._named:
                with suppress(GitopsmithError):  # another project's lock may be beyond this release
                    if (snapshot := Snapshot.within(source, folder)).lock.installed:
                        readable.append(snapshot)
        return readable

    def _may_have_dropped(self) -> bool:
        """Whether there is a trace of installations. Without one, no commit need be searched."""
        if self._has_installations or self._deployed_folders or any(self._by_commit.values()):
            return True
        path = self.spec.project.path
        return bool(self._locked_folders([f"{path}/*", f"{path}-*"]))

    def _dropped_since_deployed(self, moved: Collection[str]) -> list[Snapshot]:
        from gitopsmith.system.revision import at_revision

        if self.commit is None:
            return []
        with at_revision(self.top, self.commit) as source:
            unclaimed = [
                old for old in self.in_commit(self.commit, source) if old.folder not in moved
            ]
            ours = filter(self._was_ours, unclaimed)
            return [old for old in ours if not self._has_another_spec(old, source)]

    def _was_ours(self, old: Snapshot) -> bool:
        """Whether a folder was one of this spec's installations, or has given way to them."""
        if not self._is_of_installations(old.folder) or self._is_named_elsewhere(old):
            return False
        if old.folder in self._deployed_folders:
            return True
        is_from_here = old.spec_name == self.spec.file_name and self._is_beside(old)
        # Its `rootName` has gone with the installation, but a default path still tells.
        is_in_our_path = self._sees_all_specs and self._is_in_project_path(old.folder)
        return is_from_here and (
            (self._has_installations and is_in_our_path) or self._has_our_name(old)
        )

    def _is_in_project_path(self, folder: str) -> bool:
        return posixpath.dirname(folder) == self.repo.from_top + self.spec.project.path

    def _is_of_installations(self, folder: str) -> bool:
        """Whether the spec has installations, or seems to have had one in this folder."""
        if self._has_installations or folder in self._deployed_folders:
            return True
        path = self.repo.from_top + self.spec.project.path
        is_alone = not self.repo.top and self._sees_all_specs
        return self._is_in_project_path(folder) or (is_alone and folder.startswith(f"{path}-"))

    @cached_property
    def _deployed_folders(self) -> set[str]:
        """The spec's folders in the deployed commit, if it has or had installations."""
        if self.commit is None:
            return set()
        path = self.repo.from_top + self.spec.file_name
        content, is_there = git.attempt(self.top, "cat-file", "blob", f"{self.commit}:{path}")
        if not is_there or not (self._has_installations or b"installations" in content):
            return set()
        return {
            self.repo.from_top + folder
            for document in readable_documents(content, path)
            if self._has_installations or map_at(document, "installations")
            for folder in _folders_named_by(document)
        }

    def _heir_of(self, old: Snapshot) -> Project | None:
        """The installation that carries an old folder on: by its name, or by all of its entries."""
        releases = releases_in(old.lock.installed)
        names = {release.entry for release in releases}
        entries = self.spec.entries.values()
        heirs = {entry.project for entry in entries if entry.installed_as in names}
        for name, project in self.spec.installations.items():
            if old.folder.endswith((f"/{name}", f"-{name}")) and (project in heirs or not heirs):
                heirs = {project}
        if len(heirs) != 1:
            return None
        heir = heirs.pop()
        return heir if all(release.engine == heir.engine for release in releases) else None

    def _may_have_moved(self, old: Snapshot) -> bool:
        """Whether a folder is this project's. Other projects may have folders in this repo.

        So two of three signs must agree: it is gone, it lay beside the spec, and it has our name.
        """
        if self._is_named_elsewhere(old):
            return False
        if old.folder in self._deployed_folders:
            return True
        if self._deployed_folders and not self._has_our_name(old):
            return False  # the deployed spec says which were ours
        return sum([self._is_gone(old.folder), self._is_beside(old), self._has_our_name(old)]) >= 2

    def _is_gone(self, folder: str) -> bool:
        return not (self.top / folder / LOCK).exists()

    def _is_named_elsewhere(self, old: Snapshot) -> bool:
        """Whether the folder is still there, and another spec names it as its own."""
        return not self._is_gone(old.folder) and self._has_another_spec(old, WorkTree(self.top))

    def _has_another_spec(self, old: Snapshot, top: Source) -> bool:
        if not old.spec_name:
            return False
        for parent in PurePosixPath(old.folder).parents:
            path = posixpath.normpath(f"{parent}/{old.spec_name}")
            if path == self.repo.from_top + self.spec.file_name:
                continue
            with suppress(GitopsmithError):  # there is no such file, or it is no spec
                document = read_document(top.read(path), path, Problems())
                for folder in _folders_named_by(document):
                    if posixpath.normpath(f"{parent}/{folder}") == old.folder:
                        return True
        return False

    def _is_beside(self, old: Snapshot) -> bool:
        """Whether a `path` of this spec could have led there."""
        if not old.folder.startswith(self.repo.from_top):
            return False
        path = old.folder.removeprefix(self.repo.from_top)
        return old.reads_below(path) or old.reads_below(self.repo.prefix + path)

    def _has_our_name(self, old: Snapshot) -> bool:
        roots = (root.name for root in old.lock.installed if isinstance(root, InstalledRoot))
        project = self.spec.project
        given = (installation.root_name for installation in self.spec.installations.values())
        names = {project.name, f"{project.name}-root", project.root_name, *given}
        return not names.isdisjoint(roots)


def _folders_named_by(document: Node) -> list[str]:
    """The generated folders of a spec that is not loaded, and may have errors."""
    if not map_at(document, "installations"):
        return [posixpath.normpath(text_at(document, "project.path") or "deploy")]
    reader = ProjectReader(engines.spec_format(), Problems())
    installations = reader.installations(document, reader.project(document, None), None)
    return [project.path for project in installations.values()]
