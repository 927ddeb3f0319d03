"""`remove`: a service or a cluster, with every line that is there only for it."""

from collections import defaultdict

from gitopsmith.base.yaml.nodes import text_at, walk
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.mentions import Mention, cluster_mentions, dependencies, names_service
from gitopsmith.commands.edit.patch import ABSENT, Patch, without
from gitopsmith.commands.edit.proof import prove_new
from gitopsmith.commands.edit.value_edit import cluster_named, deployed, service_named
from gitopsmith.problems.problem import Problems, error, some
from gitopsmith.resolve.estate import Estate


def remove_service(draft: Draft, name: str) -> None:
    estate = draft.before
    service = service_named(estate.spec, name)
    _refuse_if_needed(estate, name)
    going = deployed(estate, service, list(estate.clusters))
    clusters = {deployment.cluster.name: None for deployment in going}
    after = draft.try_out({service.place.file.name: Patch(services=Patch({name: ABSENT}))})
    if name in after.spec.definitions:
        raise error(f"{name} comes through a merge key", service.place, "remove it by hand")
    prove_new(estate, after, estate.spec.made_by[name])
    draft.summary = f"{name} leaves {some(clusters, 12) or 'the spec'}"


def remove_cluster(draft: Draft, name: str) -> None:
    estate, spec = draft.before, draft.before.spec
    cluster, problems = cluster_named(spec, name), Problems()
    for each in estate.deployments:
        for other, given in each.waits_for.items():
            if other.cluster is cluster and each.cluster is not cluster:
                message = f"this waits for {other.service.name} of {name}"
                problems.error(message, given.place, "take it out first", **each.on)
    problems.raise_errors()
    services = some(estate.clusters[name], 12) or "no service"
    patches = _without_mentions(list(cluster_mentions(spec, name)))
    patches[cluster.place.file.name].put(("clusters", name), ABSENT)
    after = draft.try_out(patches)
    prove_new(estate, after, ())
    for service in spec.definitions.values():
        if deployed(estate, service, [name]) and not deployed(after, service, list(after.clusters)):
            help = f"run `gitopsmith remove service {service.name}`, or give it another cluster"
            draft.warnings.warn(f"{service.name} is now deployed nowhere", help=help)
    draft.summary = f"{name} loses {services}"


def _refuse_if_needed(estate: Estate, name: str) -> None:
    spec, problems = estate.spec, Problems()
    service = spec.definitions[name]
    for holder, item in dependencies(spec):
        if holder is not service and names_service(item.text or text_at(item, "name"), spec, name):
            who = holder.name if holder else "defaults"
            problems.error(f"{who} depends on {name}", item.place, "take this out first")
    own = {node for _, node in walk(service.node)}
    for node in estate.layers.compiler.references_to(spec.made_by[name]):
        if node not in own:
            problems.error(f"this refers to {name}", node.place, "take the reference out first")
    problems.raise_errors()


def _without_mentions(mentions: list[Mention]) -> dict[str, Patch]:
    """A list that is left empty stays, since without `only` a service would go everywhere."""
    by_holder = defaultdict(list)
    for each in mentions:
        by_holder[each.file, each.start, each.holder].append(each.path)
    patches: dict[str, Patch] = defaultdict(Patch)
    for (file, start, holder), paths in by_holder.items():
        for key, item in without(holder, paths).items():
            patches[file].put((*start, key), item)
    return patches
