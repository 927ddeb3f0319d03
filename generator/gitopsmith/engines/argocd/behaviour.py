"""How Argo CD behaves: its fixed names, what it reads in a folder, and what an AppProject allows.

Writing, rendering and scanning all go by this. The part on folders follows
reposerver/repository/repository.go in Argo CD's source.
"""

import re
from collections.abc import Callable, Collection
from typing import Literal

from gitopsmith.base import globs
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.nodes import is_true, map_at, plain_list, plain_map, text_of, texts_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.kube.kustomization import KUSTOMIZATIONS
from gitopsmith.kube.object import HELM_HOOK, MANIFEST_SUFFIXES

Tool = Literal["helm", "kustomize", "directory", "plugin"]
_TOOLS: tuple[Tool, ...] = ("helm", "kustomize", "directory", "plugin")
_SKIP_MARK = b"+argocd:skip-file-rendering"

HOOK = "argocd.argoproj.io/hook"
WAVE = "argocd.argoproj.io/sync-wave"
GENERATE_PATHS = "argocd.argoproj.io/manifest-generate-paths"
FINALIZER = "resources-finalizer.argocd.argoproj.io"
CREATE_NAMESPACE = "CreateNamespace=true"
SERVER_SIDE = "ServerSideApply=true"
HUB_NAME = "in-cluster"  # unless a cluster Secret gives it another
HUB_SERVER = "https://kubernetes.default.svc"


def is_hook(annotations: Collection[str]) -> bool:
    return HOOK in annotations or HELM_HOOK in annotations


def chosen_tools(source: Node) -> list[Tool]:
    """The tools that a source names. Argo CD drops a block that sets nothing, but `plugin`."""
    named = [tool for tool in _TOOLS if source.get(tool)]
    return [tool for tool in named if tool == "plugin" or _sets_anything(source.data[tool])]


def _sets_anything(node: Node) -> bool:
    return any(map(_sets_anything, map_at(node).values())) if map_at(node) else bool(node.data)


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


def is_server(target: str | None) -> bool:
    return "://" in (target or "")


def allows_destination(rules: Map, target: str | None, namespace: str) -> bool:
    """Whether an AppProject's `rules` allow a namespace on the cluster with this name or server.

    The spec gives a cluster's name, its server or neither. What it lacks may match any rule.
    """
    known = {"server" if is_server(target) else "name": target} if target else {}
    is_allowed = False
    for destination in _maps(rules, "destinations"):
        given = {key: text_of(destination.get(key)) for key in ("name", "server")}
        patterns = {key: pattern for key, pattern in given.items() if pattern}
        may_match = any(key not in known or _matches(patterns[key], known[key]) for key in patterns)
        pattern = text_of(destination.get("namespace"))
        if may_match and _matches(pattern, namespace):
            is_allowed = True
        elif pattern.startswith("!") and patterns.get("server") == "*":
            return False  # a denial outranks every other rule
    return is_allowed


def allows_repo(rules: Map, repo: str) -> bool:
    patterns = [canonical_url(text_of(entry)) for entry in plain_list(rules.get("sourceRepos"))]
    is_listed = any(_matches(pattern, canonical_url(repo)) for pattern in patterns)
    denials = (pattern for pattern in patterns if pattern.startswith("!"))
    return is_listed and all(_matches(denial, canonical_url(repo)) for denial in denials)


def allows_object(
    rules: Map, group: str, kind: str, name: str | None, *, namespaced: bool = False
) -> bool:
    """Whether an AppProject's `rules` allow an object. A name of None matches every entry."""

    def is_in(list_name: str) -> bool:
        return any(
            globs.crossing(text_of(entry.get("group")), group)
            and globs.crossing(text_of(entry.get("kind")), kind)
            and (name is None or globs.crossing(text_of(entry.get("name")) or "*", name))
            for entry in _maps(rules, list_name)
        )

    scope = "namespaceResource" if namespaced else "clusterResource"
    allows_all = namespaced and not _maps(rules, f"{scope}Whitelist")
    return (allows_all or is_in(f"{scope}Whitelist")) and not is_in(f"{scope}Blacklist")


def _maps(rules: Map, key: str) -> list[Map]:
    return [plain_map(entry) for entry in plain_list(rules.get(key))]


def _matches(pattern: str, text: str) -> bool:
    return globs.any_choice(pattern.removeprefix("!"), text) != pattern.startswith("!")


def canonical_url(url: str) -> str:
    return url.lower().rstrip("/").removesuffix(".git")


def sync_options(spec: Map) -> list[str]:
    """The sync options in an Application's spec, or in the `argocd` options that join it."""
    policy = plain_map(spec.get("syncPolicy"))
    return list(map(str, plain_list(policy.get("syncOptions"))))


def normalize(name: str) -> str:
    """A name as a set's `nameNormalized` has it."""
    return re.sub("[^-a-z0-9.]", "-", name.lower())[:253].strip("-.")
