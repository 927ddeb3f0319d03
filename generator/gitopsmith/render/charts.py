"""Any form of chart, made whole on disk for `helm template`."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.rendering import Rendering
from gitopsmith.problems.problem import error
from gitopsmith.render.cache import digest_of_files
from gitopsmith.render.downloads import Downloads
from gitopsmith.render.schemas import outside_references
from gitopsmith.render.work import RenderPool
from gitopsmith.resolve.folders import LocalChart, LocalKustomization
from gitopsmith.resolve.settings import Settings
from gitopsmith.spec.settings import CHART
from gitopsmith.spec.shape import Text
from gitopsmith.system.programs import lay_out
from gitopsmith.system.source import WorkTree, inside

_ADDRESS = cast("dict[str, Text]", CHART.fields)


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
