"""The files that a path in the spec stands for."""

import posixpath
import re

from gitopsmith.base import meter
from gitopsmith.base.place import Place
from gitopsmith.base.yaml.read import Node
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import Memo, Problems, error
from gitopsmith.resolve.folders import own_path, refuse_sops
from gitopsmith.resolve.value import LIVE, Value
from gitopsmith.spec.inputs import Inputs, build_products, refuse_conflict
from gitopsmith.spec.model import Spec
from gitopsmith.spec.references import has_reference, parse
from gitopsmith.system.source import is_glob, with_final_newline

_ONLY_STAR = "only a * that the spec writes in the path itself makes a glob"


class Paths(Inputs):
    """Finds and reads the files that a spec names."""

    def __init__(self, spec: Spec, problems: Problems) -> None:
        super().__init__(spec.source, problems, build_products(spec.project.node))
        self._spec = spec
        self._once = Memo()

    def find(self, path: Value, optional: bool = False) -> tuple[str, list[str] | None]:
        """A path's normal form and, unless that is a file or a folder, the files that match."""
        place = path.place
        if path.varies_by & LIVE:
            raise error("a path cannot hold a live value", place)
        name = own_path(self._spec, path.text or path.data, place)
        if self.source.kind(name, place):
            return name, None
        stars = _written_stars(path)
        if stars and stars < name.count("*"):
            raise error(f"a reference puts a further * into {name}", place, _ONLY_STAR)
        if stars and (matches := self._once(name, self._matches, name, place)):
            return name, matches
        if not optional:
            if stars:
                help = "a glob matches files, not folders, and ** crosses folders"
                raise error(f"{name} matches no file", place, help)
            if is_glob(name):
                raise error(f"{name} does not exist", place, _ONLY_STAR)
            raise self.source.missing(name, place)
        has_other_wildcard = is_glob(name.replace("*", ""))
        if has_other_wildcard and self._once(("glob", name), self._glob, name, place):
            message = f"{name} is taken as it is, and finds nothing, though as a glob it would"
            self.mistakes.refuse_unless_allowed("absent-path", message, place, _ONLY_STAR)
        return name, []

    def read(self, path: str, place: Place) -> bytes:
        content = self.source.read(path, place)
        self.refuse_private(path, place)
        self.refuse_locked(path, content, place)
        refuse_sops(path, content)
        refuse_conflict(path, content)
        return content

    def document(self, path: str, place: Place, tags: tuple[str, ...]) -> Node:
        return read_document(with_final_newline(self.read(path, place)), path, self.problems, tags)

    def _matches(self, pattern: str, place: Place) -> list[str]:
        only_stars = re.sub(r"[?\[]", r"[\g<0>]", pattern)
        return self.without_ignored(self.readable(self._glob(only_stars, place), place), place)

    def _glob(self, pattern: str, place: Place) -> list[str]:
        return self.source.glob(pattern, place, self._spec.project.path)

    def check_absent(self, path: str, listed: Value, place: Place) -> None:
        """Refuse an absent optional path if it is a dangling link, or an unlisted file is alike."""
        for alike in self._spelt_like(path):
            if alike == path:
                self.refuse_dangling(path, place)
            elif not any(str(leaf.data).rstrip("/").endswith(alike) for _, leaf in listed.leaves()):
                message = f"{alike} is not read: this asks for {path}"
                self.mistakes.refuse_unless_allowed("absent-path", message, place, "rename it")

    def _spelt_like(self, path: str) -> list[str]:
        """The paths that differ at most in letter case, or in .yml for .yaml."""
        paths = ["."]
        for step in map(_loosely, path.split("/")):
            listings = [self._once(("names", folder), self._listing, folder) for folder in paths]
            paths = [alike for listing in listings for alike in listing.get(step, ())]
            meter.charge(len(paths))
        return paths

    def _listing(self, folder: str) -> dict[str, list[str]]:
        """The paths in a folder, by the loose spelling of their names."""
        paths: dict[str, list[str]] = {}
        if self.source.kind(folder) == "folder":
            for name in self.source.names(folder):
                paths.setdefault(_loosely(name), []).append(posixpath.normpath(f"{folder}/{name}"))
        return paths


def _loosely(path: str) -> str:
    return re.sub(r"\.yml$", ".yaml", path.lower())


def _written_stars(path: Value) -> int:
    """How many * the spec writes in a path. One that a reference brings in is no wildcard."""
    if not has_reference(path.node.data):
        return path.node.text.count("*")
    parts = parse(path.node)
    if len(parts) == 1 and path.sources:  # the whole path is written elsewhere
        return sum(map(_written_stars, path.sources))
    return sum(part.count("*") for part in parts if isinstance(part, str))
