"""What a reference to an image is, and which keys of values and objects name one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gitopsmith.base.patterns import lazy_pattern
from gitopsmith.base.trees import entries
from gitopsmith.base.yaml.read import Located

_REFERENCE = lazy_pattern(r"([\w.-]++(?::[0-9]+(?=/))?[\w./-]*+)((?::\w[\w.+-]*)?(?:@\w+:\w+)?)")
_IMAGE_KEY = lazy_pattern(r"(.*[_.-])?images?|.*Images?")
_VERSION_KEY = lazy_pattern(r".*image[_-]?(tag|digest)", re.IGNORECASE)
_NAMING_KEYS = ("repository", "registry", "image")


class ImageReference(NamedTuple):
    """`acme/api:1.2` is `acme/api` and `:1.2`."""

    name: str
    version: str

    def __str__(self) -> str:
        return self.name + self.version

    @classmethod
    def parse(cls, data: object) -> ImageReference | None:
        """The reference that a text is as a whole. None for any other data."""
        match = _REFERENCE.fullmatch(data) if isinstance(data, str) else None
        return cls(match[1], match[2]) if match else None

    @property
    def short_name(self) -> str:
        """The name without the registry and the folders, which may be each environment's own."""
        return self.name.rpartition("/")[2]

    @property
    def tag(self) -> str:
        return self.version.partition("@")[0].removeprefix(":")

    @property
    def digest(self) -> str:
        return self.version.partition("@")[2]


def image_under(path: Sequence[str], data: object) -> ImageReference | None:
    """The data as a reference, if it is one and its key, such as `image`, says so."""
    is_image_key = _IMAGE_KEY.fullmatch(path[-1]) or path[-2:-1] == ("images",)
    return ImageReference.parse(data) if is_image_key else None


def image_name(parent: Located | None) -> str:
    """The short name of the image that a map, or its `image`, names. Empty if it names none."""
    naming = entries(parent).get("repository") or entries(parent).get("image")
    if naming is None:
        return ""
    if isinstance(naming.data, dict):
        return image_name(naming)
    image = ImageReference.parse(naming.data)
    return image.short_name if image else ""


def item_name(item: Located) -> str:
    """The name of a list's item, or else of its image: what finds it wherever it stands."""
    name = entries(item).get("name")
    return name.data if name and isinstance(name.data, str) else image_name(item)


def digest_key(tag_key: str) -> str:
    """The key of the digest that outranks a tag: `imageDigest` for `imageTag`."""
    return re.sub("Tag$", "Digest", re.sub("(tag|version)$", "digest", tag_key))


def is_image_version(path: Sequence[str], parents: Iterable[Located | None]) -> bool:
    """`image.tag`, `images.api.digest`, `imageTag`, or a `tag` beside a `repository`."""
    if path[-1] == "version":
        return any(map(_IMAGE_KEY.fullmatch, path[-2:-1]))
    if path[-1] not in ("tag", "digest"):
        return bool(_VERSION_KEY.fullmatch(path[-1]))
    if any(map(_IMAGE_KEY.fullmatch, path[-2:-1])) or tuple(path[-3:-2]) == ("images",):
        return True
    return any(map(names_an_image, parents))


def names_an_image(parent: Located | None) -> bool:
    """Whether a map has a key such as `repository`, which says what image it is about."""
    naming = map(entries(parent).get, _NAMING_KEYS)
    return any(item and isinstance(item.data, str) for item in naming)


def is_image_parameter(key: str, parent: Located) -> bool:
    """Whether this is the `value` of an item such as `{name: image.tag, value: 1.2}`."""
    name = entries(parent).get("name")
    if key != "value" or name is None or not isinstance(name.data, str):
        return False
    return is_image_version(name.data.split("."), [])


def may_hold_image_version(key: str) -> bool:
    """A quick test, by the key alone. It is true of every image version and image parameter."""
    return key.lower().endswith(("tag", "digest", "version", "value"))
