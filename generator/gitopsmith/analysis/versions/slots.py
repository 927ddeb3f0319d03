"""A version slot: one place in a deployment that says which version of something runs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from gitopsmith.kube.image import ImageReference, image_under, is_image_version
from gitopsmith.problems.secrecy.signs import scalar_text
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
