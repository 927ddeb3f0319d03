"""An edit in the making. It reaches the disk only once it is proved, and can be generated."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gitopsmith import pipeline
from gitopsmith.edit.effects import Move
from gitopsmith.edit.patch import Patch
from gitopsmith.edit.splice import splice
from gitopsmith.errors import GitopsmithError, Problem, Problems
from gitopsmith.output.change import Change
from gitopsmith.output.repo import Repo
from gitopsmith.resolve.estate import Estate
from gitopsmith.source import Memory, WorkTree


class _Snapshot(WorkTree):
    """Each file stays as it was first read, so that an edit is made and proved on one state."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._contents: dict[str, bytes] = {}

    def _read(self, path: str, most: int) -> bytes:
        if path not in self._contents:
            self._contents[path] = super()._read(path, most)
        return self._contents[path]

    def is_stale(self) -> bool:
        now = WorkTree(self.root)
        return any(now.read(path) != content for path, content in self._contents.items())


class _Edited(Memory):
    """A file that is edited changes under each name that a symlink gives it."""

    def _read(self, path: str, most: int) -> bytes:
        return super()._read(self._real(path), most)


@dataclass
class Draft:
    source: WorkTree
    file_name: str
    engine: str | None
    before: Estate
    files: dict[str, bytes] = field(default_factory=dict)
    moves: list[Move] = field(default_factory=list)
    summary: str = ""
    warnings: Problems = field(default_factory=Problems)

    def try_out(self, patches: Mapping[str, Patch]) -> Estate:
        """Splice the patches into their files, and see what the result means."""
        for name, patch in patches.items():
            original = self.source.read(name)
            if (content := splice(original, name, patch)) != original:
                self.files[self.source.real(name)] = content
        return pipeline.resolve(self.result, self.file_name, Problems(), self.engine)

    @property
    def result(self) -> Memory:
        return _Edited(self.files, self.source)

    def write(self) -> None:
        """Each file is whole or untouched, and keeps its mode."""
        for name, content in self.files.items():
            path = self.source.root / self.source.real(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch = path.with_name(f".{path.name}.gitopsmith.tmp")
            try:
                with scratch.open("xb") as file:
                    file.write(content)
                if path.exists():
                    shutil.copymode(path, scratch)
                scratch.replace(path)
            finally:
                scratch.unlink(missing_ok=True)


def apply(
    edit: Callable[[Draft], None],
    spec: Path,
    output: Path | None,
    *,
    engine: str | None = None,
    force: bool = False,
    allow_removal: bool = False,
) -> tuple[Draft, Change]:
    """Make an edit and regenerate, or raise and write nothing."""
    while True:
        source = _Snapshot(spec.parent)
        before = pipeline.resolve(source, spec.name, Problems(), engine)
        draft = Draft(source, spec.name, engine, before)
        try:
            edit(draft)
            repo = Repo(spec.parent, output, draft.warnings)
            with pipeline.prepare(draft.result, spec.name, repo, draft.warnings, engine) as change:
                if source.is_stale():
                    continue  # another run got there first, and its edit must not be lost
                if refusals := change.refusals(force, allow_removal):
                    raise GitopsmithError(*refusals)
                draft.write()
                change.apply()
                return draft, change
        except GitopsmithError as failure:
            quotes_lines = any(each.place and each.place.line for each in failure.problems)
            if not draft.files or not quotes_lines:
                raise
            note = Problem("nothing was written: lines are quoted as the edit would leave them")
            raise GitopsmithError(*failure.problems, note) from None
