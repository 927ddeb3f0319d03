"""What the page's script reads. Deployments share most of their values, so each is stored once."""

from collections import Counter

from gitopsmith.analysis.hiding import passwords_of
from gitopsmith.analysis.trace.overridden import OverrideFinder
from gitopsmith.analysis.trace.users import users_of_all
from gitopsmith.analysis.versions.gaps import standings
from gitopsmith.analysis.versions.running import version_of
from gitopsmith.base.trees import Json, Map
from gitopsmith.commands.views.report.store import Store, Table
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Cluster


def page_data(estate: Estate) -> Map:
    """A service's `cells` follow `clusters`: each is null, or its version and its root node."""
    overrides, store, services = OverrideFinder(estate), Store(), []
    spec = estate.spec
    for name in spec.services:
        passwords = passwords_of(name, estate)
        store.look_for(passwords)
        on = {each.cluster.name: each for each in estate.deployments_of(name)}
        version_on = {cluster: version_of(each) for cluster, each in on.items()}
        counted = Counter(version_on.values()).most_common()
        rank = {version: index for index, (version, _) in enumerate(counted)}
        cells = {
            cluster: (rank[version_on[cluster]], store.add(*overrides.of(each)))
            for cluster, each in on.items()
        }
        versions = [
            {"chart": chart, "image": hide(image, passwords), "count": n}
            for (chart, image), n in counted
        ]
        row = list(map(cells.get, spec.stage_of))
        marks = list(map(standings(estate, name).get, spec.stage_of))
        services.append({"name": name, "versions": versions, "cells": row, "standings": marks})
    return {
        "clusters": [_cluster(spec.clusters[name], stage) for name, stage in spec.stage_of.items()],
        "services": services,
        "nodes": [node for node, _ in store.nodes],
        "shapes": list(store.shapes),
        "sites": list(store.sites),
        "hidden": store.hidden,
        **_users(estate),
    }


def _cluster(cluster: Cluster, stage: str) -> dict[str, Json]:
    if cluster.target is None:
        reach = f"every cluster with {Selector.of(cluster.selector)}"
    else:
        reach = f"target {hide(cluster.target)}" if cluster.target != cluster.name else ""
    return {"name": cluster.name, "groups": cluster.groups, "reach": reach, "stage": stage}


def _users(estate: Estate) -> Map:
    """By shared key, each use as (service, clusters, keys). The last two number `lists`."""
    row = {name: index for index, name in enumerate(estate.spec.services)}
    column = {name: index for index, name in enumerate(estate.spec.stage_of)}
    lists: Table[tuple[int | str, ...]] = Table()
    uses = {}
    for key, users in users_of_all(estate):
        alike: dict[tuple[int, tuple[str, ...]], list[int]] = {}
        for cluster, services in users.items():
            for service, keys in services.items():
                alike.setdefault((row[service], keys), []).append(column[cluster])
        uses[str(key)] = [(at, lists[tuple(on)], lists[keys]) for (at, keys), on in alike.items()]
    return {"uses": uses, "lists": list(lists)}
