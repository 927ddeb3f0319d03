"""What a bundle comes to on a cluster: its mode, options, values and files."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal, NamedTuple

from gitopsmith.base.yaml.nodes import list_at, text_at, texts_at, with_data
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.behaviour import raw_manifests
from gitopsmith.engines.fleet.scan.model import (
    BundleFolder,
    Customization,
    ScannedBundle,
    ValuesSource,
)
from gitopsmith.engines.fleet.scan.names import release_name
from gitopsmith.engines.fleet.scan.options import merged_options, merged_values
from gitopsmith.engines.scanning.reader import RepoReader, join
from gitopsmith.kube.kustomization import BASE_FIELDS, KUSTOMIZATION, Kustomization, NamedPath

Mode = Literal["raw", "kustomize", "local-chart", "external-chart", "chart+kustomize"]


@dataclass(frozen=True)
class BundleChart:
    """A chart in the bundle has a `path` in the repo. Any other is as fleet.yaml names it."""

    path: str | None = None
    repo: str = ""
    chart: str = ""
    version: str = ""

    def __str__(self) -> str:
        return self.path or " ".join(filter(None, [self.repo, self.chart, self.version]))


@dataclass(frozen=True)
class UsedFile:
    """A file in effect. `name` is its name in the bundle, which an overlay may have filled."""

    name: str
    path: str
    role: Literal["manifest", "template", "chart", "kustomize"]
    patches: tuple[str, ...] = ()  # the paths of overlays' `_patch` files, in order


class Build(NamedTuple):
    used: list[str]  # names in the bundle
    lacking: list[NamedPath]  # what it needs and the bundle lacks


class _BundleFiles:
    """The files that a bundle carries, by their names in it. Fleet builds over these alone."""

    def __init__(self, reader: RepoReader, folder: BundleFolder) -> None:
        self._reader = reader
        self._paths = folder.files

    def is_file(self, path: str) -> bool:
        return path in self._paths

    def real(self, path: str) -> str:
        return path

    def content(self, path: str) -> bytes:
        return self._reader.content(self._paths[path]) if self.is_file(path) else b""

    def documents(self, path: str) -> list[Node]:
        return self._reader.documents(self._paths[path]) if self.is_file(path) else []


def files_of_build(reader: RepoReader, folder: BundleFolder, start: str) -> Build:
    """What the build of the kustomization file `start` uses of the bundle, and what it lacks."""
    files = _BundleFiles(reader, folder)
    used, lacking = {start}, []
    root = Kustomization.load(files, posixpath.dirname(start) or ".")
    for kustomization in root.with_bases(BASE_FIELDS) if root else []:
        used.add(kustomization.path)
        used.update(path for _, path in kustomization.possible_paths() if files.is_file(path))
        for required in kustomization.required_paths():
            if not files.is_file(required.path) and not kustomization.base(required):
                lacking.append(required)
    return Build(sorted(used), lacking)


@dataclass(frozen=True, eq=False)
class BundleDeployment:
    """A bundle with the customizations that a cluster gets: none, one, or in AllMatches more."""

    bundle: ScannedBundle
    customizations: tuple[Customization, ...]
    reader: RepoReader
    namesake: Customization | None = None  # lends its values to the target that matched

    @property
    def folder(self) -> BundleFolder:
        return self.bundle.folder

    @cached_property
    def options(self) -> Node:
        return merged_options(self.bundle, self.customizations)

    @property
    def layers(self) -> list[ValuesSource]:
        """Lowest first."""
        return [*self.folder.layers, *(x for each in self._value_owners for x in each.layers)]

    @property
    def _value_owners(self) -> list[Customization]:
        owners = (self.folder.value_owners.get(each.name, each) for each in self.customizations)
        return [self.namesake, *owners] if self.namesake else list(owners)

    @cached_property
    def values(self) -> Node:
        """Before `${ }`, `templateValues` and `valuesFrom`. Each value knows where it was set."""
        empty = with_data(self.folder.options, {})

        def fold(layers: tuple[ValuesSource, ...]) -> Node:
            return reduce(merged_values, (layer.values for layer in layers), empty)

        # Fleet folds each block's layers first, which matters when one holds a null.
        custom = reduce(merged_values, (fold(each.layers) for each in self._value_owners), empty)
        return merged_values(fold(self.folder.layers), custom)

    @property
    def release(self) -> str:
        return text_at(self.options, "helm.releaseName") or release_name(self.bundle.name)

    @property
    def namespace(self) -> str:
        forced = text_at(self.options, "namespace")
        return forced or text_at(self.options, "defaultNamespace") or "default"

    @cached_property
    def chart(self) -> BundleChart | None:
        repo, chart, version = texts_at(self.options, "helm.repo", "helm.chart", "helm.version")
        if repo or not self.reader.kind(self.folder.locate(chart)):
            return BundleChart(None, repo, chart, version)
        carried = join(".", chart, "Chart.yaml") in self.folder.files
        return BundleChart(self.folder.locate(chart)) if carried else None

    @cached_property
    def kustomization(self) -> str | None:
        """Its name in the bundle."""
        name = join(".", text_at(self.options, "kustomize.dir"), KUSTOMIZATION)
        return name if name in self.folder.files else None

    @property
    def mode(self) -> Mode:
        if self.kustomization:
            return "chart+kustomize" if self.chart else "kustomize"
        if self.chart:
            return "local-chart" if self.chart.path else "external-chart"
        return "raw"

    @property
    def why(self) -> str:
        """The reason for the mode."""
        chart = text_at(self.options, "helm.chart")
        reasons = []
        if self.chart and self.chart.path:
            reasons.append(f"it carries {join('.', chart, 'Chart.yaml')}")
        elif self.chart:
            reasons.append("helm.repo is set" if self.chart.repo else "helm.chart is no path here")
        if self.kustomization:
            reasons.append(f"it carries {self.kustomization}")
        wanted = join(".", text_at(self.options, "kustomize.dir"), KUSTOMIZATION)
        neither = f"it carries neither {join('.', chart, 'Chart.yaml')} nor {wanted}"
        return ", and ".join(reasons) or neither

    @cached_property
    def files(self) -> list[UsedFile]:
        carried = self.folder.files
        if self.mode == "raw":
            return list(self._raw_files())
        used = []
        if self.chart and self.chart.path:
            prefix = "" if self.chart.path == "." else f"{self.chart.path}/"
            used += [UsedFile(n, p, "chart") for n, p in carried.items() if p.startswith(prefix)]
        if self.kustomization:
            names = files_of_build(self.reader, self.folder, self.kustomization).used
            used += [UsedFile(name, carried[name], "kustomize") for name in names]
        return used

    @property
    def paths(self) -> list[str]:
        """Of the files in effect, and of their patches."""
        paths = (path for each in self.files for path in (each.path, *each.patches))
        return list(dict.fromkeys(paths))

    def overlay_files(self) -> Iterator[tuple[str, str, bool]]:
        """In order: the name that each acts on, its own path, and whether it is a patch."""
        for overlay in list_at(self.options, "yaml.overlays"):
            prefix = f"overlays/{overlay.data}/"
            for name, path in self.folder.files.items():
                if name.startswith(prefix):
                    folder, base = posixpath.split(name.removeprefix(prefix))
                    yield join(folder, base.replace("_patch.", ".", 1)), path, "_patch." in base

    def _raw_files(self) -> Iterator[UsedFile]:
        paths = {name: [path] for name, path in self.folder.files.items()}
        for name, path, is_patch in self.overlay_files():
            if not is_patch:
                paths[name] = [path]
            elif name in paths:
                paths[name].append(path)
        for name in raw_manifests(paths):
            path, *patches = paths[name]
            is_template = name.startswith("templates/")
            yield UsedFile(name, path, "template" if is_template else "manifest", tuple(patches))
