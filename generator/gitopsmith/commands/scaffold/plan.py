"""Changes to the files around a spec: all are decided before any is made."""

from dataclasses import dataclass, field
from pathlib import PurePosixPath

from gitopsmith.commands.scaffold.starter import Files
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
    """`kept` has the user's files that ours would have replaced, each with where ours goes."""

    repo: WorkTree
    written: Files = field(default_factory=dict)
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
        for theirs in _RENOVATE if path in _RENOVATE else [path]:
            if self.read(theirs) not in (None, content):
                self.put_beside(theirs, path, content)
                return
        self.write(path, content)

    def put_beside(self, theirs: str, path: str, content: bytes) -> None:
        self.kept[theirs] = f"{path}.new"
        self.create(self.kept[theirs], content)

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
