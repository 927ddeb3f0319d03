"""What Argo CD does with a source's folder. Rendering and scanning go by this.

It follows reposerver/repository/repository.go in Argo CD's source.
"""

from collections.abc import Callable, Collection
from typing import Literal

from gitopsmith.base import globs
from gitopsmith.base.yaml.nodes import is_true, map_at, texts_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.kube.kustomization import KUSTOMIZATIONS
from gitopsmith.kube.object import HELM_HOOK, MANIFEST_SUFFIXES

Tool = Literal["helm", "kustomize", "directory", "plugin"]
_TOOLS: tuple[Tool, ...] = ("helm", "kustomize", "directory", "plugin")
_SKIP_MARK = b"+argocd:skip-file-rendering"
HOOK = "argocd.argoproj.io/hook"


def is_hook(annotations: Collection[str]) -> bool:
    return HOOK in annotations or HELM_HOOK in annotations


def chosen_tools(source: Node) -> list[Tool]:
    """The tools that a source names. Argo CD drops a block that sets nothing, but `plugin`."""
    blocks = {tool: source.get(tool) for tool in _TOOLS}
    return [tool for tool, block in blocks.items() if block and (tool == "plugin" or _sets(block))]


def _sets(node: Node) -> bool:
    return any(map(_sets, map_at(node).values())) if map_at(node) else bool(node.data)


def detected_tool(names: Collection[str]) -> Tool:
    """The tool for a folder with these entries, where the source names none."""
    if any(name in names for name in KUSTOMIZATIONS):
        return "kustomize"
    return "helm" if "Chart.yaml" in names else "directory"


def is_selected(name: str, directory: Node | None) -> bool:
    """Whether a source with this `directory` block looks at the file of that name in its folder."""
    include, exclude = texts_at(directory, "include", "exclude")
    return (
        name.endswith((*MANIFEST_SUFFIXES, ".jsonnet"))
        and ("/" not in name or is_true(directory, "recurse"))
        and globs.any_choice(include or "*", name)
        and not globs.any_choice(exclude, name)
    )


def is_rendered(path: str, content: bytes, parse: Callable[[str], list[Node]]) -> bool:
    """Whether a selected file counts. `parse` gives a path's documents, or none if it cannot.

    Argo CD passes over a file that it cannot decode, unless the file looks like a manifest.
    """
    if _SKIP_MARK in content:
        return False
    quote = b'"' if path.endswith(".json") else b""
    keys = (word + quote + b":" for word in (b"apiVersion", b"kind", b"metadata"))
    if path.endswith(".jsonnet") or all(key in content for key in keys):
        return True
    documents = parse(path)
    return bool(documents) and all(document.get("kind") for document in documents)
