"""Any form of chart, made whole on disk for `helm template`."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple, cast

from gitopsmith.errors import Place, Problems, error
from gitopsmith.resolve.estate import LocalChart, Settings
from gitopsmith.resolve.folders import RepoFolders, is_vendored, items
from gitopsmith.source import WorkTree
from gitopsmith.spec.format import SETTINGS
from gitopsmith.spec.shape import Record, Text
from gitopsmith.views.render.downloads import Downloads
from gitopsmith.views.render.programs import lay_out
from gitopsmith.views.render.schemas import outside_references
from gitopsmith.views.render.work import Work
from gitopsmith.yaml.read import Node, read_document

_LISTS, _LOCKS = ("Chart.yaml", "requirements.yaml"), ("Chart.lock", "requirements.lock")
_ADDRESS = cast("dict[str, Text]", cast(Record, SETTINGS.fields["chart"]).fields)


class Chart(NamedTuple):
    """`outside` is the first thing that its values schema refers to beyond itself, if any."""

    path: Path
    outside: str


class Charts:
    def __init__(self, engine: str, work: Work) -> None:
        self._engine, self._work, self._downloads = engine, work, Downloads(work)

    def of(self, settings: Settings) -> Chart:
        chart, place = settings.chart or {}, settings.value.at("chart").place
        once = self._work.once
        if settings.local_chart:
            return once(self._local, settings.local_chart, place=place)
        if "url" in chart:
            return once(self._published, "", chart["url"], "*", place=place)
        if "git" in chart:
            address = chart["git"], chart["ref"], chart.get("path", ".")
            # Fleet deploys a folder of plain YAML too, and so does Argo CD without a `helm` block.
            may_be_plain = self._engine == "fleet" or settings.drops_helm
            return once(self._git, *address, may_be_plain, place=place)
        return once(self._published, chart["repo"], chart["name"], chart["version"], place=place)

    def _published(self, repo: str, name: str, version: str, place: Place) -> Chart:
        archive = self._downloads.archive(repo, name, version, place)
        return _chart(archive, {"charts/chart.tgz": archive.read_bytes()}, place)

    def _git(self, url: str, ref: str, path: str, may_be_plain: bool, place: Place) -> Chart:
        """Read like a chart of the user's own, so that it stays inside its repo too."""
        source = WorkTree(self._downloads.checkout(url, ref, place))
        if source.kind(f"{path}/Chart.yaml", place) != "file":
            found = source.glob(f"{path}/**/*", place) if may_be_plain else []
            if names := [name for name in found if name.endswith((".yaml", ".yml", ".json"))]:
                # Helm passes what is in crds/ through as it is.
                files = {f"crds/{name}": source.read(name) for name in names}
                files["Chart.yaml"] = b"{apiVersion: v2, name: plain, version: 1.0.0}"
                return Chart(lay_out(self._work.folder(), files), "")
            raise error(f"{url} has no chart in {path} at {ref}", place, "check `path` and `ref`")
        return self._local(RepoFolders(source, Problems()).chart(path, place), place)

    def _local(self, chart: LocalChart, place: Place) -> Chart:
        files = dict(chart.files)
        # Fleet resolves a range anew, where Argo CD follows the lock.
        lists = _LISTS if self._engine == "fleet" else (*_LOCKS, *_LISTS)
        entries = next(filter(None, (_dependencies(chart, file) for file in lists)), [])
        for index, entry in enumerate(entries):
            repo, name, version = (_text(entry, key) for key in ("repository", "name", "version"))
            if repo and not repo.startswith("file://") and not is_vendored(name, chart.files):
                _check_dependency(entry, {"repo": repo, "name": name, "version": version or "*"})
                archive = self._downloads.archive(repo, name, version or "*", entry.place)
                files[f"charts/fetched-{index}.tgz"] = archive.read_bytes()
        return _chart(lay_out(self._work.folder(), files), files, place)


def _chart(path: Path, files: dict[str, bytes], place: Place) -> Chart:
    return Chart(path, next(iter(outside_references(files.items(), place)), ""))


def _dependencies(chart: LocalChart, file: str) -> list[Node]:
    document = read_document(chart.files.get(file, b""), f"{chart.path}/{file}", Problems())
    return items(document, "dependencies")


def _text(entry: Node, key: str) -> str:
    found = entry.get(key)
    return found.text if found else ""


def _check_dependency(entry: Node, chart: dict[str, str]) -> None:
    """A dependency is held to the rules for a chart in the spec: it reaches helm the same way."""
    for key, text in chart.items():
        if not (shape := _ADDRESS[key]).accepts(text):
            raise error(f"cannot fetch a dependency with the {key} {text}", entry.place, shape.rule)
