"""Put a scan together: find the objects, expand the sets, then follow each source."""

import re

from gitopsmith.engines.argocd.scan.discover import declared_clusters, discover, kind_of
from gitopsmith.engines.argocd.scan.expand import application, expand
from gitopsmith.engines.argocd.scan.generators import World
from gitopsmith.engines.argocd.scan.home import Origin
from gitopsmith.engines.argocd.scan.model import Application, ApplicationSet, Scan
from gitopsmith.engines.argocd.scan.sources import read_sources, read_values, vote
from gitopsmith.engines.inventory import Inventory
from gitopsmith.engines.scanning.reader import Reader
from gitopsmith.source import Source
from gitopsmith.yaml.nodes import at, text_at, walk


def scan(source: Source | Reader, inventory: Inventory | None = None, repo: str = "") -> Scan:
    """`repo` is the URL that means this tree. Without it, the paths that exist here decide."""
    found = Scan(Reader.of(source))
    files = list(found.reader.files())
    nodes = discover(found, files)
    if not nodes:
        return found
    exported = inventory.of("argocd") if inventory else []
    found.clusters = exported or declared_clusters(found.reader)
    found.has_export = bool(exported)
    world = World(found.reader, files, found.clusters)
    found.projects = [node for node in nodes if kind_of(node) == "AppProject"]
    written = [application(x, found.clusters) for x in nodes if kind_of(x) == "Application"]

    # At first every git generator is tried on this tree, since its matches are evidence too.
    sets = [expand(node, world) for node in nodes if kind_of(node) == "ApplicationSet"]
    home = _home(written, sets, world, repo)
    world.is_home = lambda url, revision: Origin.of(url, revision) == home
    found.repo = repo or (world.ballot.urls[home] if home else "")
    found.sets = [expand(each.node, world) if _reads_git(each) else each for each in sets]

    found.applications = written + [made for each in found.sets for made in each.applications]
    _follow_sources(found, world)
    return found


def _home(
    written: list[Application], sets: list[ApplicationSet], world: World, repo: str
) -> Origin | None:
    """The repo and revision that this tree is taken to be."""
    for each in written + [made for each_set in sets for made in each_set.applications]:
        vote(each.node, world)
    for each_set in sets:
        vote(at(each_set.node, "spec.template") or each_set.node, world)
    return world.ballot.winner(repo)


def _follow_sources(found: Scan, world: World) -> None:
    """A set that makes no Application is followed as its template is written."""
    for each_set in found.sets:
        each_set.kustomized_by = found.kustomized.get(each_set.node.file.name, "")
        template = at(each_set.node, "spec.template")
        is_patched = re.search(r"source|destination", text_at(each_set.node, "spec.templatePatch"))
        if template and not each_set.applications and not is_patched:
            each_set.sketch = application(template, found.clusters)
            each_set.sketch.set_name = each_set.name
    for each in found.with_sketches:
        each.kustomized_by = found.kustomized.get(each.node.file.name, "")
        each.sources = read_sources(each, world)
    server_side = _applied_server_side(found)
    for each in found.with_sketches:
        each.keeps_nulls = _keeps_nulls(each, server_side)
        read_values(each, world)


def _applied_server_side(found: Scan) -> set[str]:
    """The files that an Application applies on the server's side."""
    parents = (each for each in found.applications if "ServerSideApply=true" in each.sync_options)
    return {path for parent in parents for source in parent.sources for path in source.files}


def _keeps_nulls(each: Application, server_side: set[str]) -> bool:
    own = each.annotation("argocd.argoproj.io/sync-options")
    is_server_side = each.node.file.name in server_side or "ServerSideApply=true" in own
    return is_server_side and not each.set_name


def _reads_git(found: ApplicationSet) -> bool:
    return any("git" in trail for trail, _ in walk(at(found.node, "spec.generators")))
