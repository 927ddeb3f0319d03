"""Any form of chart, made whole on disk for `helm template`."""

import json
import posixpath
import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.rendering import Rendering
from gitopsmith.kube.chart import archive_members
from gitopsmith.problems.problem import error
from gitopsmith.render.cache import digest_of_files
from gitopsmith.render.downloads import Downloads
from gitopsmith.render.work import RenderPool
from gitopsmith.resolve.folders import LocalChart, LocalKustomization
from gitopsmith.resolve.settings import Settings
from gitopsmith.spec.settings import CHART
from gitopsmith.spec.shape import Text
from gitopsmith.system.programs import lay_out
from gitopsmith.system.source import WorkTree, inside

_ADDRESS = cast("dict[str, Text]", CHART.fields)


_REFERRING = ("$ref", "$dynamicRef", "$recursiveRef", "$schema")
_KNOWN_TO_HELM = re.compile(r"#|$|https?://json-schema\.org/")
_SCHEMA, _ARCHIVE = "values.schema.json", ".tgz"
_DEEPEST_ARCHIVE = 10


@dataclass(frozen=True, eq=False)
class ChartOnDisk:
    path: Path  # a folder or an archive
    files: dict[str, bytes]  # for an archive, that alone, as if it were a subchart
    digest: str
    outside: str  # the first thing that its values schema refers to beyond itself, if any


class Charts:
    def __init__(self, rendering: Rendering, work: RenderPool) -> None:
        self._rendering, self._work, self._downloads = rendering, work, Downloads(work)

    def of(self, settings: Settings) -> ChartOnDisk | LocalKustomization | list[Node]:
        """A git folder may hold a kustomization or plain objects in place of a chart."""
        chart, place = settings.chart or {}, settings.value.at("chart").place
        once = self._work.once
        if settings.local_chart:
            return once(self._local, settings.local_chart, place=place)
        if "url" in chart:
            return once(self._published, "", chart["url"], "*", place=place)
        if "git" in chart:
            return once(self._git, settings, place=place)
        return once(self._published, chart["repo"], chart["name"], chart["version"], place=place)

    def _published(self, repo: str, name: str, version: str, place: Place) -> ChartOnDisk:
        archive = self._downloads.archive(repo, name, version, place)
        return _chart(archive, {"charts/chart.tgz": archive.read_bytes()}, place)

    def _git(
        self, settings: Settings, place: Place
    ) -> ChartOnDisk | LocalKustomization | list[Node]:
        assert settings.chart
        url, ref = settings.chart["git"], settings.chart["ref"]
        path = inside(settings.chart.get("path", "."), place)
        # Read like the user's own repo, so that nothing leads out of it either.
        source = WorkTree(self._downloads.checkout(url, ref, place))
        found = None
        if source.kind(path, place) == "folder":
            found = self._rendering.git_folder(source, path, settings)
        if not found:
            raise error(f"{url} has no chart in {path} at {ref}", place, "check `path` and `ref`")
        return self._local(found, place) if isinstance(found, LocalChart) else found

    def _local(self, chart: LocalChart, place: Place) -> ChartOnDisk:
        files = dict(self._rendering.carried(chart.files))
        lists = self._rendering.dependency_lists
        dependencies = next(filter(None, map(chart.dependencies, lists)), [])
        for index, dependency in enumerate(dependencies):
            entry, name, repo, version = dependency
            if repo and dependency.local_path is None and not chart.has_subchart(name):
                _check_dependency(entry, {"repo": repo, "name": name, "version": version or "*"})
                archive = self._downloads.archive(repo, name, version or "*", entry.place)
                files[f"charts/fetched-{index}.tgz"] = archive.read_bytes()
        return _chart(lay_out(self._work.folder(), files), files, place)


def _chart(path: Path, files: dict[str, bytes], place: Place) -> ChartOnDisk:
    outside = outside_references(files.items(), place)
    return ChartOnDisk(path, files, digest_of_files(files), outside[0] if outside else "")


def _check_dependency(entry: Node, chart: dict[str, str]) -> None:
    """A dependency is held to the rules for a chart in the spec: it reaches helm the same way."""
    for key, text in chart.items():
        if not (shape := _ADDRESS[key]).accepts(text):
            raise error(f"cannot fetch a dependency with the {key} {text}", entry.place, shape.rule)


def outside_references(files: Iterable[tuple[str, bytes]], place: Place) -> list[str]:
    """What the schemas of a chart and its subcharts refer to, apart from themselves.

    Helm opens whatever a schema refers to, any file of this machine included.
    """
    found: list[str] = []

    def note(pairs: list[tuple[str, object]]) -> None:
        found.extend(text for key, text in pairs if key in _REFERRING and isinstance(text, str))

    try:
        for schema in _schemas(files, 0):
            json.loads(schema.strip() or "{}", object_pairs_hook=note)
    except (ValueError, RecursionError) as failure:
        raise error(f"this chart has a {_SCHEMA} that is not JSON: {failure}", place) from None
    except (tarfile.TarError, zlib.error, EOFError, OSError) as failure:
        raise error(f"cannot unpack this chart: {failure}", place) from None
    return [target for target in found if not _KNOWN_TO_HELM.match(target)]


def _schemas(files: Iterable[tuple[str, bytes]], depth: int) -> Iterator[bytes]:
    for name, content in files:
        path = posixpath.normpath("/" + name.replace("\\", "/"))
        if path.endswith(f"/{_SCHEMA}"):
            yield content
        elif path.endswith(_ARCHIVE) and "/charts/" in path:
            if depth == _DEEPEST_ARCHIVE:
                raise tarfile.TarError(f"its subcharts are over {depth} deep")
            yield from _schemas(archive_members(content), depth + 1)
