"""Changes to the files around a spec: all are decided before any is made."""

from dataclasses import dataclass, field
from pathlib import PurePosixPath

from gitopsmith.commands.scaffold.merge import as_written
from gitopsmith.commands.scaffold.starter import FileContents
from gitopsmith.output.change import Change
from gitopsmith.pipeline import file_errors
from gitopsmith.problems.problem import GitopsmithError, error
from gitopsmith.system.source import WorkTree
from gitopsmith.system.transaction import Transaction, commit, recover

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
    for problem in change.in_the_way:
        problem.help = help
    if change.in_the_way:
        raise GitopsmithError(*change.in_the_way)
