"""Cluster generators as selector entries, for when the clusters themselves are not known.

The sets are expanded for a stand-in per selector. That tells what every real cluster gets only if
the sets do no more with a cluster than print its name, and no two selectors partly overlap.
"""

import re
from collections.abc import Iterator

from gitopsmith.base.trees import Map, rebuilt
from gitopsmith.base.yaml.nodes import as_go, at, list_at, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.importing import spelling
from gitopsmith.commands.importing.model import ImportedCluster, ImportedRelease
from gitopsmith.commands.importing.spelling import SpecSyntax, slug, unused
from gitopsmith.engines.argocd.behaviour import HUB_NAME
from gitopsmith.engines.argocd.scan.model import Application, ApplicationSet, ArgoScan
from gitopsmith.engines.inventory import SECRET_TYPE, LiveCluster
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import GitopsmithError

StandIns = dict[str, tuple[ImportedCluster, LiveCluster]]  # by the stand-in's name

_NOT_GENERATORS = {"elements", "template", "values"}
_STAND_IN = re.compile(r"each-[a-z0-9-]+-cluster")
_LOOKUP = re.compile(r"\{\{-? *\.?(?!metadata\.)[\w\[\]][\w.\[\]-]* *-?\}\}")


def with_star(name: str, cluster: str) -> str:
    """An Application's name with `*` for its cluster, if that is a stand-in."""
    return name.replace(cluster, "*") if _STAND_IN.fullmatch(cluster) else name


def mentions_stand_in(settings: Map) -> bool:
    return bool(_STAND_IN.search(repr(settings)))


def stand_ins_for(sets: list[ApplicationSet]) -> StandIns:
    """A stand-in for each selector, narrowest first, or none if entries would not say the same."""
    selectors: dict[Selector, None] = {}
    for app_set in sets:
        for generator in list_at(app_set.node, "spec.generators"):
            nodes = [node for trail, node in _maps_in(generator) if trail[-1:] == ("clusters",)]
            if nodes and not _only_prints_names(app_set, generator):
                return {}
            selectors |= dict.fromkeys(map(_selector_of, nodes))
    try:
        sampled = spelling.sample_labels(selectors)
    except GitopsmithError:
        return {}
    entries: StandIns = {}
    for selector, labels in sampled.items():
        taken = {HUB_NAME, *(entry.name for entry, _ in entries.values())}
        name = unused(_entry_name(selector), taken)
        stand_in = f"each-{name}-cluster"
        labels[SECRET_TYPE] = "cluster"
        server = f"https://{stand_in}:443"
        live = LiveCluster("argocd", stand_in, "", labels, {}, {}, server, stand_in)
        entry = ImportedCluster(name, {"selector": selector.as_data()})
        entries[stand_in] = entry, live
    return entries


def stand_ins_suffice(scan: ArgoScan, applications: list[Application]) -> bool:
    """Whether each cluster's name reaches only its Applications' names and Helm values."""
    names = [cluster.name for cluster in scan.clusters]
    for app in applications:
        cluster = app.destination.cluster
        if cluster not in (*names, HUB_NAME):
            return False  # a selector may match this one too
        rest = [app.destination.namespace, app.project, app.manifest["metadata"] | {"name": ""}]
        rest += [app.sync_policy, app.manifest["spec"].get("ignoreDifferences")]
        for source in app.sources:
            inline = ("values", "valuesObject", "parameters")
            rest += [source.repo, source.revision, source.path, source.chart, source.release]
            rest += [item for key, item in source.options.items() if key not in inline]
            rest += list(_fragile_texts(source.values, cluster))
        if cluster == HUB_NAME:
            rest += [app.name, *(source.values for source in app.sources)]
        elif cluster not in app.name:
            return False
        if any(name in repr(rest) for name in names):
            return False
    return True


def generalize(release: ImportedRelease, cluster: str) -> None:
    """Make a release on a stand-in cluster hold for every cluster that its selector matches."""

    def live(data: object) -> object:
        has_name = isinstance(data, str) and cluster in data
        return SpecSyntax(str(data).replace(cluster, "<< live.name >>")) if has_name else data

    release.name = with_star(release.name, cluster)
    release.values = rebuilt(release.values, live)
    if release.as_written and mentions_stand_in(release.as_written.settings):
        release.as_written = None  # `live` works only in values


def _fragile_texts(data: object, cluster: str) -> Iterator[str]:
    """The keys, and the texts that `generalize` would get wrong."""
    if isinstance(data, dict):
        yield from data
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            yield from _fragile_texts(item, cluster)
    elif isinstance(data, str) and any(mark in data for mark in ("<<", "\\", f"//{cluster}:443")):
        yield data


def _maps_in(generator: Node) -> list[tuple[tuple[str, ...], Node]]:
    """The maps that make up a generator, less its rows and templates, each with its keys."""
    maps = ((trail, node) for trail, node in walk(generator) if isinstance(node.data, dict))
    return [(trail, node) for trail, node in maps if _NOT_GENERATORS.isdisjoint(trail)]


def _only_prints_names(made_by: ApplicationSet, generator: Node) -> bool:
    """Whether a set and its generator do no more with a cluster than print its parameters."""
    texts = (node.text for _, node in walk(at(made_by.node, "spec")))
    if any("{{" in _LOOKUP.sub("", text) for text in texts):
        return False
    kinds = {trail[-1] for trail, _ in _maps_in(generator) if trail}
    filters_rows = any(
        (trail[-1:] == ("selector",) and trail[-2:-1] != ("clusters",)) or node.get("flatList")
        for trail, node in _maps_in(generator)
    )
    feeds_another = any(
        "{{" in node.text and not {"template", "values"} & set(trail)
        for trail, node in walk(generator)
    )
    return not (filters_rows or feeds_another or ("merge" in kinds and kinds & {"list", "git"}))


def _selector_of(generator: Node) -> Selector:
    terms = Selector.of(as_go(generator.get("selector"))).requirements
    return Selector(tuple(sorted({term for term in terms if term.key != SECRET_TYPE}, key=str)))


def _entry_name(selector: Selector) -> str:
    words = []
    for key, operator, values in selector.requirements:
        if operator in ("NotIn", "DoesNotExist"):
            words.append("not")
        words += sorted(values - {"true"}) or [key.rpartition("/")[2]]
    return slug("-".join(words)[:24] or "all")
