"""Plain Kubernetes objects, as a repo may hold them: any part can be missing or misshapen."""

from gitopsmith.importing.model import Data
from gitopsmith.resolve.objects import HELM_HOOK, hooks_in
from gitopsmith.yaml.nodes import text_of


def metadata_of(body: Data) -> Data:
    return body["metadata"] if isinstance(body.get("metadata"), dict) else {}


def title(body: Data) -> str:
    """Such as `Service/web`, or `Service/shop/web`."""
    metadata = metadata_of(body)
    words = body.get("kind"), metadata.get("namespace"), metadata.get("name")
    return "/".join(filter(None, map(text_of, words)))


def helm_hooks(body: Data) -> set[str]:
    annotations = metadata_of(body).get("annotations")
    if not isinstance(annotations, dict) or HELM_HOOK not in annotations:
        return set()
    return hooks_in(text_of(annotations[HELM_HOOK]))
