"""Plain Kubernetes objects, as a repo may hold them: any part can be missing or misshapen."""

from gitopsmith.importing.model import Data
from gitopsmith.resolve.objects import HELM_HOOK, hooks_in
from gitopsmith.yaml.nodes import plain_map, text_map, text_of


def metadata_of(body: Data) -> Data:
    return plain_map(body.get("metadata"))


def title(body: Data) -> str:
    """Such as `Service/web`, or `Service/shop/web`."""
    metadata = metadata_of(body)
    words = body.get("kind"), metadata.get("namespace"), metadata.get("name")
    return "/".join(filter(None, map(text_of, words)))


def helm_hooks(body: Data) -> set[str]:
    annotations = text_map(metadata_of(body).get("annotations"))
    return hooks_in(annotations[HELM_HOOK]) if HELM_HOOK in annotations else set()
