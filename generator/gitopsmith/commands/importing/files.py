"""The files beside the spec. They get folders of their own, so that the old ones can go.

The old .gitignore must not hide any, since that one would never be pushed.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from gitopsmith.base.yaml.write import dump
from gitopsmith.commands.importing.model import Data, ImportedRelease
from gitopsmith.commands.importing.names import slug, unused
from gitopsmith.commands.importing.objects import metadata_of
from gitopsmith.commands.importing.text import escaped, fingerprint
from gitopsmith.engines.scanning.reader import join
from gitopsmith.output.lock import LOCK
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.system import git
from gitopsmith.system.source import Source, with_final_newline

GITIGNORE = ".gitignore"

ChartContent = frozenset[tuple[str, bytes]]  # its files, named from its folder


class NewFiles:
    """They can be copied over the old repo: a file that has an old path is the old file."""

    def __init__(self, old: Source) -> None:
        self.content: dict[str, bytes] = {}
        self._old = old
        self._folders: dict[str, str] = {}

    def folder(self, name: str) -> str:
        """A top-level folder."""
        if name not in self._folders:
            taken = self._old.names(".")
            self._folders[name] = unused(f"imported-{name}" if name in taken else name, taken)
        return self._folders[name]

    def carried(self, units: list[ImportedRelease]) -> list[ImportedRelease]:
        """The units, with their charts and kustomizations moved here."""
        built = [each for each in units if "kustomize" in each.settings]
        roots = [posixpath.dirname(each.settings["kustomize"]) for each in built]
        folders = [posixpath.dirname(path) for each in built for path in _built_from(each)]
        common = posixpath.commonpath([*roots, *folders]) if built else ""

        def moved(path: str) -> str:
            return join(self.folder("kustomize"), posixpath.relpath(path, common or "."))

        charts, result = self._charts(units), []
        for each in units:
            settings = dict(each.settings)
            if each.carried:
                self.content |= each.files
            if each.chart_folder:
                settings["chart"] = {"path": charts[_chart_of(each)]}
            if "kustomize" in settings:
                settings["kustomize"] = moved(settings["kustomize"])
                self.content |= {moved(path): each.files[path] for path in _built_from(each)}
            result.append(replace(each, settings=settings))
        return result

    def _charts(self, units: list[ImportedRelease]) -> dict[ChartContent, str]:
        """Copies of a chart become one. It is named after its service, unless several share it."""
        users: dict[ChartContent, dict[str, None]] = defaultdict(dict)
        for unit in units:
            if unit.chart_folder:
                users[_chart_of(unit)][unit.service] = None
        folders: dict[ChartContent, str] = {}
        for chart, (name, *others) in users.items():
            if others:
                with suppress(GitopsmithError, LookupError, TypeError):
                    name = slug(str(_documents(dict(chart)["Chart.yaml"])[0]["name"]))
            folders[chart] = unused(f"{self.folder('charts')}/{name}", folders.values())
            self.content |= {f"{folders[chart]}/{file}": data for file, data in sorted(chart)}
        return folders

    def values(self, name: str, text: str) -> str:
        path = f"{self.folder('values')}/{name}.yaml"
        self.content[path] = text.encode()
        return path

    def manifests(self, name: str, objects: list[Data], originals: dict[str, bytes]) -> str:
        """A file of the old repo is kept, comments and all, if all its objects belong here."""
        folder = f"{self.folder('manifests')}/{name}"
        stems: list[str] = []
        for stem, content in _files_of(objects, originals):
            stems.append(unused(slug(stem), [*stems, "fleet", "kustomization"]))
            self.content[f"{folder}/{stems[-1]}.yaml"] = content
        return folder


def _chart_of(unit: ImportedRelease) -> ChartContent:
    named = ((posixpath.relpath(path, unit.chart_folder), x) for path, x in unit.files.items())
    return frozenset((name, data) for name, data in named if not name.startswith("../"))


def _built_from(unit: ImportedRelease) -> list[str]:
    """A kustomization's files, without those of a chart that lies beside it."""
    beside = f"{unit.chart_folder}/"
    if not unit.chart_folder or f"{unit.settings['kustomize']}/".startswith(beside):
        return list(unit.files)
    return [path for path in unit.files if not path.startswith(beside)]


def _files_of(objects: list[Data], originals: dict[str, bytes]) -> Iterator[tuple[str, bytes]]:
    left = {fingerprint(each): each for each in objects}
    for path, content in originals.items():
        with suppress(GitopsmithError):
            documents = _documents(with_final_newline(content))
            held = set(map(fingerprint, documents))
            if held and held <= left.keys() and escaped(documents) == documents:
                left = {key: each for key, each in left.items() if key not in held}
                yield posixpath.splitext(posixpath.basename(path))[0], content
    for each in left.values():
        name = metadata_of(each).get("name", "")
        yield f"{name}-{each.get('kind')}", dump(escaped(each)).encode()


def _documents(content: bytes) -> list[Data]:
    """Raises for a duplicate key too, which the engines let pass and a spec does not."""
    documents = read_documents(content, "", problems := Problems())
    problems.raise_errors()
    return [each.plain() for each in documents]


def gitignore_for(
    old: Source, sources: Iterable[str], generated: Iterable[str], folder: str
) -> bytes | None:
    """The old .gitignore with an exception for each new file that git would ignore, or None.

    `sources` are the spec and its files, and `generated` the files in the generated `folder`.
    """
    rules = []
    if _ignored(old, [*generated, f"{folder}/{LOCK}"]):
        rules += [f"!/{folder}/", f"!/{folder}/**"]
    # These are named one by one, so that a secret which is put beside them later stays ignored.
    files = _ignored(old, sources)
    parents = {f"{parent}/" for path in files for parent in PurePosixPath(path).parents[:-1]}
    for path in sorted([*_ignored(old, parents), *files]):
        rules.append("!/" + re.sub(r"([*?\[\\]| $)", r"\\\1", path))
    if not rules:
        return None
    before = with_final_newline(old.read(GITIGNORE)) + b"\n" if old.kind(GITIGNORE) else b""
    lines = ["# What gitopsmith reads and generates has to be in git.", *rules, ""]
    return before + "\n".join(lines).encode()


def _ignored(old: Source, paths: Iterable[str]) -> list[str]:
    """Those of some paths that git would ignore in the old repo."""
    if old.checkout is None:
        return []
    top = git.top_of(old.checkout)
    if top is None:
        return []
    prefix = "".join(f"{step}/" for step in old.checkout.relative_to(top).parts)
    ignored = git.ignored(top, [prefix + path for path in paths])
    return [path.removeprefix(prefix) for path in ignored]
