"""What the new files lack of the old ones. The proof reads both alike, so it would not notice."""

import posixpath
from collections.abc import Iterator

from gitopsmith.commands.importing.comments import texts_of
from gitopsmith.commands.importing.model import ImportedRelease
from gitopsmith.engines.scanning.reader import RepoReader
from gitopsmith.kube.kustomization import KUSTOMIZATIONS, kustomizations_among
from gitopsmith.resolve.folders import FLEET_NAMES
from gitopsmith.system.source import with_unix_newlines

_MAIN_FILES = ("Chart.yaml", *KUSTOMIZATIONS)
_READ_AS_TEXT = (".yaml", ".yml", ".json", ".tpl", ".md", ".lock", "NOTES.txt", "LICENSE")


def changed_files(unit: ImportedRelease, old: RepoReader) -> Iterator[str]:
    """How the copy of a chart or a kustomization differs from it."""
    if unit.objects or unit.carried:
        return
    for path in dict.fromkeys([*_named_by_kustomizations(unit, old), *_fleet_files(unit, old)]):
        if path not in unit.files and old.kind(path) == "file":
            yield f"{path} is not carried"
    with_crlf = [x for x in unit.files if b"\r\n" in old.content(x)]
    # If the main files have them too, they come from the checkout and are not in git.
    if not any(posixpath.basename(path) in _MAIN_FILES for path in with_crlf):
        for path in with_crlf:
            if unit.files[path] != old.content(path) and not path.endswith(_READ_AS_TEXT):
                yield f"the line ends of {path} change from CRLF to LF"


def _named_by_kustomizations(unit: ImportedRelease, old: RepoReader) -> Iterator[str]:
    """Whatever they, or the plugins that they configure, may mean for a path."""
    if "kustomize" in unit.settings:
        for kustomization in kustomizations_among(old, unit.files):
            yield from (named.path for named in kustomization.possible_paths())


def _fleet_files(unit: ImportedRelease, old: RepoReader) -> Iterator[str]:
    """A spec never copies a fleet.yaml, though deep in a chart it may be one of its objects."""
    for path in old.files(unit.chart_folder) if unit.chart_folder else ():
        folder, name = posixpath.split(path)
        is_deep = name in FLEET_NAMES and (folder or ".") != unit.chart_folder
        if is_deep and any(each.get("kind") for each in old.parse(path).documents):
            yield path


def with_lost_comments(
    units: list[ImportedRelease], old: RepoReader, new: dict[str, bytes]
) -> list[str]:
    """The old files that say something in a comment which no new file says."""
    old_files = {path: old.content(path) for each in units for path in each.origins}
    copies = set(map(with_unix_newlines, old_files.values())).intersection(new.values())
    texts = {
        (path, old.parse(path).file.text)
        for path, content in old_files.items()
        if with_unix_newlines(content) not in copies
    }
    texts |= {(layer.file.name, layer.file.text) for each in units for layer in each.layers}
    copies.update(content for each in units for content in each.files.values())
    kept = texts_of(
        content.decode(errors="replace") for content in new.values() if content not in copies
    )
    return sorted({path for path, text in texts if texts_of([text]) - kept})


def idle_values_files(units: list[ImportedRelease]) -> list[str]:
    """They are copied with the chart that they lie in, but their values are now the spec's."""
    read = ((layer.file.name, each) for each in units for layer in each.layers)
    return sorted({x for x, each in read if x in each.files and not x.endswith("/values.yaml")})
