"""A version slot: one place in a deployment that says which version of something runs.

Those of a kustomization are found by following kustomize's steps, without a build.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from gitopsmith.base.yaml.nodes import text_at, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.kube.image import ImageReference, image_under, is_image_version
from gitopsmith.kube.kustomization import RESOURCE_FIELDS, Kustomization
from gitopsmith.problems.documents import readable_documents
from gitopsmith.problems.secrecy.signs import scalar_text
from gitopsmith.resolve.folders import LocalKustomization
from gitopsmith.resolve.value import Value

UNKNOWN = "?"  # the version of an image that only a build would tell

# What sets a version. `remote` is a kustomization's remote base, or a chart that an engine's own
# options name. `engine` is the engine's own list of images for kustomize.
Home = Literal["chart", "values", "remote", "manifest", "kustomization", "transformer", "engine"]


class VersionSlot(NamedTuple):
    """Slots of two deployments are about the same thing if they have the same `label`.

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
        """Empty where the chart's default runs."""
        return self.image.version.removeprefix(":")

    @property
    def is_in_object(self) -> bool:
        """Whether it is an image of a manifest or of what a kustomization builds."""
        return self.home not in ("chart", "values", "remote")

    @property
    def label(self) -> str:
        """What a message calls it, such as `values.image.tag` or `the image api`."""
        return f"the image {self.name}" if self.is_in_object else self.name


Slots = list[VersionSlot]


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


@lru_cache(maxsize=1024)
def in_kustomization(kustomization: LocalKustomization) -> Slots:
    return list(dict.fromkeys(_built(kustomization.root, [], ())))


def after_engine_item(slots: Slots, item: Value) -> Slots:
    """Apply `NAME=NEW:TAG` or `NAME:TAG`, which replaces the kustomization's entry for NAME."""
    old_name, _, text = str(item.data).rpartition("=")
    new = ImageReference.parse(text)
    if new is None:
        return slots
    name = old_name or new.name
    matched = [slot for slot in slots if name in (slot.position, slot.image.name)]
    result = [slot for slot in slots if slot not in matched]
    for slot in matched or [_slot(ImageReference(name, ""))._replace(home="engine")]:
        if new.version:
            result.append(slot._replace(image=new, home="engine", value=item))
        else:
            result.append(slot._replace(image=slot.image._replace(name=new.name)))
    return result


def _built(kustomization: Kustomization | None, slots: Slots, above: tuple[str, ...]) -> Slots:
    """The images after a build. A component starts from `slots`, and any other from none."""
    if kustomization is None or kustomization.folder in above:
        return slots
    above = (*above, kustomization.folder)
    for entry in kustomization.entries(*RESOURCE_FIELDS):
        in_file = _in_text(kustomization.files.content(entry.path))
        slots = slots + in_file + _built(kustomization.base(entry), [], above)
    for entry in kustomization.entries("components"):
        slots = _built(kustomization.base(entry), slots, above)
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
        slots = [*slots, _slot(ImageReference(name, ""))]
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
    return [_slot(image) for image in map(ImageReference.parse, texts) if image]


def _slot(image: ImageReference) -> VersionSlot:
    return VersionSlot(image.short_name, "kustomization", image, position=image.name)
