"""Which of the files that a spec leads to are fit to use. What is used gets pushed."""

import re
from collections.abc import Sequence

from gitopsmith.errors import GitopsmithError, Problems, error, some
from gitopsmith.places import File, Place
from gitopsmith.source import Source

_CONFLICT_MARKERS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (rb"^(\xef\xbb\xbf)?<{7,}( |\r?$)", rb"^={7,}\r?$", rb"^>{7,}( |\r?$)")
]


def refuse_conflict(path: str, content: bytes) -> None:
    """It takes all three markers in their order: one alone may be an underline or a quote."""
    if b"<<<<<<<" not in content or b"\0" in content:
        return
    starts = [0]
    for marker in _CONFLICT_MARKERS:
        if not (found := marker.search(content, starts[-1])):
            return
        starts.append(found.start())
    line = content.count(b"\n", 0, starts[1]) + 1
    place = Place(File(path, content.decode("utf-8-sig", "replace")), line, 1, 7)
    raise error("this file has conflict markers", place, "resolve the merge conflict")


class Inputs:
    """An ignored file is used if the spec names it, and left out if a search finds it."""

    def __init__(self, source: Source, problems: Problems) -> None:
        self._source, self._problems = source, problems

    def check_named(self, path: str, place: Place) -> None:
        if self._is_ignored(path):
            self._warn_used(path, place)

    def readable(self, paths: Sequence[str], place: Place) -> list[str]:
        """Those of a search's results that are files."""
        files = []
        for path in paths:
            if self._source.kind(path, place):
                files.append(path)
            elif "/.#" not in f"/{path}":  # Emacs marks an open file with such a link
                self.warn_dangling(path, place)
        return files

    def ignored(self, paths: Sequence[str]) -> list[str]:
        return list(filter(self._is_ignored, paths))

    def ignored_in(self, folder: str, paths: Sequence[str], place: Place) -> list[str]:
        """The files to leave out of a named folder: none, if it is ignored as a whole."""
        ignored = self.ignored(paths)
        if ignored and len(ignored) == len(paths) and self._source.is_ignored_whole(folder):
            self._warn_used(f"{folder}/", place)
            return []
        return ignored

    def warn_left_out(self, paths: Sequence[str], place: Place, help: str) -> None:
        if paths:
            verb = "it is" if len(paths) == 1 else "they are"
            self._problems.warn(f"git ignores {some(paths, 10)}, so {verb} left out", place, help)

    def warn_dangling(self, path: str, place: Place) -> None:
        message = f"{path} is a dangling symlink or a special file, so it is left out"
        self._problems.warn(message, place, "mend the link, or remove it")

    def _warn_used(self, path: str, place: Place) -> None:
        message = f"git ignores {path}, but it is named here, so its content is deployed and pushed"
        help = "if that is meant, CI and every other clone must build it before they generate"
        self._problems.warn(message, place, help)

    def _is_ignored(self, path: str) -> bool:
        try:
            return self._source.is_ignored(path)
        except GitopsmithError as failure:
            message = "cannot tell which files git ignores, so none is left out"
            self._problems.warn(message, help=failure.problems[0].message)
            return False
