"""Find every version that a deployment runs. Each place that says one is a version slot.

Those of a kustomization are found by following kustomize's steps, without a build.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

from gitopsmith import engines
from gitopsmith.base.trees import children, entries, find
from gitopsmith.base.yaml.nodes import plain_list, plain_map, text_at, text_of, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.write import flow
from gitopsmith.kube.image import (
    ImageReference,
    image_under,
    is_image_version,
    item_name,
    names_an_image,
)
from gitopsmith.kube.kustomization import RESOURCE_FIELDS, Kustomization
from gitopsmith.problems.documents import read_document, readable_documents
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.problems.secrecy.signs import scalar_text
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import LocalChart, LocalKustomization
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import DEFAULT, Value, build
from gitopsmith.spec.references import KeyPath

UNKNOWN = "?"  # the version of an image that only a build would tell
CHART_VERSION_KEYS = ("version", "ref", "url")
_MOST_TAGS = 2
_ID_LENGTH = 40  # of a git object
_DIGEST_LENGTH = len("sha256:") + 12

# What sets a version. `remote` is a kustomization's remote base, or a chart that an engine's own
# options name. `engine` is the engine's own list of images for kustomize.
Home = Literal["chart", "values", "remote", "manifest", "kustomization", "transformer", "engine"]


class VersionSlot(NamedTuple):
    """One version that runs. Slots of two deployments are about one thing if `label` is equal.

    A version that stands alone, such as a tag under its own key, is an `image` without a name.
    `position` tells apart the slots of one image. In a kustomization, it is the name by which an
    entry of `images` finds the image.
    """

    name: str
    home: Home
    image: ImageReference
    position: str = ""
    value: Value | None = None  # that sets it, if the spec, a values file or a manifest does
    is_named: bool = True  # the deployment says what runs, and does not leave that to its chart

    @property
    def version(self) -> str:
        """The tag or digest, or nothing where the chart's default runs."""
        return self.image.version.removeprefix(":")

    @property
    def label(self) -> str:
        """What a message calls it, such as `values.image.tag` or `the image api`."""
        is_in_object = self.home not in ("chart", "values", "remote")
        return f"the image {self.name}" if is_in_object else self.name


Slots = list[VersionSlot]


class VersionLabel(NamedTuple):
    """A deployment's versions in a table. `image` is image.tag, where most charts take theirs."""

    chart: str
    image: str = ""

    def __str__(self) -> str:
        return f"{self.chart} ({self.image})" if self.image else self.chart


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


def version_at(
    path: Sequence[str], leaf: Value | None, parents: Sequence[Value | None]
) -> ImageReference | None:
    """The version that a scalar holds, alone or as part of an image reference.

    None if the key is not about an image. Any of the `parents` may be the map that names one.
    """
    data = leaf.data if leaf else None
    if is_image_version(path, parents):
        return ImageReference("", scalar_text(leaf) if leaf and data is not None else "")
    return image_under(path, data)


def _lone_version(name: str, home: Home, version: str, is_named: bool = True) -> VersionSlot:
    """A slot for a version that stands without the name of an image."""
    return VersionSlot(name, home, ImageReference("", version), is_named=is_named)


def _value_versions(deployment: Deployment) -> list[VersionSlot]:
    """The slots in Helm's values: a local chart's defaults, the values, an engine's parameters."""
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
    return chart.version or "local"


def engine_parameters(settings: Settings) -> dict[str, Value]:
    """An engine's own `{name: image.tag, value: …}` by their names. They outrank all values."""
    if not settings.engine_options:
        return {}
    options = settings.value.at(settings.engine)
    parameters = {}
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
            slots = _after_engine_item(slots, item)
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
    remote_bases = settings.kustomization.remote if settings.kustomization else ()
    for base in remote_bases:
        address, _, query = base.partition("?")
        if ref := re.search(r"(?:^|&)(?:ref|version)=([^&]+)", query):
            name = re.sub(r"^.*(://|@)", "", address)  # without a login
            yield _lone_version(f"the base {name}", "remote", ref[1])
    for source in map(plain_map, plain_list(settings.engine_options.get("sources"))):
        if "chart" in source:
            version = text_of(source.get("targetRevision"))
            yield _lone_version(f"the chart {source['chart']}", "remote", version)


@lru_cache(maxsize=1024)
def in_kustomization(kustomization: LocalKustomization) -> Slots:
    return list(dict.fromkeys(_after_build(kustomization.root, [], ())))


def _after_engine_item(slots: Slots, item: Value) -> Slots:
    """Apply `NAME=NEW:TAG` or `NAME:TAG`, which replaces the kustomization's entry for NAME."""
    old_name, _, text = str(item.data).rpartition("=")
    new = ImageReference.parse(text)
    if new is None:
        return slots
    name = old_name or new.name
    matched = [slot for slot in slots if name in (slot.position, slot.image.name)]
    result = [slot for slot in slots if slot not in matched]
    for slot in matched or [_image_slot(ImageReference(name, ""))._replace(home="engine")]:
        if new.version:
            result.append(slot._replace(image=new, home="engine", value=item))
        else:
            result.append(slot._replace(image=slot.image._replace(name=new.name)))
    return result


def _after_build(kustomization: Kustomization | None, slots: Slots, above: Sequence[str]) -> Slots:
    """The images after a build. A component starts from `slots`, and any other from none."""
    if kustomization is None or kustomization.folder in above:
        return slots
    above = (*above, kustomization.folder)
    for entry in kustomization.entries(*RESOURCE_FIELDS):
        in_file = _in_text(kustomization.files.content(entry.path))
        slots = slots + in_file + _after_build(kustomization.base(entry), [], above)
    for entry in kustomization.entries("components"):
        slots = _after_build(kustomization.base(entry), slots, above)
    for patch in kustomization.patches():
        patched = _in_text(patch.content)
        patched_names = {slot.name for slot in patched}
        slots = [slot for slot in slots if slot.name not in patched_names] + patched
    slots = [slot._replace(position=slot.image.name) for slot in slots]
    for image in kustomization.listed("images"):
        slots = _after_entry(slots, image)
    return _after_later_steps(slots, kustomization)


def _after_later_steps(slots: Slots, kustomization: Kustomization) -> Slots:
    """Apply `transformers` and `replacements`, which outrank `images`."""
    files = kustomization.files
    for transformer in kustomization.entries("transformers"):
        for document in files.documents(transformer.path):
            if entry := document.get("imageTag"):
                slots = [
                    slot if slot in slots else slot._replace(home="transformer")
                    for slot in _after_entry(slots, entry)
                ]
    for replacement in kustomization.listed("replacements"):
        in_file = files.content(kustomization.locate(text_at(replacement, "path")))
        if re.search(r"\.image\b", f"{replacement.plain()} {in_file!r}"):
            slots = [
                slot._replace(image=ImageReference(slot.image.name, UNKNOWN), home="transformer")
                for slot in slots
            ]
    return slots


def _after_entry(slots: Slots, entry: Node) -> Slots:
    """Apply one entry of `images`."""
    name, tag, digest = (text_at(entry, key) for key in ("name", "newTag", "digest"))
    version = (f":{tag}" if tag else "") + (f"@{digest}" if digest else "")
    if not any(slot.image.name == name for slot in slots):
        # It may be for an image of a remote base, or of the chart that the kustomization builds on.
        slots = [*slots, _image_slot(ImageReference(name, ""))]
    new_name = text_at(entry, "newName") or name
    return [
        slot._replace(image=ImageReference(new_name, version or slot.image.version))
        if slot.image.name == name
        else slot
        for slot in slots
    ]


def _in_text(content: bytes) -> Slots:
    """The images in objects, and in patches of either kind."""
    texts = []
    for document in readable_documents(content, ""):
        for trail, node in walk(document):
            if text_at(node, "path").endswith("/image"):
                texts.append(text_at(node, "value"))
            elif trail[-1:] == ("image",):
                texts.append(node.text)
    return [_image_slot(image) for image in map(ImageReference.parse, texts) if image]


def _image_slot(image: ImageReference) -> VersionSlot:
    return VersionSlot(image.short_name, "kustomization", image, position=image.name)
