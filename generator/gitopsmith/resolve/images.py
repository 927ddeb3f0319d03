"""Tell which keys of values and of objects say what version of an image runs."""

import re
from collections.abc import Iterable, Sequence

from gitopsmith.base.trees import entries
from gitopsmith.base.yaml.read import Node
from gitopsmith.resolve.value import Value

IMAGE_KEY = re.compile(r"(.*[_.-])?images?|.*Images?")
_VERSION_KEY = re.compile(r".*image[_-]?(tag|digest)", re.IGNORECASE)
_NAMING_KEYS = ("repository", "registry", "image")


def is_image_version(path: Sequence[str], parents: Iterable[Node | Value | None]) -> bool:
    """`image.tag`, `images.api.digest`, `imageTag`, or a `tag` beside a `repository`."""
    if path[-1] == "version":
        return any(map(IMAGE_KEY.fullmatch, path[-2:-1]))
    if path[-1] not in ("tag", "digest"):
        return bool(_VERSION_KEY.fullmatch(path[-1]))
    if any(map(IMAGE_KEY.fullmatch, path[-2:-1])) or tuple(path[-3:-2]) == ("images",):
        return True
    return any(map(names_an_image, parents))


def names_an_image(parent: Node | Value | None) -> bool:
    """Whether a map has a key such as `repository`, which says what image it is about."""
    naming = map(entries(parent).get, _NAMING_KEYS)
    return any(item and isinstance(item.data, str) for item in naming)


def is_image_parameter(key: str, parent: Node | Value) -> bool:
    """Whether this is the `value` of an item such as `{name: image.tag, value: 1.2}`."""
    name = entries(parent).get("name")
    if key != "value" or name is None or not isinstance(name.data, str):
        return False
    return is_image_version(name.data.split("."), [])


def may_hold_image_version(key: str) -> bool:
    """A quick test, by the key alone. It is true of every image version and image parameter."""
    return key.lower().endswith(("tag", "digest", "version", "value"))
