"""Put a scan together: find the objects, expand the sets, then follow each source."""

import posixpath
import re
from functools import cache

from gitopsmith.base import limits
from gitopsmith.base.yaml.nodes import at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.scan.discover import declared_clusters, discover, kind_of
from gitopsmith.engines.argocd.scan.expand import application, expand
from gitopsmith.engines.argocd.scan.generators import World, generators_of
from gitopsmith.engines.argocd.scan.home import RepoRevision
from gitopsmith.engines.argocd.scan.model import Application, ApplicationSet, ArgoScan
from gitopsmith.engines.argocd.scan.parents import Parents
from gitopsmith.engines.argocd.scan.sources import read_sources, read_values, vote
from gitopsmith.engines.inventory import Inventory, LiveCluster
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.kube.kustomization import kustomizations_among
from gitopsmith.system.source import Source

_SERVER_SIDE = "ServerSideApply=true"


def scan(
    source: Source | ExistingRepo, inventory: Inventory | None = None, repo: str = ""
) -> ArgoScan:
    """`repo` is the URL that means this tree. Without it, the paths that exist here decide."""
    reader, exported = ExistingRepo.of(source), inventory.of("argocd") if inventory else []
    return reader.once(("argocd", repr(exported), repo), _scan, reader, exported, repo)


def _scan(reader: ExistingRepo, exported: list[LiveCluster], repo: str) -> ArgoScan:
    found, files = ArgoScan(reader), reader.files()
    kustomizations = kustomizations_among(reader, files)
    written = discover(found, files, kustomizations)
    parents = Parents(found, written, kustomizations)
    starts = parents.starts()
    if wave := list(dict.fromkeys(node for nodes in starts.values() for node in nodes)):
        found.clusters, found.has_export = exported or declared_clusters(reader), bool(exported)
    world = World(reader, files, found.clusters)
    sets = _settle_home(found, wave, world, repo or reader.url)
    seen = _follow(found, parents, wave, sets, world)
    parents.finish()
    found.installations = _installations(found, starts)
    if reader.root.path:  # what lies outside the installation is not its business
        own = {node.file.name for node in seen}
        found.documents = [each for each in found.documents if each.file.name in own]
        found.unread.clear()
    return found


def _follow(
    found: ArgoScan,
    parents: Parents,
    wave: list[Node],
    sets: dict[Node, ApplicationSet],
    world: World,
) -> set[Node]:
    """Add some objects, then those that they deploy, and so on. Gives all of them."""
    seen, server_side = set(wave), set[Node]()
    for _ in range(limits.REFERENCE_CHAIN):  # a chart may make an Application of itself for ever
        applications = _add(found, wave, sets, world)
        server_side |= _applied_server_side(applications, found.reader)
        wave, sketches = [], {each.sketch for each in found.sets}
        for each in applications:
            each.keeps_nulls = _keeps_nulls(each, server_side)
            read_values(each, world)
            children = [] if each in sketches else parents.follow(each)
            wave += (node for node in children if node not in seen)
            seen.update(children)
            server_side.update(children if _SERVER_SIDE in each.sync_options else ())
    return seen


def _settle_home(
    found: ArgoScan, nodes: list[Node], world: World, repo: str
) -> dict[Node, ApplicationSet]:
    """Which repo and revision this tree is. Gives the sets whose rows do not depend on that."""
    # At first every git generator is tried on this tree, since its matches are evidence too.
    sets = [expand(node, world) for node in nodes if kind_of(node) == "ApplicationSet"]
    _count_votes(nodes, sets, world)
    named = (url for url in found.reader.remotes if world.ballot.names(url))
    home = world.ballot.winner(repo) or world.ballot.winner(next(named, ""))
    world.is_home = cache(lambda url, revision: RepoRevision.of(url, revision) == home)
    found.repo = repo or (world.ballot.urls[home] if home else "")
    return {each.node: each for each in sets if not generators_of(each.node, "git")}


def _count_votes(nodes: list[Node], sets: list[ApplicationSet], world: World) -> None:
    for node in (each for each in nodes if kind_of(each) == "Application"):
        vote(node, world)
    for each_set in sets:
        for made in each_set.applications:
            vote(made.node, world)
        vote(at(each_set.node, "spec.template") or each_set.node, world)


def _add(
    found: ArgoScan, nodes: list[Node], expanded: dict[Node, ApplicationSet], world: World
) -> list[Application]:
    """Gives the new Applications. A set that makes none is followed as its template is written."""
    found.projects += [node for node in nodes if kind_of(node) == "AppProject"]
    added = [application(x, found.clusters) for x in nodes if kind_of(x) == "Application"]
    sets = [expanded.get(x) or expand(x, world) for x in nodes if kind_of(x) == "ApplicationSet"]
    added += [made for each in sets for made in each.applications]
    found.sets += sets
    found.applications += added
    for each_set in sets:
        each_set.kustomized_by = found.kustomized.get(each_set.node.file.name, "")
        template = at(each_set.node, "spec.template")
        is_patched = re.search(r"source|destination", text_at(each_set.node, "spec.templatePatch"))
        if template and not each_set.applications and not is_patched:
            each_set.sketch = application(template, found.clusters)
            each_set.sketch.set_name = each_set.name
            added.append(each_set.sketch)
    for each in added:
        each.kustomized_by = found.kustomized.get(each.node.file.name, "")
        each.sources = read_sources(each, world)
    return added


def _installations(found: ArgoScan, starts: dict[str, list[Node]]) -> dict[str, set[Node]]:
    """A start that another leads to is none. Files that deploy no others go by their folder."""
    below: dict[Node, list[Node]] = {each.node: each.contents or [] for each in found.applications}
    for each_set in found.sets:
        below[each_set.node] = [node for x in each_set.applications for node in x.contents or ()]

    def reach(nodes: list[Node]) -> set[Node]:
        seen, pending = set(), list(nodes)
        while pending:
            if (node := pending.pop()) not in seen and kind_of(node):
                seen.add(node)
                pending += below.get(node, ())
        return seen

    reached = {start: reach(nodes) for start, nodes in starts.items()}
    installations: dict[str, set[Node]] = {}
    covered: set[Node] = set()
    for start in sorted(reached, key=lambda each: -len(reached[each])):
        if not covered.issuperset(starts[start]):
            covered |= reached[start]
            is_alone = found.reader.kind(start) == "file" and len(reached[start]) == len(
                starts[start]
            )
            key = (posixpath.dirname(start) or ".") if is_alone else start
            installations.setdefault(key, set()).update(reached[start])
    return dict(sorted(installations.items()))


def _applied_server_side(applications: list[Application], reader: ExistingRepo) -> set[Node]:
    parents = (each for each in applications if _SERVER_SIDE in each.sync_options)
    paths = [path for each in parents for source in each.sources for path in source.files]
    return set(reader.builds.written(paths))


def _keeps_nulls(each: Application, server_side: set[Node]) -> bool:
    own = each.annotation("argocd.argoproj.io/sync-options")
    is_server_side = each.node in server_side or _SERVER_SIDE in own
    return is_server_side and not each.set_name
