"""Write the files around a spec, for `init` and `update`: all is decided before any is written.

`update` is a three-way merge. `copier update` does one too, but needs the template's git history.
Here the old version comes with the package.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from gitopsmith import pipeline
from gitopsmith.base.place import File, Place
from gitopsmith.commands.scaffold import starter
from gitopsmith.commands.scaffold.merge import as_written, merge
from gitopsmith.commands.scaffold.starter import FileContents
from gitopsmith.output.change import Change
from gitopsmith.output.lock import LOCK
from gitopsmith.output.repo import Destination
from gitopsmith.pipeline import SPEC_NAME, file_errors
from gitopsmith.problems.problem import GitopsmithError, Problems, error, some
from gitopsmith.system.source import Memory, WorkTree
from gitopsmith.system.transaction import Transaction, commit, recover

_PLACEHOLDER = b"repo: https://git.example.com/"
HOOKS = ".pre-commit-config.yaml"
_FIRST_WITH_PUSH_HOOK = 4  # version of the starter
# Renovate reads one of these, so ours could hide the user's or be hidden by it.
_RENOVATE = [
    *(f"{folder}renovate.json" for folder in ("", ".github/", ".gitlab/")),
    *(f"{folder}renovate.json5" for folder in ("", ".github/", ".gitlab/")),
    *(f".renovaterc{suffix}" for suffix in ("", ".json", ".json5")),
]


@dataclass
class FileChanges:
    """Planned changes. `kept` has the user's files that stay, each with where our version goes."""

    repo: WorkTree
    written: FileContents = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        recover(self.repo.root)  # an `init` that was killed may have left no spec to be found

    def read(self, path: str) -> bytes | None:
        return self.repo.read(path) if self.repo.kind(path) else None

    def write(self, path: str, content: bytes) -> None:
        for parent in map(str, PurePosixPath(path).parents):
            if self.repo.kind(parent) == "file":
                raise _in_the_way(parent)
        if self.read(path) != content:
            self.written[path] = content

    def create(self, path: str, content: bytes) -> None:
        if self.read(path) not in (None, content):
            raise _in_the_way(path)
        self.write(path, content)

    def offer(self, path: str, content: bytes) -> None:
        """Create a file, unless the user has one for the same job."""
        rivals = _RENOVATE if path in _RENOVATE else [path]
        for users_file in rivals:
            if self.read(users_file) not in (None, content):
                self.put_beside(users_file, path, content)
                return
        self.write(path, content)

    def put_beside(self, users_file: str, path: str, content: bytes) -> None:
        self.kept[users_file] = f"{path}.new"
        self.create(self.kept[users_file], content)

    def merge(self, path: str, old: bytes, new: bytes) -> bytes | None:
        """Merge our change into a file, or else return the text with conflict markers."""
        on_disk = self.read(path)
        if on_disk is None:  # what the user has deleted stays deleted
            return None
        content, is_clean = merge(old, on_disk, new)
        if not is_clean:
            return content
        self.write(path, content)
        return None

    def retire(self, files: FileContents) -> list[str]:
        """Remove the files that are still as we wrote them. Returns the paths of edited ones."""
        edited: list[str] = []
        for path, content in sorted(files.items()):
            if (on_disk := self.read(path)) is not None:
                (self.removed if as_written(on_disk) == content else edited).append(path)
        return edited

    @property
    def transaction(self) -> Transaction:
        """The plan's changes. A file that is a symlink is written where the link leads."""
        files: dict[str, bytes | None] = dict.fromkeys(self.removed)
        files |= {self.repo.real(path): content for path, content in self.written.items()}
        return Transaction(self.repo.root, files)

    def apply(self) -> None:
        with file_errors():
            commit(self.transaction)


def _in_the_way(path: str) -> GitopsmithError:
    return error(f"{path} is in the way", help="move it; nothing was written")


def refuse_files_in_the_way(change: Change, help: str) -> None:
    """Raise an error if the generated folder would replace files that are not ours."""
    in_the_way = change.refusals(force=False, allow_removal=True)
    for problem in in_the_way:
        problem.help = help
    if in_the_way:
        raise GitopsmithError(*in_the_way)


def start(
    folder: Path, answers: Mapping[str, object], ask: bool, problems: Problems
) -> FileChanges:
    """Write the starter and generate from it. If anything is refused, nothing is written."""
    plan = FileChanges(WorkTree(folder))
    root = plan.repo.root
    if plan.repo.kind(SPEC_NAME):
        help = "`gitopsmith update` brings the files around it up to date"
        raise error(f"{folder / SPEC_NAME} exists already", help=help)
    suggestions = starter.suggested_answers(root)
    new = starter.render(starter.VERSION, answers, suggestions, ask=ask, folder_name=root.name)
    for path, content in new.scaffolding.items():
        plan.offer(path, content)
    for path, content in (new.records | new.spec).items():
        plan.create(path, content)
    repo = Destination(root, None)
    with pipeline.prepare(Memory(new.spec, plan.repo), SPEC_NAME, repo, problems) as change:
        has_installations = any(root.glob(f"{change.folder.name}/*/{LOCK}"))
        if change.folders[0].past.on_disk.files or has_installations:
            raise error(f"{change.folder.name}/ was generated from another spec", help="move it")
        refuse_files_in_the_way(change, help="move it; nothing was written")
        change.apply_with(plan.transaction)
    _warn_of_steps_left(new.spec[SPEC_NAME], repo, problems)
    return plan


def _warn_of_steps_left(spec: bytes, repo: Destination, problems: Problems) -> None:
    place = Place(File(SPEC_NAME))
    if _PLACEHOLDER in spec:
        help = "set it, then run `gitopsmith generate` and `gitopsmith update --data repo=URL`"
        problems.warn("project.repo is only an example", place, help)
    if repo.prefix:
        inside = f"this folder is inside the git repo {repo.top}"
        message = f"{inside}, so paths start with {repo.prefix}"
        help = "CI, pre-commit and Renovate look for their files at the top: move those there"
        problems.warn(message, place, help)


def update(root: Path, changed: Mapping[str, object], problems: Problems) -> FileChanges:
    """Bring the scaffolding up to date. A merge with conflicts goes beside the user's file."""
    plan = FileChanges(WorkTree(root))
    version, answers = starter.stored_answers(plan.repo)
    old = starter.render(version, answers)
    new = starter.render(starter.VERSION, answers | dict(changed))
    for path, content in new.scaffolding.items():
        if path not in old.scaffolding:
            plan.offer(path, content)
        elif (conflict := plan.merge(path, old.scaffolding[path], content)) is not None:
            plan.put_beside(path, path, conflict)
    obsolete = {path: old.scaffolding[path] for path in old.scaffolding.keys() - new.scaffolding}
    if edited := plan.retire(obsolete):
        problems.warn(f"no longer part of the starter, but kept for your edits: {some(edited)}")
    # These go last, so that a run that is cut short can be repeated.
    for path, content in new.records.items():
        if as_written(plan.read(path) or b"") != content:
            plan.write(path, content)
    if changed and new.spec != old.spec:
        help = "if you have not yet, make that change there too"
        problems.warn(f"the new answers bear on {SPEC_NAME}, which update never touches", help=help)
    if version < _FIRST_WITH_PUSH_HOOK and HOOKS in plan.written:
        message = "there is a new hook, which checks each push"
        problems.warn(message, help="run `pre-commit install` again in each clone")
    plan.apply()
    return plan
