"""A repo for a scanner, with all that can be told of it beyond its files."""

from contextlib import suppress
from functools import cached_property

from gitopsmith.engines.scanning.builds import Builds, Programs
from gitopsmith.engines.scanning.reader import RepoReader
from gitopsmith.engines.scanning.root import WHOLE_REPO, Root
from gitopsmith.problems.memo import Memo
from gitopsmith.problems.problem import GitopsmithError
from gitopsmith.system import git
from gitopsmith.system.source import Source


class ExistingRepo(RepoReader):
    def __init__(
        self, source: Source, root: Root = WHOLE_REPO, programs: Programs | None = None
    ) -> None:
        super().__init__(source)
        self.root, self.builds = root, Builds(self, root, programs)
        self.once = Memo()  # for whole scans
        self.url = ""  # its address, where that is known for sure

    @classmethod
    def of(cls, source: "Source | ExistingRepo") -> "ExistingRepo":
        """Scans that are given one Repo share what it has read and built."""
        return source if isinstance(source, ExistingRepo) else cls(source)

    @cached_property
    def remotes(self) -> list[str]:
        """The addresses that git has for it, if it is the top of a clone."""
        checkout = self.source.checkout
        if not checkout or not (checkout / ".git").exists():
            return []
        with suppress(GitopsmithError):
            listing = git.ask(checkout, "config", "--get-regexp", r"^remote\..*\.url$")
            return [line.partition(" ")[2] for line in listing.splitlines()]
        return []
