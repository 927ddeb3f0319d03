"""An edit in the making. It reaches the disk only once it is proved, and can be generated."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gitopsmith import pipeline
from gitopsmith.analysis.compare.estates import DeploymentPair
from gitopsmith.base.place import File
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit.patching import Patch
from gitopsmith.commands.edit.regions import name_variants_once, told_apart
from gitopsmith.commands.edit.splice import document_spans, rewrite, scalars_in, splice
from gitopsmith.output import losses
from gitopsmith.output.change import Change
from gitopsmith.output.guard import GuardResult
from gitopsmith.output.repo import Destination
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems
from gitopsmith.resolve.estate import Estate, may_differ
from gitopsmith.spec.mistakes import allow_comment
from gitopsmith.spec.references import KeyPath
from gitopsmith.system.source import Memory, WorkTree
from gitopsmith.system.transaction import Transaction

ALLOW_PARTIAL = "--allow-partial accepts this"
_OPTIONS = {"literal": "--literal", "unused": "--allow-unused"}  # other mistakes: --allow NAME


class Allowances(NamedTuple):
    """The options of `set` and `add` that accept what would be refused."""

    partial: bool = False  # the change does not take effect everywhere
    unused: bool = False  # nothing reads the value yet
    literal: bool = False  # << … >> in a value is plain text
    mistakes: tuple[str, ...] = ()  # by the names that `# gitopsmith: allow-NAME` gives them


class _Snapshot(WorkTree):
    """A work tree whose files stay as first read, so an edit is made and proved on one state."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._contents: dict[str, bytes] = {}

    def _read(self, path: str, most: int) -> bytes:
        if path not in self._contents:
            self._contents[path] = super()._read(path, most)
        return self._contents[path]

    def is_stale(self) -> bool:
        """Whether a file has changed or gone since it was read."""
        now = WorkTree(self.root)
        read = self._contents.items()
        return any(now.kind(path) != "file" or now.read(path) != content for path, content in read)


class _Edited(Memory):
    """The files after an edit. An edited file changes under each name that a symlink gives it."""

    def _read(self, path: str, most: int) -> bytes:
        return super()._read(self._real(path), most)


class Effect(NamedTuple):
    """The change of one key of one service as it is shown, with secrets hidden."""

    key: KeyPath
    old: str
    new: str
    pairs: list[DeploymentPair]  # one for each cluster on which it changes so
    where: list[str]  # those clusters, with variants that change alike under one name


@dataclass
class Draft:
    """The new content of the files that an edit changes, and what to tell the user about it."""

    source: WorkTree
    file_name: str
    engine: str | None
    service: str | None  # for speed, `before` then has only this service and what it waits for
    files: dict[str, bytes] = field(default_factory=dict)
    effects: list[Effect] = field(default_factory=list)
    summary: str = ""
    notes: list[str] = field(default_factory=list)
    if_unchanged: str = "the spec needs no change"
    warnings: Problems = field(default_factory=Problems)
    spec_warnings: Problems = field(default_factory=Problems)  # those of the latest `after()`
    before: Estate = field(init=False)
    _label_groups: set[str] = field(default_factory=set)  # by which `before` is split
    _resolved: tuple[dict[str, bytes], Estate] | None = None

    def __post_init__(self) -> None:
        self.before = self._resolve_unedited(None if self.service is None else [self.service])

    @property
    def result(self) -> Memory:
        return _Edited(self.files, self.source)

    @property
    def is_split(self) -> bool:
        return bool(self._label_groups)

    def tell_apart(self, layers: Iterable[str]) -> None:
        """Split `before`, so that each deployment is wholly in or outside each of these layers."""
        if groups := self.before.spec.label_groups_in(layers) - self._label_groups:
            self._label_groups |= groups
            self._start_from(self.before)

    def told_apart(self, estate: Estate) -> Estate:
        """An estate that is split by the same label groups as `before`."""
        return told_apart(estate, self._label_groups)

    @contextmanager
    def next_step(self) -> Iterator[None]:
        """A block in which `before` is the estate as the draft has left it so far."""
        assert self.service is None
        unedited = self.before
        self._start_from(self.after())
        try:
            yield
        finally:
            self._start_from(unedited)

    def _start_from(self, estate: Estate) -> None:
        self.before = self.told_apart(estate)
        vars(self).pop("all_before", None)

    def splice_and_resolve(self, patches: Mapping[str, Patch]) -> Estate:
        """Splice the patches into their files, and return the estate that results."""
        self.splice(patches)
        return self.after()

    def splice(self, patches: Mapping[str, Patch]) -> None:
        for name, patch in patches.items():
            self.put(name, splice(self.result.read(name), name, patch))

    def rewrite(self, texts: Mapping[Node, str]) -> None:
        """Give new texts to scalars of `before`. This must be the first change to their files."""
        for name in dict.fromkeys(node.file.name for node in texts):
            in_file = {node: text for node, text in texts.items() if node.file.name == name}
            self.put(name, rewrite(self.result.read(name), name, in_file))

    def put(self, name: str, content: bytes) -> None:
        """Replace the content of a file that exists. Content that equals the disk's is no edit."""
        self.files[self.source.real(name)] = content
        if content == self.source.read(name):
            del self.files[self.source.real(name)]

    def after(self) -> Estate:
        """The estate as the draft leaves it. It is resolved anew only if a file has changed."""
        if self._resolved is None or self._resolved[0] != self.files:
            warnings = Problems()
            estate = pipeline.resolve(self.result, self.file_name, warnings, self.engine)
            self._resolved = dict(self.files), estate
            self.spec_warnings = warnings
        return self._resolved[1]

    @cached_property
    def all_before(self) -> Estate:
        """The estate before the edit, with every service."""
        is_whole = self._before_has(self.before.spec.definitions)
        return self.before if is_whole else self._resolve_unedited(None)

    def to_compare_with(self, after: Estate) -> Estate:
        """The estate before the edit, with every service that the edit may have changed."""
        spec = self.before.spec
        homes = {self.source.real(service.place.file.name) for service in spec.definitions.values()}
        can_narrow = not self._before_has(spec.definitions) and self.files.keys() <= homes
        changed = may_differ(spec, after) if can_narrow else None
        if changed is None:
            return self.all_before
        return self.before if self._before_has(changed) else self._resolve_unedited(changed)

    def _before_has(self, definitions: Collection[str]) -> bool:
        """Whether `before` is sure to have all deployments of these definitions and instances."""
        made_by = self.before.spec.made_by
        others = (name for key in definitions if key != self.service for name in made_by[key])
        return self.service is None or all(map(self.before.deployments_of, others))

    def _resolve_unedited(self, definitions: Collection[str] | None) -> Estate:
        """Resolve the spec as it is on disk, for some services or, with None, for all."""
        problems = Problems()
        problems.tolerate_secrets()  # it may hold the very secret that the edit removes
        choose = None if definitions is None else lambda spec: definitions
        estate = pipeline.resolve(self.source, self.file_name, problems, self.engine, choose)
        return self.told_apart(estate)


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
    while True:
        source = _Snapshot(spec.parent)
        draft = Draft(source, spec.name, engine, service)
        warnings = draft.warnings
        try:
            edit(draft)
            after = draft.after()
            warnings.absorb(GitopsmithError(*draft.spec_warnings))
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
                name_variants_once(warnings)
                return draft, change
        except GitopsmithError as failure:
            name_variants_once(failure.problems)
            quotes_lines = any(problem.place and problem.place.line for problem in failure.problems)
            if not draft.files or not quotes_lines:
                raise
            note = Problem("nothing was written: lines are quoted as the edit would leave them")
            raise GitopsmithError(*failure.problems, note) from None


def _refuse_earlier_losses(draft: Draft, repo: Destination, verdict: GuardResult) -> None:
    """Raise if --allow-removal would accept more than the edit itself removes."""
    unedited = draft.source, draft.file_name
    estate = None if draft.is_split else draft.all_before  # a split one would generate other files
    with pipeline.prepare(*unedited, repo, Problems(), draft.engine, estate) as change:
        earlier = change.verdict
    if earlier.moves_folder and verdict.moves_folder:
        raise GitopsmithError(*earlier.refusals)
    earlier_keys = {loss.key for loss in earlier.losses}
    if others := [loss for loss in verdict.losses if loss.key in earlier_keys]:
        heading = "apart from this edit, the spec would uninstall:"
        help = "undo that, or first accept it with `gitopsmith generate --allow-removal`"
        raise GitopsmithError(losses.refusal(others, heading, help))


def splice_values(draft: Draft, patches: dict[str, Patch], allow: Allowances) -> Estate:
    """Splice the patches and return the estate, with a comment at each mistake that is allowed."""
    implied = {"unused": allow.unused, "literal": allow.literal}
    meant = {*allow.mistakes, *(name for name, is_given in implied.items() if is_given)}
    draft.splice(patches)
    while True:
        try:
            return draft.after()
        except GitopsmithError as failure:
            mistakes = [problem for problem in failure.problems if _takes_comment(problem, draft)]
            allowed = [problem for problem in mistakes if problem.kind in meant]
            # One comment at a time, since the problems' places are those of the text before it.
            if not any(_add_comment(problem, draft) for problem in allowed):
                for mistake in mistakes:
                    option = _OPTIONS.get(mistake.kind, f"--allow {mistake.kind}")
                    mistake.help += f"\n        {option} writes that comment"
                raise


def _takes_comment(problem: Problem, draft: Draft) -> bool:
    """Whether a comment would allow a problem, and it is on a line that the edit has written."""
    place = problem.place
    if not (place and place.line and allow_comment(problem.kind) in problem.help):
        return False
    name = place.file.name
    if draft.source.real(name) not in draft.files or not draft.source.kind(name):
        return False
    old_lines = File(name, draft.source.read(name).decode()).lines
    new_lines = File(name, draft.result.read(name).decode()).lines
    line = new_lines[place.line - 1]
    return new_lines.count(line) > old_lines.count(line)


def _add_comment(problem: Problem, draft: Draft) -> bool:
    """Add the allowing comment to the line on which the value starts. False if it cannot be."""
    assert problem.place
    name = problem.place.file.name
    comment = allow_comment(problem.kind)
    text = draft.result.read(name).decode()
    start = sum(len(line) + 1 for line in text.split("\n")[: problem.place.line - 1])
    scalars = scalars_in(document_spans(File(name, text)))
    start = next((span.start for span in scalars if span.start < start < span.end), start)
    line = text[start:].partition("\n")[0].removesuffix("\r")
    end = start + len(line)
    is_in_text = any(span.start < end < span.end and not span.is_block_scalar for span in scalars)
    if is_in_text or comment in line:
        return False
    draft.put(name, f"{text[:end]}  {comment}{text[end:]}".encode())
    return True
