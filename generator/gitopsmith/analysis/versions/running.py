"""The versions that a deployment runs: what to call them, and how two deployments differ."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from gitopsmith.analysis.versions.images import item_name, split_image
from gitopsmith.analysis.versions.object_images import Use, uses_of
from gitopsmith.base.semver import is_below
from gitopsmith.base.trees import children, entries, find
from gitopsmith.base.yaml.nodes import plain_list, plain_map, text_of
from gitopsmith.base.yaml.write import flow
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.problems.secrecy.signs import scalar_text
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import LocalChart
from gitopsmith.resolve.images import is_image_version, names_an_image
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import DEFAULT, Value, build
from gitopsmith.spec.references import KeyPath

_MOST_TAGS = 2
_ID_LENGTH = 40  # of a git object


class Version(NamedTuple):
    """`image` is the value image.tag, which is where most charts take an app's version."""

    chart: str
    image: str = ""

    def __str__(self) -> str:
        return f"{self.chart} ({self.image})" if self.image else self.chart


def version_of(deployment: Deployment) -> Version:
    settings = deployment.settings
    if deployment.is_left_to_engine:
        return Version("sources")
    if not (chart := settings.chart):
        tags = list(dict.fromkeys(filter(None, map(_tag, uses_of(deployment)))))
        image = ", ".join(tags if len(tags) <= _MOST_TAGS else [*tags[:_MOST_TAGS], "…"])
        return Version("kustomize" if settings.kustomization else "manifests", image)
    if local := settings.local_chart:
        ref = local.ref[:8] if len(local.ref) >= _ID_LENGTH else local.ref
        version = _local_version(local) + (f"@{ref}" if ref else "")
    else:
        version = chart.get("version") or chart.get("ref") or chart["url"].rpartition("/")[2]
    image = deployment.values.data.get("image")
    tag = image.data.get("tag") if image and type(image.data) is dict else None
    if tag is None or tag.data is None:
        return Version(version)
    return Version(version, tag.data if isinstance(tag.data, str) else flow(tag.plain()))


def _tag(use: Use) -> str:
    return use.image.tag or use.image.digest[:19]


class Running(NamedTuple):
    """`is_named` says that the image's name stands with its version, and not in the chart."""

    version: str
    is_named: bool = False


class Gap(NamedTuple):
    """Something of which two deployments run different versions. "" is the chart's default."""

    what: str
    first: str
    second: str

    @property
    def direction(self) -> int:
        """1 if the second is higher, -1 if it is lower, and 0 if they have no order."""
        first, second = self.first.partition("@")[0], self.second.partition("@")[0]
        return is_below(first, second) - is_below(second, first)


def gaps(first: Deployment, second: Deployment) -> list[Gap]:
    """An image that only one of them runs is none, and nor is an edit to a chart's templates."""
    ours, theirs, unset = running(first), running(second), Running("")
    found = _chart_gaps(first.settings, second.settings)
    for what in ours | theirs:
        one, other = ours.get(what, unset), theirs.get(what, unset)
        is_one_sided = unset in (one, other) and (one.is_named or other.is_named)
        if one.version != other.version and not is_one_sided:
            found.append(Gap(what, one.version, other.version))
    return found


def _chart_gaps(first: Settings, second: Settings) -> list[Gap]:
    one, other = first.chart or {}, second.chart or {}
    keys = (key for key in ("version", "ref", "url") if one.get(key) != other.get(key))
    found = [Gap(f"chart.{key}", one.get(key, ""), other.get(key, "")) for key in keys]
    if not (first.local_chart and second.local_chart):
        return found
    if first.local_chart.files == second.local_chart.files:
        return []
    versions = _local_version(first.local_chart), _local_version(second.local_chart)
    return found if versions[0] == versions[1] else [Gap("the chart", *versions)]


def is_other_release(one: LocalChart, other: LocalChart) -> bool:
    """Whether they differ in their versions or their default images, and not only in text."""
    return (_local_version(one), _defaults(one)) != (_local_version(other), _defaults(other))


def running(deployment: Deployment) -> dict[str, Running]:
    """The version of each image, by what to call that."""
    settings, found = deployment.settings, dict(_in_values(deployment.values, ("values",)))
    for what, default in _defaults(settings.local_chart).items() if settings.local_chart else ():
        if not found.get(what, Running("")).version:
            found[what] = default
    for name, parameter in engine_parameters(settings).items():
        if is_image_version(name.split("."), []):
            found[f"values.{name}"] = Running(scalar_text(parameter))
    versions: dict[str, set[str]] = {}
    for use in uses_of(deployment):
        versions.setdefault(use.name, set()).add(use.version)
    for name, each in versions.items():
        found[f"the image {name}"] = Running(", ".join(sorted(each)), is_named=True)
    return found | _remote_versions(settings)


def _remote_versions(settings: Settings) -> dict[str, Running]:
    """The refs of a kustomization's remote bases, and the charts of an engine's own `sources`."""
    versions = {}
    for base in settings.kustomization.remote if settings.kustomization else ():
        address, _, query = base.partition("?")
        if ref := re.search(r"(?:^|&)(?:ref|version)=([^&]+)", query):
            name = re.sub(r"^.*(://|@)", "", address)  # without a login
            versions[f"the base {name}"] = Running(ref[1], is_named=True)
    for source in map(plain_map, plain_list(settings.engine_options.get("sources"))):
        if "chart" in source:
            version = text_of(source.get("targetRevision"))
            versions[f"the chart {source['chart']}"] = Running(version, is_named=True)
    return versions


@lru_cache(maxsize=1024)
def _defaults(chart: LocalChart) -> dict[str, Running]:
    with suppress(GitopsmithError):  # Helm will say what is wrong with it
        node = read_document(chart.files.get("values.yaml", b""), chart.path, Problems())
        return _in_values(build(node.plain() or {}, node, DEFAULT), ("values",))
    return {}


def engine_parameters(settings: Settings) -> dict[str, Value]:
    """An engine's own `{name: image.tag, value: …}` by their names. They outrank all values."""
    if not settings.engine_options:
        return {}
    options, parameters = settings.value.at(settings.engine), {}
    for path, leaf in options.leaves():
        parent = find(options, path[:-1], children)
        if parent and path[-1] == "value" and path[-3:-2] == ("parameters",):
            parameters[item_name(parent)] = leaf
    return parameters


@lru_cache(maxsize=8192)
def _in_values(parent: Value, path: tuple[str, ...]) -> dict[str, Running]:
    """An item of a list goes by its name, if it has one."""
    found, is_named = {}, names_an_image(parent)
    if "repository" in entries(parent) and is_image_version((*path, "tag"), []):
        found[str(KeyPath((*path, "tag")))] = Running("", is_named)
    for key, item in children(parent).items():
        at = (*path, (isinstance(parent.data, list) and item_name(item)) or key)
        if isinstance(item.data, dict | list):
            found |= _in_values(item, at)
        elif is_image_version(at, [parent]):
            version = "" if item.data is None else scalar_text(item)
            is_tag = not key.lower().endswith("digest")
            found[str(KeyPath(at))] = Running(version, is_named and is_tag)
        elif image := split_image(at, item.data):
            found[str(KeyPath(at))] = Running(image.version.removeprefix(":"), is_named=True)
    return found


@lru_cache(maxsize=1024)
def _local_version(chart: LocalChart) -> str:
    found = read_document(chart.files["Chart.yaml"], chart.path, Problems()).get("version")
    return found.text if found else "local"
