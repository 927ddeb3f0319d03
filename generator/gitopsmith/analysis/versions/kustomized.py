"""The images of a kustomization, found by following kustomize's steps without a build."""

import re
from functools import lru_cache

from gitopsmith.analysis.versions.slots import UNKNOWN, VersionSlot
from gitopsmith.base.yaml.nodes import text_at, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.kube.image import ImageReference
from gitopsmith.kube.kustomization import RESOURCE_FIELDS, Kustomization
from gitopsmith.problems.documents import readable_documents
from gitopsmith.resolve.folders import LocalKustomization
from gitopsmith.resolve.value import Value

Slots = list[VersionSlot]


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
