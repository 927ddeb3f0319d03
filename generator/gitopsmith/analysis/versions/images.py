"""References to images, and what to call them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gitopsmith.base.trees import entries
from gitopsmith.base.yaml.read import Node
from gitopsmith.resolve.images import IMAGE_KEY
from gitopsmith.resolve.value import Value

_REFERENCE = re.compile(r"([\w.-]++(?::[0-9]+(?=/))?[\w./-]*+)((?::\w[\w.+-]*)?(?:@\w+:\w+)?)")


class Image(NamedTuple):
    """`acme/api:1.2` is `acme/api` and `:1.2`."""

    name: str
    version: str

    @property
    def short_name(self) -> str:
        """Without the registry and the folders, which may be each environment's own."""
        return self.name.rpartition("/")[2]

    @property
    def tag(self) -> str:
        return self.version.partition("@")[0].removeprefix(":")

    @property
    def digest(self) -> str:
        return self.version.partition("@")[2]

    @classmethod
    def parse(cls, text: str) -> "Image | None":
        found = _REFERENCE.fullmatch(text)
        return cls(found[1], found[2]) if found else None


def image_name(parent: Node | Value | None) -> str:
    """The short name of the image that a map, or its `image`, names. Empty if it names none."""
    found = entries(parent).get("repository") or entries(parent).get("image")
    if found and isinstance(found.data, dict):
        return image_name(found)
    image = Image.parse(found.data) if found and isinstance(found.data, str) else None
    return image.short_name if image else ""


def item_name(item: Value) -> str:
    """What tells an item of a list from the others, wherever it stands."""
    name = entries(item).get("name")
    return name.data if name and isinstance(name.data, str) else image_name(item)


def split_image(path: Sequence[str], data: object) -> Image | None:
    """None unless the key names an image, and the data is a whole reference to one."""
    is_image = IMAGE_KEY.fullmatch(path[-1]) or path[-2:-1] == ("images",)
    return Image.parse(data) if is_image and isinstance(data, str) else None
