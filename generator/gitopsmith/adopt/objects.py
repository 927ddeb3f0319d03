"""Plain Kubernetes objects, as a repo may hold them: any part can be missing or misshapen."""

from __future__ import annotations

from gitopsmith.adopt.model import Data
from gitopsmith.yaml.nodes import text_of

_EVENTS = ("install", "upgrade", "rollback", "delete")
# Helm leaves an object with any other hook out of a chart, such as Helm 2's `crd-install`.
KNOWN_HOOKS = {"test", "test-success", *(f"{x}-{y}" for x in ("pre", "post") for y in _EVENTS)}


def metadata_of(body: Data) -> Data:
    return body["metadata"] if isinstance(body.get("metadata"), dict) else {}


def title(body: Data) -> str:
    """Such as `Service/web`, or `Service/shop/web`."""
    metadata = metadata_of(body)
    words = body.get("kind"), metadata.get("namespace"), metadata.get("name")
    return "/".join(filter(None, map(text_of, words)))


def helm_hooks(body: Data) -> set[str]:
    annotations = metadata_of(body).get("annotations")
    if not isinstance(annotations, dict) or "helm.sh/hook" not in annotations:
        return set()
    return {each.strip().lower() for each in text_of(annotations["helm.sh/hook"]).split(",")}
