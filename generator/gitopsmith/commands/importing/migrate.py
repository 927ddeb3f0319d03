"""The outline of a repo, for the other engine."""

import re
from collections.abc import Iterator
from dataclasses import replace

from gitopsmith import engines
from gitopsmith.commands.importing import proof
from gitopsmith.commands.importing.model import (
    Data,
    ImportedCluster,
    ImportedRelease,
    Observed,
    Outline,
    Skipped,
)
from gitopsmith.commands.importing.objects import metadata_of
from gitopsmith.engines.inventory import Inventory, LiveCluster
from gitopsmith.problems.problem import error

_HUBS = {"fleet": "local", "argocd": "in-cluster"}
_ABSENCES = (None, ["CreateNamespace=false"])  # they only take back a generated option
_HARMLESS = ("labels", "annotations", "metadata", "project")  # of the bundle or Application itself
_OCI_SPELLING = "source.repoURL"  # `chart` has the same address
_ARGO_CD_ONLY = re.compile(r"argocd\.argoproj\.io/(?:hook|sync-wave|sync-options)(?![\w-])")
_LOOKUP = re.compile(rb"\{\{[^{}]*\blookup +[\"$.(]")


def less_remainders(outline: Outline) -> Outline:
    """They are mostly the old engine's own objects."""
    names = [each.name for each in outline.remainders]
    why = "it would hold what an old root deploys besides Applications"
    skipped = outline.skipped + [Skipped(name, why) for name in names]
    units = [each for each in outline.units if each.name not in names]
    idle = {each.entry for each in outline.units} - {each.entry for each in units}
    entries = [each for each in outline.entries if each.name not in idle]
    return replace(outline, entries=entries, units=units, skipped=skipped, remainders=[])


def migrated(
    outline: Outline, observed: list[Observed], old: str, new: str
) -> tuple[Outline, list[Observed]]:
    """Also gives what was observed, under the clusters' new names."""
    known = outline.inventory.clusters
    if len({each.name for each in known}) < len(known):  # they would become one cluster
        help = "import one workspace at a time, with --gitrepo WORKSPACE/NAME"
        raise error("two workspaces have a cluster of the same name", help=help)
    entries, names = _entries(outline.entries, old, new)
    clusters = (_cluster(x, names.get(x.name, x.name), new) for x in known)
    project = {x: outline.project[x] for x in ("name", "repo", "branch") if x in outline.project}
    if project.get("branch") == "HEAD":  # Fleet would take it for a branch's name
        del project["branch"]
    gitrepo = outline.project.get("fleet", {}).get("gitRepo", {})
    lost = [key for key in gitrepo if key != "paused"]
    title = engines.named(new).title
    register = f"Register each cluster with {title}, under the spec's name or labels."
    return Outline(
        project | {"engine": new},
        Inventory(tuple(clusters)),
        entries,
        [_unit(each, old, new, bool(gitrepo.get("paused"))) for each in outline.units],
        notes=outline.notes + [f"the GitRepo's {key} does not carry over" for key in lost],
        precautions=[register, *outline.letting_go],
        steps=[f"Start {title} on the repo:\nkubectl apply -f deploy/bootstrap/"],
        regenerates=outline.regenerates,
    ), [replace(each, cluster=names.get(each.cluster, each.cluster)) for each in observed]


def _entries(
    old_entries: list[ImportedCluster], old: str, new: str
) -> tuple[list[ImportedCluster], dict[str, str]]:
    """The cluster entries for the new engine, and each cluster's new name by its old one."""
    names = {_HUBS[old]: _HUBS[new]}
    entries = []
    for entry in old_entries:
        if "selector" in entry.keys:
            keys: Data = {"selector": entry.keys["selector"]}
        else:
            target = entry.keys.get("target", entry.name)
            # A server's URL and Rancher's c-xxxxx mean nothing to the other engine.
            is_internal = "://" in target or target.startswith("c-")
            target = names.setdefault(target, entry.name if is_internal else target)
            keys = {"target": target} if target != entry.name else {}
        entries.append(ImportedCluster(entry.name, keys, entry.labels))
    return entries, names


def compare(old: list[Observed], new: list[Observed]) -> Iterator[tuple[Observed, list[str]]]:
    """Engines share no names and no options, so a unit is paired with the one most like it."""
    left: dict[tuple[str, str], list[Observed]] = {}
    for each in new:
        left.setdefault((each.cluster, each.namespace), []).append(each)
    for each in old:
        others = left.get((each.cluster, each.namespace or "default"), [])
        tried = []
        for other in others:
            release = other.release if each.chart is not None else each.release
            alike = replace(other, release=release, options=each.options, after=each.after)
            tried.append(proof.differences(replace(each, written={}), alike))
            if not tried[-1]:
                break
        if tried:
            del others[tried.index(min(tried, key=len))]
        yield each, [*min(tried, key=len, default=[proof.GONE]), *_read_otherwise(each)]
    yield from ((each, [proof.ADDED]) for others in left.values() for each in others)


def _read_otherwise(old: Observed) -> Iterator[str]:
    """What the other engine is given just the same, but takes in another way."""
    # Argo CD orders by rank, which does not say what a service needs.
    if re.search("sync-wave|RollingSync", repr(old.options)):
        yield "its place in the order does not carry over: write dependsOn"
    if "project" in old.options:  # an Application
        for annotation in sorted(set(_ARGO_CD_ONLY.findall(repr([old.objects, old.files])))):
            yield f"Fleet ignores the annotation {annotation}"
    if any(map(_LOOKUP.search, old.files.values())):
        yield "its chart calls lookup, which finds objects on Fleet and none on Argo CD"
    if "namespace" in old.options:
        own = {metadata_of(body).get("namespace") or old.namespace for body in old.objects}
        if own != {old.namespace}:
            yield f"an object that names a namespace is no longer forced into {old.namespace}"


def _unit(unit: ImportedRelease, old: str, new: str, is_paused: bool) -> ImportedRelease:
    settings = {key: value for key, value in unit.settings.items() if key != old}
    if new == "fleet":  # Helm refuses objects that it did not install
        settings["sync"] = settings.get("sync", {}) | {"takeOwnership": True}
    if is_paused:
        settings["sync"] = settings.get("sync", {}) | {"auto": False}
    settings.pop("names", None)
    if unit.objects:
        settings.pop("release", None)
    lost = [f"{old}.{key} does not carry over" for key in _own_options(unit.settings.get(old, {}))]
    parts = {kind: each._replace(name="") for kind, each in unit.parts.items()}
    caveats = unit.caveats + lost + (_drop_what_fleet_refuses(settings) if new == "fleet" else [])
    return replace(unit, name="", settings=settings, caveats=caveats, parts=parts, as_written=None)


def _drop_what_fleet_refuses(settings: Data) -> list[str]:
    """Take out the settings that Fleet cannot honour. Gives a difference for each."""
    differences = []
    if settings["sync"].pop("prune", True) is False:
        differences.append("Fleet always prunes: it deletes an object that leaves the service")
    is_remote = settings.get("chart", {}).keys() != {"path"}
    if is_remote and settings.pop("skipCrds", False):
        differences.append("Fleet cannot skip the CRDs of a remote chart, and installs them")
    return differences


def _own_options(options: Data) -> Iterator[str]:
    """Those with an effect. A forced namespace has one only on some objects."""
    for key, value in options.items():
        if key in (*_HARMLESS, "namespace"):
            continue
        if isinstance(value, dict) and value:
            names = (f"{key}.{inner}" for inner, item in value.items() if item not in _ABSENCES)
            yield from (name for name in names if name != _OCI_SPELLING)
        else:
            yield key


def _cluster(cluster: LiveCluster, name: str, engine: str) -> LiveCluster:
    workspace = "fleet-local" if name == "local" else "fleet-default"
    namespace = workspace if engine == "fleet" else "argocd"
    labels = dict(cluster.labels) or {"stand-in": "sample"}
    labels |= {"argocd.argoproj.io/secret-type": "cluster"} if engine == "argocd" else {}
    server = "https://kubernetes.default.svc" if name == "in-cluster" else f"https://{name}"
    return LiveCluster(engine, name, namespace, labels, cluster.annotations, server=server)
