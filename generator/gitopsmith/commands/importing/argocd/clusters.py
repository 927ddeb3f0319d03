"""Cluster generators as selector entries, for when the clusters themselves are not known.

The sets are expanded for a stand-in per selector. That tells what every real cluster gets only if
the sets do no more with a cluster than print its name, and no two selectors partly overlap.
"""

import re
from collections.abc import Iterator

from gitopsmith.base.trees import rebuilt
from gitopsmith.base.yaml.nodes import as_go, at, list_at, walk
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.importing.model import Data, ImportedCluster, Written
from gitopsmith.commands.importing.names import slug, unused
from gitopsmith.commands.importing.selectors import as_data, with_samples
from gitopsmith.engines.argocd.scan import Application, ApplicationSet, ArgoScan
from gitopsmith.engines.argocd.scan.model import HUB_NAME
from gitopsmith.engines.inventory import LiveCluster
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import GitopsmithError

_TYPE = "argocd.argoproj.io/secret-type"
_STAND_IN = re.compile(r"each-[a-z0-9-]+-cluster")
_LOOKUP = re.compile(r"\{\{-? *\.?(?!metadata\.)[\w\[\]][\w.\[\]-]* *-?\}\}")


def is_registered(cluster: LiveCluster) -> bool:
    """Whether cluster generators see it. One that is known only as a destination has no labels."""
    return _TYPE in cluster.labels


def with_star(name: str, cluster: str) -> str:
    """An Application's name as a selector entry keeps it."""
    return name.replace(cluster, "*") if _STAND_IN.fullmatch(cluster) else name


def mentions_stand_in(settings: Data) -> bool:
    return bool(_STAND_IN.search(repr(settings)))


def stand_ins(sets: list[ApplicationSet]) -> dict[str, tuple[ImportedCluster, LiveCluster]]:
    """By the stand-in's name, narrowest first. None if selector entries would not say the same."""
    selectors: dict[Selector, None] = {}
    for each in sets:
        for generator in list_at(each.node, "spec.generators"):
            found = [node for trail, node in _maps(generator) if trail[-1:] == ("clusters",)]
            if found and not _only_prints_names(each, generator):
                return {}
            selectors |= dict.fromkeys(map(_selector, found))
    try:
        sampled = with_samples(selectors)
    except GitopsmithError:
        return {}
    entries: dict[str, tuple[ImportedCluster, LiveCluster]] = {}
    for selector, labels in sampled.items():
        taken = {HUB_NAME, *(entry.name for entry, _ in entries.values())}
        name = unused(_entry_name(selector), taken)
        stand_in = f"each-{name}-cluster"
        labels[_TYPE] = "cluster"
        entries[stand_in] = (
            ImportedCluster(name, {"selector": as_data(selector)}),
            LiveCluster(
                "argocd", stand_in, "", labels, {}, {}, f"https://{stand_in}:443", stand_in
            ),
        )
    return entries


def holds_for_all(scan: ArgoScan, applications: list[Application]) -> bool:
    """Whether each cluster's name reaches only its Applications' names and Helm values."""
    names = [cluster.name for cluster in scan.clusters]
    for each in applications:
        cluster = each.destination.cluster
        if cluster not in (*names, HUB_NAME):
            return False  # a selector may match this one too
        rest = [each.destination.namespace, each.project, each.manifest["metadata"] | {"name": ""}]
        rest += [each.sync_policy, each.manifest["spec"].get("ignoreDifferences")]
        for source in each.sources:
            inline = ("values", "valuesObject", "parameters")
            rest += [source.repo, source.revision, source.path, source.chart, source.release]
            rest += [item for key, item in source.options.items() if key not in inline]
            rest += list(_fragile_texts(source.values, cluster))
        if cluster == HUB_NAME:
            rest += [each.name, *(source.values for source in each.sources)]
        elif cluster not in each.name:
            return False
        if any(name in repr(rest) for name in names):
            return False
    return True


def with_live_name(values: Data, cluster: str) -> Data:
    def live(data: object) -> object:
        has_name = isinstance(data, str) and cluster in data
        return Written(str(data).replace(cluster, "<< live.name >>")) if has_name else data

    return dict(rebuilt(values, live))


def _fragile_texts(data: object, cluster: str) -> Iterator[str]:
    """The keys, and the texts that `with_live_name` would get wrong."""
    if isinstance(data, dict | list):
        yield from data if isinstance(data, dict) else ()
        for item in data.values() if isinstance(data, dict) else data:
            yield from _fragile_texts(item, cluster)
    elif isinstance(data, str) and any(x in data for x in ("<<", "\\", f"//{cluster}:443")):
        yield data


def _maps(generator: Node) -> list[tuple[tuple[str, ...], Node]]:
    """Those that make up generators, and not their rows or templates."""
    return [
        (trail, node)
        for trail, node in walk(generator)
        if isinstance(node.data, dict) and not {"elements", "template", "values"} & set(trail)
    ]


def _only_prints_names(made_by: ApplicationSet, generator: Node) -> bool:
    texts = (node.text for _, node in walk(at(made_by.node, "spec")))
    if any("{{" in _LOOKUP.sub("", each) for each in texts):
        return False
    kinds = {trail[-1] for trail, _ in _maps(generator) if trail}
    filters_rows = any(
        (trail[-1:] == ("selector",) and trail[-2:-1] != ("clusters",)) or node.get("flatList")
        for trail, node in _maps(generator)
    )
    feeds_another = any(
        "{{" in node.text and not {"template", "values"} & set(trail)
        for trail, node in walk(generator)
    )
    return not (filters_rows or feeds_another or ("merge" in kinds and kinds & {"list", "git"}))


def _selector(generator: Node) -> Selector:
    found = Selector.of(as_go(generator.get("selector"))).requirements
    own = {each for each in found if each.key != _TYPE}
    return Selector(tuple(sorted(own, key=str)))


def _entry_name(selector: Selector) -> str:
    words = []
    for key, operator, values in selector.requirements:
        if operator in ("NotIn", "DoesNotExist"):
            words.append("not")
        words += sorted(values - {"true"}) or [key.rpartition("/")[2]]
    return slug("-".join(words)[:24] or "all")
