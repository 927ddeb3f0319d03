"""Where Fleet renders otherwise than plain Helm."""

import posixpath
import re
from collections.abc import Iterator

from gitopsmith.base import globs
from gitopsmith.engines.rendering import Content, Rendering, plain_objects
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.resolve.folders import FLEET_NAMES, RepoFolders
from gitopsmith.resolve.settings import Settings
from gitopsmith.system.source import Memory, Source

_CHART = re.compile(r"([^/]+/)?Chart\.yaml")
_OF_ANOTHER_BUNDLE = ("Chart.yaml", *FLEET_NAMES)  # a folder with one of these is left out


class FleetRendering(Rendering):
    not_applied = ("namespace", "helm.values", "helm.templateValues", "helm.valuesFrom")
    skip_schema_option = "helm.skipSchemaValidation"
    dependency_lists = ("Chart.yaml", "requirements.yaml")  # it resolves a range anew

    def carried(self, files: dict[str, bytes]) -> dict[str, bytes]:
        """Names that start with a dot are left out."""
        return {name: content for name, content in files.items() if "/." not in f"/{name}"}

    def installs_crds(self, settings: Settings) -> bool:
        """It can skip only those of a chart in this repo."""
        return not (settings.skip_crds and settings.local_chart)

    def git_folder(self, source: Source, path: str, settings: Settings) -> Content:
        """Fleet takes only this folder, and the last chart at its top or one level down."""
        place = settings.value.at("chart").place
        top = "" if path == "." else f"{path}/"
        names = sorted(set(_downloaded(source, path, [])) - {f"{top}fleet.yaml"})
        charts = [name for name in names if _CHART.fullmatch(name.removeprefix(top))]
        if not charts:
            marks = (name for name in names if posixpath.basename(name) in _OF_ANOTHER_BUNDLE)
            others = tuple(name.removesuffix(posixpath.basename(name)) for name in marks)
            return plain_objects(source, [name for name in names if not name.startswith(others)])
        chart = posixpath.dirname(charts[-1]) or "."
        folder = Memory({name: source.read(name, place) for name in names})
        try:
            return RepoFolders(folder, Problems()).chart(chart, place)
        except GitopsmithError:
            RepoFolders(source, Problems()).chart(chart, place)  # raises any other fault
            lost = "a file:// dependency outside it"
            message = f"Fleet downloads only {path}, so it cannot find {lost}"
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
