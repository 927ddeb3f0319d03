"""An Application's sources: where each one is, its tool, and a directory's files."""

import posixpath
import re

from gitopsmith.base.yaml.nodes import at, is_true, list_at, place_of, text_at, texts_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.behaviour import (
    chosen_tools,
    detected_tool,
    is_rendered,
    is_selected,
)
from gitopsmith.engines.argocd.scan.generators import World
from gitopsmith.engines.argocd.scan.helm import HelmValues
from gitopsmith.engines.argocd.scan.model import Application, AppSource, SourceKind, source_nodes
from gitopsmith.engines.argocd.scan.patches import patched
from gitopsmith.engines.scanning.checks import MISSING_PATH
from gitopsmith.engines.scanning.reader import RepoReader, join

_STAMP = re.compile(r"/stamps/[0-9a-f]{8}-source$")  # as gitopsmith writes it


def vote(application: Node, world: World) -> None:
    """Add the paths that an Application names to the evidence for which repo this is."""
    nodes = source_nodes(application)
    lenders = {f"${text_at(node, 'ref')}": node for node in nodes}
    for node in nodes:
        named = [] if at(node, "chart") else [(node, text_at(node, "path"), False)]
        for file in list_at(node, "helm.valueFiles"):
            ref, _, path = file.text.partition("/")
            optional = is_true(node, "helm.ignoreMissingValueFiles") or "*" in path
            named += [(lenders[ref], path, optional)] if ref in lenders else []
        for owner, path, optional in named:
            path = join(".", path)
            present = bool(world.reader.kind(path))
            if path != "." and (present or not optional):
                url, revision = text_at(owner, "repoURL"), text_at(owner, "targetRevision")
                world.ballot.add(url, revision, path, present)


def read_sources(application: Application, world: World) -> list[AppSource]:
    sources = [_source(node, application, world) for node in source_nodes(application.node)]
    for source in sources:
        if source.kind == "directory" and source.local:
            source.files = _manifests(source, world.reader)
            programs = (path for path in source.files if path.endswith(".jsonnet"))
            source.unknown += (f"{path} is Jsonnet" for path in programs)
    return sources


def read_values(application: Application, world: World) -> None:
    for source in application.sources:
        if source.kind == "helm":
            source.release = text_at(source.node, "helm.releaseName") or application.name
            HelmValues(source, application, world).read()


def _source(node: Node, application: Application, world: World) -> AppSource:
    repo, revision = texts_at(node, "repoURL", "targetRevision")
    chart, path, ref = texts_at(node, "chart", "path", "ref")
    local = not chart and world.is_home(repo, revision)
    source = AppSource(node, repo, revision, chart, path and join(".", path), ref, node, local)
    if not _has_content(source) and list_at(application.node, "spec.sources"):
        source.kind = "ref"
        return source
    folder = source.path or "."
    if local and world.reader.kind(folder) != "folder":
        message = f"the folder {path} is not in the repo, so nothing is deployed"
        place = place_of(node, "path")
        source.faults.append(MISSING_PATH.at(place, message, "correct it"))
        local = False
    elif local and _is_stamp(folder, world.reader):
        source.kind = "ref"  # it only has to exist
        return source
    elif not local and not chart:
        where = f"{repo} at {revision or 'HEAD'}"
        source.unknown.append(f"{folder} is in {where}, not in this checkout")
    if local:
        source.node = _with_overrides(node, folder, application.name, world.reader)
    source.kind = _tool(source, is_here=local, reader=world.reader)
    if source.kind == "plugin":
        source.unknown.append("a plugin makes its manifests")
    return source


def _tool(source: AppSource, *, is_here: bool, reader: RepoReader) -> SourceKind:
    """The tool that renders a source. `is_here` says that its folder is in the scanned tree."""
    if tools := chosen_tools(source.node):
        return tools[0]
    if source.chart:
        return "helm"
    return detected_tool(reader.entries(source.path or ".")) if is_here else "unknown"


def _is_stamp(folder: str, reader: RepoReader) -> bool:
    return bool(_STAMP.search(folder)) and list(reader.entries(folder)) == ["stamp"]


def _has_content(source: AppSource) -> bool:
    return bool(source.chart or source.path or (source.is_oci and not source.ref))


def _with_overrides(source: Node, folder: str, application: str, reader: RepoReader) -> Node:
    for name in (".argocd-source.yaml", f".argocd-source-{application}.yaml"):
        if name in reader.entries(folder):
            for override in reader.parse(join(folder, name)).documents[:1]:
                source = patched(source, override)
    return source


def _manifests(source: AppSource, reader: RepoReader) -> list[str]:
    folder, options = source.path or ".", at(source.node, "directory")
    paths = reader.files(folder) if is_true(options, "recurse") else reader.children(folder, "file")
    selected = (path for path in paths if is_selected(posixpath.relpath(path, folder), options))
    return [path for path in selected if is_rendered(path, reader.content(path), reader.documents)]
