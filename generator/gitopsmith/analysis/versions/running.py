"""Find every version that a deployment runs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from gitopsmith import engines
from gitopsmith.analysis.versions.slots import (
    Home,
    VersionSlot,
    after_engine_item,
    in_kustomization,
    version_at,
)
from gitopsmith.base.trees import children, entries, find
from gitopsmith.base.yaml.nodes import plain_list, plain_map, text_of
from gitopsmith.base.yaml.write import flow
from gitopsmith.kube.image import ImageReference, is_image_version, item_name, names_an_image
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import LocalChart
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import DEFAULT, Value, build
from gitopsmith.spec.references import KeyPath

CHART_VERSION_KEYS = ("version", "ref", "url")
_MOST_TAGS = 2
_ID_LENGTH = 40  # of a git object
_DIGEST_LENGTH = len("sha256:") + 12


def versions(deployment: Deployment) -> list[VersionSlot]:
    """The slots of a deployment's chart, values, objects and remote parts, in that order."""
    chart = deployment.settings.chart or {}
    slots = [
        _lone_version(f"chart.{key}", "chart", chart[key], is_named=False)
        for key in CHART_VERSION_KEYS
        if key in chart
    ]
    slots += _value_versions(deployment)
    slots += object_versions(deployment)
    slots += _remote_versions(deployment.settings)
    return slots


def _lone_version(name: str, home: Home, version: str, is_named: bool = True) -> VersionSlot:
    return VersionSlot(name, home, ImageReference("", version), is_named=is_named)


def _value_versions(deployment: Deployment) -> list[VersionSlot]:
    """What Helm is left with: a local chart's defaults, the values, then an engine's parameters."""
    settings = deployment.settings
    slots = dict(_in_values(deployment.values, ("values",)))
    if settings.local_chart:
        for name, default in chart_defaults(settings.local_chart).items():
            if name not in slots or not slots[name].version:
                slots[name] = default
    for key, parameter in engine_parameters(settings).items():
        image = version_at(key.split("."), parameter, [])
        if image and not image.name:
            name = f"values.{key}"
            slots[name] = VersionSlot(name, "values", image, value=parameter, is_named=False)
    return list(slots.values())


@lru_cache(maxsize=8192)
def _in_values(parent: Value, path: tuple[str, ...]) -> dict[str, VersionSlot]:
    """The slots below a map or a list, by name. In a name, a list's item goes by its own."""
    slots = {}
    if "repository" in entries(parent) and is_image_version((*path, "tag"), []):
        name = str(KeyPath((*path, "tag")))  # it runs some version, even if no tag says which
        slots[name] = _lone_version(name, "values", "", names_an_image(parent))
    for key, item in children(parent).items():
        item_path = (*path, (isinstance(parent.data, list) and item_name(item)) or key)
        if isinstance(item.data, dict | list):
            slots |= _in_values(item, item_path)
        elif image := version_at(item_path, item, [parent]):
            name = str(KeyPath(item_path))
            is_named_tag = names_an_image(parent) and not key.lower().endswith("digest")
            is_named = bool(image.name) or is_named_tag
            slots[name] = VersionSlot(name, "values", image, value=item, is_named=is_named)
    return slots


@lru_cache(maxsize=1024)
def chart_defaults(chart: LocalChart) -> dict[str, VersionSlot]:
    """The slots in a chart's own values.yaml, by name."""
    with suppress(GitopsmithError):  # Helm will say what is wrong with it
        node = read_document(chart.files.get("values.yaml", b""), chart.path, Problems())
        return _in_values(build(node.plain() or {}, node, DEFAULT), ("values",))
    return {}


@lru_cache(maxsize=1024)
def chart_version(chart: LocalChart) -> str:
    version = read_document(chart.files["Chart.yaml"], chart.path, Problems()).get("version")
    return version.text if version else "local"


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


def object_versions(deployment: Deployment) -> list[VersionSlot]:
    """The slots of the images that run apart from a chart: in a kustomization, and in manifests."""
    settings = deployment.settings
    slots = list(in_kustomization(settings.kustomization)) if settings.kustomization else []
    if settings.engine_options and not deployment.values.data:
        for item in engine_images(deployment)[1]:
            slots = after_engine_item(slots, item)
    for _, body in deployment.manifests_before + deployment.manifests:
        slots += _in_manifest(body)
    return slots


def engine_images(deployment: Deployment) -> tuple[KeyPath, list[Value]]:
    """The path of the engine's own list of images, and its items. Both empty if it has none."""
    path = engines.named(deployment.settings.engine).kustomize_images
    listed = find(deployment.settings.value, path) if path else None
    return KeyPath(path), listed.data if listed and isinstance(listed.data, list) else []


@lru_cache(maxsize=4096)
def _in_manifest(body: Value) -> list[VersionSlot]:
    kind = body.at("kind").data
    owner = f"{kind}/{body.at('metadata', 'name').data}"
    slots = []
    for path, leaf in body.leaves():
        parent = find(body, path[:-1], children)
        if not (parent and leaf.data and (image := version_at(path, leaf, [parent]))):
            continue
        name = image.short_name
        if not image.name:
            repository = parent.at("repository").data
            subject = repository.rpartition("/")[2] if isinstance(repository, str) else kind
            name = f"{subject} {path[-1]}"
        slots.append(VersionSlot(name, "manifest", image, f"{owner} {path}", leaf))
    return slots


def _remote_versions(settings: Settings) -> Iterator[VersionSlot]:
    """The refs of a kustomization's remote bases, and the charts of an engine's own `sources`."""
    for base in settings.kustomization.remote if settings.kustomization else ():
        address, _, query = base.partition("?")
        if ref := re.search(r"(?:^|&)(?:ref|version)=([^&]+)", query):
            name = re.sub(r"^.*(://|@)", "", address)  # without a login
            yield _lone_version(f"the base {name}", "remote", ref[1])
    for source in map(plain_map, plain_list(settings.engine_options.get("sources"))):
        if "chart" in source:
            version = text_of(source.get("targetRevision"))
            yield _lone_version(f"the chart {source['chart']}", "remote", version)


class VersionLabel(NamedTuple):
    """A deployment's versions in a table. `image` is image.tag, where most charts take theirs."""

    chart: str
    image: str = ""

    def __str__(self) -> str:
        return f"{self.chart} ({self.image})" if self.image else self.chart


def version_of(deployment: Deployment) -> VersionLabel:
    settings = deployment.settings
    if deployment.is_left_to_engine:
        return VersionLabel("sources")
    if not settings.chart:
        form = "kustomize" if settings.kustomization else "manifests"
        return VersionLabel(form, _first_tags(object_versions(deployment)))
    if local := settings.local_chart:
        ref = local.ref[:8] if len(local.ref) >= _ID_LENGTH else local.ref
        version = chart_version(local) + (f"@{ref}" if ref else "")
    else:
        chart = settings.chart
        version = chart.get("version") or chart.get("ref") or chart["url"].rpartition("/")[2]
    tag = find(deployment.values, ("image", "tag"))
    if tag is None or tag.data is None:
        return VersionLabel(version)
    return VersionLabel(version, tag.data if isinstance(tag.data, str) else flow(tag.plain()))


def _first_tags(slots: list[VersionSlot]) -> str:
    short_versions = (slot.image.tag or slot.image.digest[:_DIGEST_LENGTH] for slot in slots)
    tags = list(dict.fromkeys(filter(None, short_versions)))
    return ", ".join(tags if len(tags) <= _MOST_TAGS else [*tags[:_MOST_TAGS], "…"])
