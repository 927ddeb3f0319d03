"""Which of the files that a spec leads to are fit to use. What is used gets pushed."""

import posixpath
import re
from collections.abc import Container, Sequence
from functools import cache

from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.nodes import list_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.problems.problem import GitopsmithError, Problems, error, some
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.system.source import Source

_MOVE_SECRETS = "if it holds secrets, fetch them with `secrets`, as docs/guides/secrets.md shows"
_TO_USE = "to use a file, commit it or list it in `project.buildProducts`"
_CONFLICT_MARKERS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (rb"^(\xef\xbb\xbf)?<{7,}( |\r?$)", rb"^={7,}\r?$", rb"^>{7,}( |\r?$)")
]


def refuse_conflict(path: str, content: bytes) -> None:
    """Raise if a file has a merge's three markers in order. One alone may be an underline."""
    if b"<<<<<<<" not in content or b"\0" in content:
        return
    starts = [0]
    for marker in _CONFLICT_MARKERS:
        if not (match := marker.search(content, starts[-1])):
            return
        starts.append(match.start())
    line = content.count(b"\n", 0, starts[1]) + 1
    place = Place(File.decode(path, content), line, 1, 7)
    raise error("this file has conflict markers", place, "resolve the merge conflict")


def build_products(project: Node | None) -> list[str]:
    """The paths of `project.buildProducts`, in their normal form."""
    entries = list_at(project, "buildProducts")
    return [posixpath.normpath(entry.text) for entry in entries if entry.text]


class Inputs:
    """A file that git ignores or encrypts must not be pushed by way of the generated folder.

    So an ignored file is left out if a search finds it, and any other such file is refused.
    Neither holds for what lies in one of the `products`.
    """

    def __init__(self, source: Source, problems: Problems, products: Sequence[str] = ()) -> None:
        self.source, self.problems, self._products = source, problems, products
        self.mistakes = Mistakes(source, problems)
        self._is_ignored_whole = cache(source.is_ignored_whole)

    def refuse_private(self, path: str, place: Place) -> None:
        """Raise if git keeps a file's content out of a commit, and so it must not be copied."""
        if self._is_ignored(path):
            name = self._ignored_part(path)
            message = f"git ignores {name}, but its content would be pushed in the generated folder"
            help = f"{_MOVE_SECRETS}; if not, commit it"
            help += f"\n        {_how_to_declare(name, 'a build makes it')}"
            raise error(message, place, help)
        self.refuse_encrypted(path, place)

    def refuse_encrypted(self, path: str, place: Place) -> None:
        """Raise if git stores a file through a filter, whether or not this checkout is unlocked."""
        real = self.source.real(path)
        if self._is_product(real):
            return
        try:
            is_filtered = self.source.is_filtered(path)
        except GitopsmithError as failure:
            raise _cannot_tell("encrypts", failure) from None
        if is_filtered:
            message = f"git stores {real} through a filter such as git-crypt, "
            message += "but its content would be pushed unencrypted in the generated folder"
            help = f"{_MOVE_SECRETS}\n        to leave it out of a chart, list it in .helmignore"
            help += f"\n        {_how_to_declare(real, 'it holds no secret')}"
            raise error(message, place, help)

    def refuse_locked(self, path: str, content: bytes, place: Place | None = None) -> None:
        """Raise if a file is git-crypt's ciphertext, which would be deployed as it is."""
        if content.startswith(b"\0GITCRYPT\0") and not self.source.is_past:
            message = f"{path} is encrypted with git-crypt, and this checkout is locked"
            raise error(message, place, "run `git-crypt unlock`")

    def readable(self, paths: Sequence[str], place: Place) -> list[str]:
        """The files among a search's results. A dangling link among them is reported."""
        files = []
        for path in paths:
            if self.source.kind(path, place):
                files.append(path)
            elif "/.#" not in f"/{path}":  # Emacs marks an open file with such a link
                self.refuse_dangling(path, place)
        return files

    def without_ignored(
        self, paths: Sequence[str], place: Place, named: Container[str] = ()
    ) -> list[str]:
        """A glob's files in order. One that git ignores is left out, unless it is also `named`."""
        ignored = [path for path in paths if path not in named and self._is_ignored(path)]
        self.warn_left_out(ignored, place)
        return sorted(set(paths) - set(ignored))

    def ignored_in(self, folder: str, paths: Sequence[str], place: Place) -> list[str]:
        """The files to leave out of a folder. None if it is ignored whole: reading refuses it."""
        ignored = list(filter(self._is_ignored, paths))
        if ignored and len(ignored) == len(paths) and self._is_ignored_whole(folder):
            return []
        return ignored

    def warn_left_out(self, paths: Sequence[str], place: Place, help: str = _TO_USE) -> None:
        if paths:
            verb = "it is" if len(paths) == 1 else "they are"
            self.problems.warn(f"git ignores {some(paths, 10)}, so {verb} left out", place, help)

    def refuse_dangling(self, path: str, place: Place) -> None:
        """Report a link to nothing: its objects would be deleted, or its values lost."""
        if self._is_ignored(path):
            return  # it would be left out anyway
        message = f"{path} is a dangling symlink or a special file, so it would be left out"
        help = "mend the link, or remove it"
        self.mistakes.refuse_unless_allowed("dangling-link", message, place, help)

    def _is_product(self, path: str) -> bool:
        return any(name == "." or f"{path}/".startswith(f"{name}/") for name in self._products)

    def _is_ignored(self, path: str) -> bool:
        """Whether git ignores a file that is not a build product."""
        if self._products and self._is_product(self.source.real(path)):
            return False
        if self._is_product(path):
            path = self.source.real(path)  # a link in a product may lead to a private file
        try:
            return self.source.is_ignored(path)
        except GitopsmithError as failure:
            self.problems.absorb(_cannot_tell("ignores", failure))
            return False

    def _ignored_part(self, path: str) -> str:
        """The topmost folder around an ignored file that is ignored whole, or else the file."""
        path = self.source.real(path)
        steps = path.split("/")
        folders = ("/".join(steps[:depth]) for depth in range(1, len(steps)))
        return next(filter(self._is_ignored_whole, folders), path)


def _how_to_declare(path: str, condition: str) -> str:
    return f"if {condition}, say so in `project`: buildProducts: [{path}]"


def _cannot_tell(verb: str, failure: GitopsmithError) -> GitopsmithError:
    message = f"cannot tell which files git {verb}, so a private one might be pushed"
    return error(message, help=f"make git work here: {failure.problems[0].message}")
