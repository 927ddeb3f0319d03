"""An edit in the making. It reaches the disk only once it is proved, and can be generated."""

from __future__ import annotations

import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from gitopsmith import pipeline
from gitopsmith.edit.effects import Move
from gitopsmith.edit.patch import Patch
from gitopsmith.edit.splice import splice
from gitopsmith.errors import GitopsmithError, Problem, Problems
from gitopsmith.output.change import Change
from gitopsmith.resolve.estate import Estate
from gitopsmith.source import Memory, WorkTree


@dataclass
class Draft:
    source: WorkTree
    file_name: str
    engine: str | None
    before: Estate
    patches: dict[str, Patch] = field(default_factory=lambda: defaultdict(Patch))
    files: dict[str, bytes] = field(default_factory=dict)
    moves: list[Move] = field(default_factory=list)
    summary: str = ""
    warnings: Problems = field(default_factory=Problems)
    _originals: dict[str, bytes] = field(default_factory=dict)

    def resolve(self) -> Estate:
        """Splice the patches in, and see what the result means."""
        for name, patch in self.patches.items():
            original = self._originals[name] = self.source.read(name)
            if (content := splice(original, name, patch)) != original:
                self.files[name] = content
        return pipeline.resolve(self.result, self.file_name, Problems(), self.engine)

    @property
    def result(self) -> Memory:
        return Memory(self.files, self.source)

    def is_stale(self) -> bool:
        return any(self.source.read(name) != was for name, was in self._originals.items())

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
    root: Path,
    *,
    engine: str | None = None,
    force: bool = False,
    allow_removal: bool = False,
) -> tuple[Draft, Change]:
    """Make an edit and regenerate, or raise and write nothing."""
    while True:
        source = WorkTree(spec.parent)
        before = pipeline.resolve(source, spec.name, Problems(), engine)
        draft = Draft(source, spec.name, engine, before)
        try:
            edit(draft)
            with pipeline.prepare(draft.result, spec.name, root, draft.warnings, engine) as change:
                if draft.is_stale():
                    continue  # another run got there first, and its edit must not be lost
                if refusals := change.refusals(force, allow_removal):
                    raise GitopsmithError(*refusals)
                draft.write()
                change.apply()
                return draft, change
        except GitopsmithError as failure:
            if not draft.files:
                raise
            note = Problem("the edit is refused; any line quoted above is as it would have been")
            quotes = any(each.place and each.place.line for each in failure.problems)
            raise GitopsmithError(*failure.problems, *[note] * quotes) from None
