"""What each engine finds in the folder that a git `chart` names, which need not be a chart."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from gitopsmith import globs
from gitopsmith.documents import read_documents
from gitopsmith.engines.inventory import objects
from gitopsmith.errors import GitopsmithError, Problems, error
from gitopsmith.resolve.estate import Kustomization, LocalChart, Settings
from gitopsmith.resolve.folders import FLEET_NAMES, KUSTOMIZATION_NAMES, RepoFolders
from gitopsmith.source import Memory, Source
from gitopsmith.yaml.read import Node

_SUFFIXES = (".yaml", ".yml", ".json")
_CHART = re.compile(r"([^/]+/)?Chart\.yaml")
_OF_ANOTHER_BUNDLE = ("Chart.yaml", *FLEET_NAMES)  # a folder with one of these is left out


def on_fleet(source: Source, path: str, settings: Settings) -> LocalChart | list[Node]:
    """Fleet takes only this folder, and the last chart at its top or one level down."""
    place = settings.value.at("chart").place
    top = "" if path == "." else f"{path}/"
    names = sorted(set(_downloaded(source, path, [])) - {f"{top}fleet.yaml"})
    charts = [name for name in names if _CHART.fullmatch(name.removeprefix(top))]
    if not charts:
        marks = (name for name in names if posixpath.basename(name) in _OF_ANOTHER_BUNDLE)
        others = tuple(name.removesuffix(posixpath.basename(name)) for name in marks)
        return _plain(source, [name for name in names if not name.startswith(others)])
    chart = posixpath.dirname(charts[-1]) or "."
    folder = Memory({name: source.read(name, place) for name in names})
    try:
        return RepoFolders(folder, Problems()).chart(chart, place)
    except GitopsmithError:
        RepoFolders(source, Problems()).chart(chart, place)  # raises any other fault
        message = f"Fleet downloads only {path}, so it cannot find a file:// dependency outside it"
        help = "run `helm dependency build` in that repo, and commit charts/"
        raise error(message, place, help) from None


def _downloaded(source: Source, folder: str, ignored: list[str]) -> Iterator[str]:
    """Without hidden names, and those that a .fleetignore lists. So .helmignore is never read."""
    names = source.names(folder)
    if ".fleetignore" in names:
        lines = source.read(f"{folder}/.fleetignore").decode(errors="replace").splitlines()
        ignored = ignored + [line.rstrip().removesuffix("/*") for line in lines]
    for name in names:
        if not name.startswith(".") and not any(globs.as_shell(each, name) for each in ignored):
            path = posixpath.normpath(f"{folder}/{name}")
            if (kind := source.kind(path)) == "folder":
                yield from _downloaded(source, path, ignored)
            elif kind:
                yield path


def on_argocd(
    source: Source, path: str, settings: Settings
) -> LocalChart | Kustomization | list[Node]:
    """Only without its `helm` block may an Application name something other than a chart."""
    place, names = settings.value.at("chart").place, source.names(path)
    folders = RepoFolders(source, Problems())
    options = settings.argocd["source"].get("directory") if settings.drops_helm else None
    options = options if isinstance(options, dict) else {}
    if not any(options.values()):
        if settings.drops_helm and any(name in names for name in KUSTOMIZATION_NAMES):
            return folders.kustomization(path, place)
        if "Chart.yaml" in names:
            return folders.chart(path, place)
    if not settings.drops_helm:
        return []

    def is_read(name: str) -> bool:
        def matches(key: str, default: str) -> bool:
            patterns = globs.choices(str(options.get(key) or default))
            return any(globs.crossing(pattern, name) for pattern in patterns)

        is_reached = options.get("recurse") or "/" not in name
        return bool(is_reached) and matches("include", "*") and not matches("exclude", "")

    files = filter(source.kind, source.walk(path, place))  # it passes over a dangling symlink
    return _plain(source, [each for each in files if is_read(posixpath.relpath(each, path))])


def _plain(source: Source, files: list[str]) -> list[Node]:
    """Both engines pass over a whole file if one of its documents has no kind."""
    found = []
    for path in files:
        if path.endswith(_SUFFIXES):
            documents = read_documents(source.read(path), path, Problems())
            if all(each.get("kind") for each in documents):
                found += [each for each in objects(documents) if each.get("apiVersion")]
    return found
