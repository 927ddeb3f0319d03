"""The images that a deployment runs apart from its chart: in manifests, and in a kustomization."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from gitopsmith import engines
from gitopsmith.analysis.versions.images import Image, split_image
from gitopsmith.base.trees import children, find
from gitopsmith.base.yaml.nodes import text_at, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.kube.kustomization import RESOURCE_FIELDS, Kustomization
from gitopsmith.problems.documents import readable_documents
from gitopsmith.problems.secrecy.signs import scalar_text
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import LocalKustomization
from gitopsmith.resolve.images import is_image_version
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import KeyPath

UNKNOWN = "?"  # the version of an image that only a build would tell


class Use(NamedTuple):
    """`name` is alike in every environment, and `spot` tells several uses of one image apart.

    In a kustomization, the spot is the name by which an entry of its `images` finds the image.
    Where a tag has a key of its own, the image has no name, and its version no colon.
    """

    name: str
    spot: str
    image: Image
    home: Literal["manifest", "kustomization", "transformer", "engine"]
    value: Value | None = None  # that sets it, unless a kustomization does

    @property
    def version(self) -> str:
        return self.image.version.removeprefix(":")


def uses_of(deployment: Deployment) -> list[Use]:
    settings = deployment.settings
    uses = list(in_kustomization(settings.kustomization)) if settings.kustomization else []
    if settings.engine_options and not deployment.values.data:
        for item in engine_images(deployment)[1]:
            uses = _after_engine(uses, item)
    for _, body in deployment.manifests_before + deployment.manifests:
        uses += _in_object(body)
    return uses


def engine_images(deployment: Deployment) -> tuple[KeyPath, list[Value]]:
    """The engine's own list, and its path among the settings. That is empty if it has none."""
    path = engines.named(deployment.settings.engine).kustomize_images
    listed = find(deployment.settings.value, path) if path else None
    return KeyPath(path), listed.data if listed and isinstance(listed.data, list) else []


def _after_engine(uses: list[Use], item: Value) -> list[Use]:
    """`NAME=NEW:TAG` or `NAME:TAG` takes the place of the kustomization's entry for NAME."""
    old, _, text = str(item.data).rpartition("=")
    if not (new := Image.parse(text)):
        return uses
    name = old or new.name
    hit = [each for each in uses if name in (each.spot, each.image.name)]
    hit = hit or [Use(Image(name, "").short_name, name, new, "engine")]
    changed = [
        each._replace(image=new, home="engine", value=item)
        if new.version
        else each._replace(image=Image(new.name, each.image.version))
        for each in hit
    ]
    return [each for each in uses if each not in hit] + changed


@lru_cache(maxsize=4096)
def _in_object(body: Value) -> list[Use]:
    owner = f"{body.at('kind').data}/{body.at('metadata', 'name').data}"
    uses = []
    for path, leaf in body.leaves():
        spot, parent = f"{owner} {path}", find(body, path[:-1], children)
        if image := split_image(path, leaf.data):
            uses.append(Use(image.short_name, spot, image, "manifest", leaf))
        elif parent and leaf.data and is_image_version(path, [parent]):
            named = parent.at("repository").data
            name = Image(named, "").short_name if isinstance(named, str) else body.at("kind").data
            version = Image("", scalar_text(leaf))
            uses.append(Use(f"{name} {path[-1]}", spot, version, "manifest", leaf))
    return uses


@lru_cache(maxsize=1024)
def in_kustomization(kustomization: LocalKustomization) -> list[Use]:
    return list(dict.fromkeys(_built(kustomization.root, [], ())))


def _built(
    kustomization: Kustomization | None, uses: list[Use], above: tuple[str, ...]
) -> list[Use]:
    """Follow kustomize's steps. `uses` are those that a component is applied to."""
    if kustomization is None or kustomization.folder in above:
        return uses
    files, above = kustomization.files, (*above, kustomization.folder)
    for entry in kustomization.entries(*RESOURCE_FIELDS):
        uses = (
            uses
            + _in_text(files.content(entry.path))
            + _built(kustomization.base(entry), [], above)
        )
    for entry in kustomization.entries("components"):
        uses = _built(kustomization.base(entry), uses, above)
    for patch in kustomization.patches():
        patched = _in_text(patch.content)
        uses = [each for each in uses if each.name not in {x.name for x in patched}] + patched
    uses = [each._replace(spot=each.image.name) for each in uses]
    for image in kustomization.listed("images"):
        uses = list(_after_entry(uses, image))
    return _after_later_steps(uses, kustomization)


def _after_later_steps(uses: list[Use], kustomization: Kustomization) -> list[Use]:
    """They outrank `images`."""
    files = kustomization.files
    for transformer in kustomization.entries("transformers"):
        for entry in filter(None, (x.get("imageTag") for x in files.documents(transformer.path))):
            changed = _after_entry(uses, entry)
            uses = [x if x in uses else x._replace(home="transformer") for x in changed]
    for each in kustomization.listed("replacements"):
        in_file = files.content(kustomization.locate(text_at(each, "path")))
        if re.search(r"\.image\b", f"{each.plain()} {in_file!r}"):
            uses = [
                x._replace(image=Image(x.image.name, UNKNOWN), home="transformer") for x in uses
            ]
    return uses


def _after_entry(uses: list[Use], entry: Node) -> Iterator[Use]:
    name, tag, digest = (text_at(entry, key) for key in ("name", "newTag", "digest"))
    version = (f":{tag}" if tag else "") + (f"@{digest}" if digest else "")
    # It may be for an image of a remote base, or of the chart that the kustomization builds on.
    unseen = [] if any(each.image.name == name for each in uses) else [_use(Image(name, ""))]
    for each in uses + unseen:
        if each.image.name == name:
            new = Image(text_at(entry, "newName") or name, version or each.image.version)
            each = each._replace(image=new)
        yield each


def _in_text(content: bytes) -> list[Use]:
    """In objects, and in patches of either kind."""
    found = []
    for trail, node in (
        each for document in readable_documents(content, "") for each in walk(document)
    ):
        if text_at(node, "path").endswith("/image"):
            found.append(Image.parse(text_at(node, "value")))
        elif trail[-1:] == ("image",) and node.text:
            found.append(Image.parse(node.text))
    return [_use(each) for each in found if each]


def _use(image: Image) -> Use:
    return Use(image.short_name, image.name, image, "kustomization")
