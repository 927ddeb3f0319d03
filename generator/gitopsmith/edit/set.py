"""`set`: give some of a service's settings new values."""

from __future__ import annotations

from collections.abc import Sequence

from gitopsmith.edit.assignments import parse_all, setting_shape
from gitopsmith.edit.draft import Draft
from gitopsmith.edit.keys import value_at, whole
from gitopsmith.edit.settle import Wish, members, service_named, settle
from gitopsmith.errors import error


def set_values(draft: Draft, name: str, arguments: Sequence[str], on: Sequence[str]) -> None:
    estate = draft.before
    service, assignments = service_named(estate.spec, name), parse_all(arguments)
    everywhere, wishes = estate.deployments_of(name), []
    if "" in on:
        raise error("--on is empty", help="name a group or a cluster, or leave it out")
    for layer in dict.fromkeys(on or [""]):
        clusters = members(estate.spec, layer)
        if layer and not clusters:
            raise error(f"no cluster is in the group {layer}", estate.spec.groups[layer].place)
        here = [estate.clusters[each][name] for each in clusters if name in estate.clusters[each]]
        for assignment in assignments:
            path = assignment.path
            # A key that is new here takes the type that it has on other clusters.
            known = here if any(value_at(each, path) for each in here) else everywhere
            data = assignment.data(map(whole, known), setting_shape(path))
            wishes.append(Wish(service, layer, clusters, path, data))
    settle(draft, wishes)
