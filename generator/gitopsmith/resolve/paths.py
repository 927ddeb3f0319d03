"""The files that a path in the spec stands for."""

import posixpath
import re

from gitopsmith.base import meter
from gitopsmith.base.place import Place
from gitopsmith.problems.memo import Memo
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.resolve.folders import own_path, refuse_sops
from gitopsmith.resolve.value import LIVE, Value
from gitopsmith.spec.inputs import Inputs, build_products, refuse_conflict
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.model import Spec
from gitopsmith.spec.references import has_reference, parse
from gitopsmith.system.source import is_glob

_ONLY_STAR = "only a * that the spec writes in the path itself makes a glob"


class Paths:
    def __init__(self, spec: Spec, problems: Problems) -> None:
        self._spec, self._source = spec, spec.source
        self.inputs = Inputs(spec.source, problems, build_products(spec.project.node))
        self._mistakes, self._once = Mistakes(spec.source, problems), Memo()

    def find(self, path: Value, optional: bool = False) -> tuple[str, list[str] | None]:
        """Its normal form and, unless that is a file or a folder, the files that it matches."""
        if path.varies_by & LIVE:
            raise error("a path cannot hold a live value", path.place)
        name = own_path(self._spec, path.text or path.data, path.place)
        if self._source.kind(name, path.place):
            return name, None
        stars = _written_stars(path)
        if stars and stars < name.count("*"):
            raise error(f"a reference puts a further * into {name}", path.place, _ONLY_STAR)
        matches = self._once(name, self._matches, name, path.place) if stars else []
        if not matches and not optional:
            raise self._missing(name, bool(stars), path.place)
        has_other_wildcard = is_glob(name.replace("*", ""))
        if not matches and has_other_wildcard and self._as_glob(name, path.place):
            message = f"{name} is taken as it is, and finds nothing, though as a glob it would"
            self._mistakes.refuse_unless_allowed("absent-path", message, path.place, _ONLY_STAR)
        return name, matches

    def read(self, path: str, place: Place) -> bytes:
        content = self._source.read(path, place)
        self.inputs.refuse_private(path, place)
        self.inputs.refuse_locked(path, content, place)
        refuse_sops(path, content)
        refuse_conflict(path, content)
        return content

    def _matches(self, pattern: str, place: Place) -> list[str]:
        only_stars = re.sub(r"[?\[]", r"[\g<0>]", pattern)
        found = self._source.glob(only_stars, place, self._spec.project.path)
        files = self.inputs.readable(found, place)
        ignored = self.inputs.ignored(files)
        self.inputs.warn_left_out(ignored, place)
        return sorted(set(files) - set(ignored))

    def _as_glob(self, name: str, place: Place) -> list[str]:
        """What a path would match if each of its wildcards counted."""
        return self._once(("glob", name), self._source.glob, name, place, self._spec.project.path)

    def _missing(self, name: str, is_pattern: bool, place: Place) -> GitopsmithError:
        if is_pattern:
            help = "a glob matches files, not folders, and ** crosses folders"
            return error(f"{name} matches no file", place, help)
        if is_glob(name):
            return error(f"{name} does not exist", place, _ONLY_STAR)
        return self._source.missing(name, place)

    def check_absent(self, path: str, listed: Value, place: Place) -> None:
        """An optional path is skipped in silence, unless it looks meant to find something."""
        for found in self._spelt_like(path):
            if found == path:
                self.inputs.refuse_dangling(path, place)
            elif not any(str(leaf.data).rstrip("/").endswith(found) for _, leaf in listed.leaves()):
                message = f"{found} is not read: this asks for {path}"
                self._mistakes.refuse_unless_allowed("absent-path", message, place, "rename it")

    def _spelt_like(self, path: str) -> list[str]:
        """The paths that differ at most in letter case, or in .yml for .yaml."""
        found = ["."]
        for step in map(_loosely, path.split("/")):
            listings = [self._once(("spellings", each), self._spellings, each) for each in found]
            found = [each for listing in listings for each in listing.get(step, ())]
            meter.charge(len(found))
        return found

    def _spellings(self, folder: str) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for name in self._source.names(folder) if self._source.kind(folder) == "folder" else []:
            paths.setdefault(_loosely(name), []).append(posixpath.normpath(f"{folder}/{name}"))
        return paths


def _loosely(path: str) -> str:
    return re.sub(r"\.yml$", ".yaml", path.lower())


def _written_stars(path: Value) -> int:
    """One that a reference brings into a path, as with `*.example.com`, is no wildcard."""
    if not has_reference(path.node.data):
        return path.node.text.count("*")
    parts = parse(path.node)
    if len(parts) == 1 and path.sources:  # the whole path is written elsewhere
        return sum(map(_written_stars, path.sources))
    return sum(part.count("*") for part in parts if isinstance(part, str))
