"""An edit in the making. It reaches the disk only once it is proved, and can be generated."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gitopsmith import pipeline
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit.effects import Move
from gitopsmith.commands.edit.patch import Patch
from gitopsmith.commands.edit.splice import rewrite, splice
from gitopsmith.output import losses
from gitopsmith.output.change import Change
from gitopsmith.output.guard import GuardResult
from gitopsmith.output.repo import Destination
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.narrowing import may_differ
from gitopsmith.system.source import Memory, WorkTree
from gitopsmith.system.transaction import Transaction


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
    """`before` may leave out the services that the edit is not for."""

    source: WorkTree
    file_name: str
    engine: str | None
    before: Estate
    files: dict[str, bytes] = field(default_factory=dict)
    moves: list[Move] = field(default_factory=list)
    summary: str = ""
    notes: list[str] = field(default_factory=list)
    if_unchanged: str = "the spec needs no change"
    warnings: Problems = field(default_factory=Problems)
    _tried: tuple[dict[str, bytes], Estate, Problems] | None = None

    def try_out(self, patches: Mapping[str, Patch]) -> Estate:
        """Splice the patches into their files, and see what the result means."""
        self.splice(patches)
        return self.after()[0]

    def splice(self, patches: Mapping[str, Patch]) -> None:
        for name, patch in patches.items():
            self.put(name, splice(self.result.read(name), name, patch))

    def rewrite(self, texts: Mapping[Node, str]) -> None:
        """The nodes are those of `before`, so this must be the first change to their files."""
        for name in dict.fromkeys(node.file.name for node in texts):
            own = {node: text for node, text in texts.items() if node.file.name == name}
            self.put(name, rewrite(self.result.read(name), name, own))

    def put(self, name: str, content: bytes) -> None:
        self.files[self.source.real(name)] = content
        if content == self.source.read(name):
            del self.files[self.source.real(name)]

    def after(self) -> tuple[Estate, Problems]:
        """The estate as the draft leaves it, and its warnings."""
        if self._tried is None or self._tried[0] != self.files:
            warnings = Problems()
            estate = pipeline.resolve(self.result, self.file_name, warnings, self.engine)
            self._tried = dict(self.files), estate, warnings
        return self._tried[1:]

    @cached_property
    def all_before(self) -> Estate:
        if not self.before.left_out:
            return self.before
        return pipeline.resolve(self.source, self.file_name, _lenient(), self.engine)

    def to_compare_with(self, after: Estate) -> Estate:
        """The estate before the edit, with every service that the edit may have changed."""
        spec, left_out = self.before.spec, self.before.left_out
        definitions = {self.source.real(each.place.file.name) for each in spec.definitions.values()}
        names = may_differ(spec, after) if left_out and self.files.keys() <= definitions else None
        if names is None:
            return self.all_before
        if all(left_out.isdisjoint(spec.made_by[name]) for name in names):
            return self.before
        return pipeline.resolve(
            self.source, self.file_name, _lenient(), self.engine, lambda spec: names
        )

    @property
    def result(self) -> Memory:
        return _Edited(self.files, self.source)


def apply(
    edit: Callable[[Draft], None],
    spec: Path,
    output: Path | None,
    *,
    engine: str | None = None,
    force: bool = False,
    allow_removal: bool = False,
    dry_run: bool = False,
    service: str | None = None,
) -> tuple[Draft, Change]:
    """Make an edit and regenerate, or raise and write nothing. It may be for one `service`."""
    choose = None if service is None else lambda spec: [service]
    while True:
        source = _Snapshot(spec.parent)
        before = pipeline.resolve(source, spec.name, _lenient(), engine, choose)
        draft = Draft(source, spec.name, engine, before)
        try:
            edit(draft)
            (after, of_spec), warnings = draft.after(), draft.warnings
            warnings.absorb(GitopsmithError(*of_spec))
            repo = Destination(spec.parent, output)
            with pipeline.prepare(draft.result, spec.name, repo, warnings, engine, after) as change:
                if source.is_stale():
                    continue  # another run got there first, and its edit must not be lost
                if refusals := change.refusals(force, allow_removal):
                    raise GitopsmithError(*refusals)
                if change.verdict.refusals:
                    _refuse_earlier_losses(draft, repo, change.verdict)
                if not dry_run:
                    change.apply_with(Transaction(source.root, dict(draft.files)))
                return draft, change
        except GitopsmithError as failure:
            quotes_lines = any(each.place and each.place.line for each in failure.problems)
            if not draft.files or not quotes_lines:
                raise
            note = Problem("nothing was written: lines are quoted as the edit would leave them")
            raise GitopsmithError(*failure.problems, note) from None


def _refuse_earlier_losses(draft: Draft, repo: Destination, verdict: GuardResult) -> None:
    """Raise if --allow-removal would accept more than the edit itself removes."""
    source, name, engine = draft.source, draft.file_name, draft.engine
    with pipeline.prepare(source, name, repo, Problems(), engine, draft.all_before) as unedited:
        earlier = unedited.verdict
    if earlier.steps_before_push and verdict.steps_before_push:
        raise GitopsmithError(*earlier.refusals)
    earlier_keys = {loss.key for loss in earlier.losses}
    if others := [loss for loss in verdict.losses if loss.key in earlier_keys]:
        heading = "apart from this edit, the spec would uninstall:"
        way = "undo that, or first accept it with `gitopsmith generate --allow-removal`"
        raise GitopsmithError(losses.refusal(others, heading, way))


def _lenient() -> Problems:
    """For the spec before an edit, which may hold the very secret that the edit removes."""
    problems = Problems()
    problems.tolerate_secrets()
    return problems
