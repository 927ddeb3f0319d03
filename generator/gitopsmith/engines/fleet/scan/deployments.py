"""What a bundle comes to on a cluster: its mode, options, values and files.

Options merge as in Fleet's internal/cmd/controller/options/calculate.go.
"""

import hashlib
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from typing import Literal, NamedTuple

from gitopsmith.base.trees import merge_maps
from gitopsmith.base.yaml.nodes import at, is_set, list_at, text_at, texts_at, with_data, with_entry
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet import behaviour
from gitopsmith.engines.fleet.fields import OPTIONS
from gitopsmith.engines.fleet.scan.model import (
    BundleFolder,
    Customization,
    ScannedBundle,
    ValuesSource,
)
from gitopsmith.engines.scanning.checks import RELEASE_LIMIT
from gitopsmith.engines.scanning.reader import RepoReader, join
from gitopsmith.kube.kustomization import BASE_FIELDS, KUSTOMIZATION, Kustomization, NamedPath
from gitopsmith.kube.object import KubeObject

Mode = Literal["raw", "kustomize", "local-chart", "external-chart", "chart+kustomize"]
_VALUES_KEYS = ("values", "valuesFiles")


@dataclass(frozen=True)
class BundleChart:
    """A bundle's chart: a `path` in the repo if it is carried, else as fleet.yaml names it."""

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
    root = Kustomization.load(files, posixpath.dirname(start) or ".")
    if not root:
        return Build([start], [])
    used = {start}
    lacking = []
    for kustomization in root.with_bases(BASE_FIELDS):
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
        """The options that the cluster gets, less `helm.values` and `helm.valuesFiles`."""
        top = self.folder.options
        options = with_data(top, {key: node for key, node in top.data.items() if key in OPTIONS})
        if helm := top.get("helm"):
            kept = {key: helm.data[key] for key in helm.data if key not in _VALUES_KEYS}
            options.data["helm"] = with_data(helm, kept)

        spec = self.bundle.gitrepo.spec
        for key in ("serviceAccount", "keepResources", "deleteNamespace"):
            options = _replaced(options, key, spec.get(key))
        if is_set(spec, "correctDrift.enabled"):
            options = _replaced(options, "correctDrift", spec.get("correctDrift"))

        for customization in self.customizations:
            options = _customized(options, customization.options, top)
        for customization in self.folder.labelling_namespaces:
            for key in behaviour.FOR_ALL_CLUSTERS:
                options = _extended(options, key, customization.options.get(key))
        return _replaced(options, "namespace", spec.get("targetNamespace"))

    @property
    def layers(self) -> list[ValuesSource]:
        """The sources of the Helm values, lowest first."""
        return [*self.folder.layers, *chain.from_iterable(self._custom_layers())]

    def _custom_layers(self) -> Iterator[tuple[ValuesSource, ...]]:
        """The layers of each customization whose values the cluster gets."""
        if self.namesake:
            yield self.namesake.layers
        for customization in self.customizations:
            yield self.folder.value_owners.get(customization.name, customization).layers

    @cached_property
    def values(self) -> Node:
        """The merged values, before `${ }`, `templateValues` and `valuesFrom`."""
        empty = with_data(self.folder.options, {})

        def fold(layers: tuple[ValuesSource, ...]) -> Node:
            return reduce(_merged, (layer.values for layer in layers), empty)

        # Fleet folds each block's layers first, which matters when one holds a null.
        custom = reduce(_merged, map(fold, self._custom_layers()), empty)
        return _merged(fold(self.folder.layers), custom)

    @property
    def release(self) -> str:
        return text_at(self.options, "helm.releaseName") or release_name(self.bundle.name)

    @property
    def namespace(self) -> str:
        forced = text_at(self.options, "namespace")
        return forced or text_at(self.options, "defaultNamespace") or "default"

    def namespace_of(self, member: KubeObject) -> str:
        return text_at(self.options, "namespace") or member.namespace or self.namespace

    @cached_property
    def chart(self) -> BundleChart | None:
        repo, chart, version = texts_at(self.options, "helm.repo", "helm.chart", "helm.version")
        if repo or not self.reader.kind(self.folder.locate(chart)):
            return BundleChart(None, repo, chart, version)
        carried = join(".", chart, "Chart.yaml") in self.folder.files
        return BundleChart(self.folder.locate(chart)) if carried else None

    @cached_property
    def kustomization(self) -> str | None:
        """The name in the bundle of the kustomization that Fleet builds, if there is one."""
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
            names = [name for name, path in carried.items() if path.startswith(prefix)]
            used += [UsedFile(name, carried[name], "chart") for name in names]
        if self.kustomization:
            names = files_of_build(self.reader, self.folder, self.kustomization).used
            used += [UsedFile(name, carried[name], "kustomize") for name in names]
        return used

    @property
    def paths(self) -> list[str]:
        """The repo paths of the files in effect, and of their patches."""
        paths = (path for file in self.files for path in (file.path, *file.patches))
        return list(dict.fromkeys(paths))

    def paths_of(self, role: str) -> list[str]:
        return [file.path for file in self.files if file.role == role]

    def overlay_files(self) -> Iterator[tuple[str, str, bool]]:
        """Each file of the chosen overlays: the name it acts on, its path, and if it is a patch."""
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
        for name in behaviour.raw_manifests(paths):
            path, *patches = paths[name]
            is_template = name.startswith("templates/")
            yield UsedFile(name, path, "template" if is_template else "manifest", tuple(patches))


def _merged(lower: Node, higher: Node) -> Node:
    """Two nodes merged: maps key by key, and all else replaces. Each value keeps its place."""
    if not (isinstance(lower.data, dict) and isinstance(higher.data, dict)):
        return higher
    data = merge_maps(lower.data, higher.data, _merged)
    return with_data(lower, data, lower.keys | higher.keys)


def _customized(options: Node, custom: Node, top: Node) -> Node:
    """The options so far, with those of one more customization."""
    if custom.get("helm"):  # it inherits the top-level chart, which undoes an earlier match's
        for path in behaviour.CHART_OPTIONS:
            if at(options, path) is not at(top, path):
                options = _replaced(options, path, at(top, path))
    for path, value in options_in(custom):
        if path in behaviour.REPLACED or path in behaviour.ONLY_SWITCHED_ON:
            options = _replaced(options, path, value)
        elif path == "correctDrift":
            options = with_entry(options, path, value)
        elif path == "helm.templateValues":
            options = _extended(options, path, value)
        elif path in behaviour.APPENDED and value.data:
            options = _appended(options, path, value)
    return options


def options_in(block: Node) -> Iterator[tuple[str, Node]]:
    """Each option that a block sets, by its path."""
    for key, node in block.data.items():
        if key in behaviour.SECTIONS:
            yield from ((f"{key}.{name}", child) for name, child in node.data.items())
        else:
            yield key, node


def _appended(options: Node, path: str, added: Node) -> Node:
    entries = [*list_at(options, path), *added.data]
    if identity := behaviour.APPENDED[path]:
        unique = {tuple(text_at(entry, key) for key in identity): entry for entry in entries}
        entries = list(unique.values())
    return with_entry(options, path, with_data(added, entries))


def _replaced(options: Node, path: str, value: Node | None) -> Node:
    return with_entry(options, path, value) if value and value.data else options


def _extended(options: Node, path: str, added: Node | None) -> Node:
    if not added:
        return options
    return with_entry(options, path, _merged(at(options, path) or added, added))


def bundle_name(gitrepo: str, path: str, options_file: str = "") -> str:
    return release_name(join(gitrepo, path, posixpath.splitext(options_file)[0]))


def release_name(text: str) -> str:
    """A text made into a name as Fleet does it (internal/names/name.go)."""
    name = text.replace("/", "-")
    if re.search("[^a-z0-9-]", name):
        name += f"-{_digest(name)[:8]}"
    name = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")
    if len(name) > RELEASE_LIMIT:
        return f"{name[: RELEASE_LIMIT - 6].removesuffix('-')}-{_digest(name)[:5]}"
    return name or _digest(text)[:24]


def _digest(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
