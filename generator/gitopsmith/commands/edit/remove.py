"""`remove`: a service or a cluster, with every line that is there only for it."""

from collections import defaultdict

from gitopsmith.base.yaml.nodes import text_at, walk
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.mentions import cluster_mentions, dependencies, names_service
from gitopsmith.commands.edit.patch import ABSENT, Patch, without
from gitopsmith.commands.edit.proof import prove_others_unchanged
from gitopsmith.commands.edit.value_edit import cluster_named, deployed, service_named
from gitopsmith.problems.problem import Problems, error, some
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Spec


def remove_service(draft: Draft, name: str) -> None:
    estate = draft.before
    service = service_named(estate.spec, name)
    _refuse_if_needed(estate, name)
    going = deployed(estate, service, estate.clusters)
    clusters = {deployment.cluster.name: None for deployment in going}
    after = draft.try_out({service.place.file.name: Patch(services=Patch({name: ABSENT}))})
    if name in after.spec.definitions:
        raise error(f"{name} comes through a merge key", service.place, "remove it by hand")
    prove_others_unchanged(draft, estate.spec.made_by[name])
    draft.summary = f"{name} leaves {some(clusters, 12) or 'the spec'}"


def remove_cluster(draft: Draft, name: str) -> None:
    estate, spec = draft.before, draft.before.spec
    cluster = cluster_named(spec, name)
    problems = Problems()
    for deployment in estate.deployments:
        for awaited, depends_on in deployment.waits_for.items():
            if awaited.cluster is cluster and deployment.cluster is not cluster:
                message = f"this waits for {awaited.service.name} of {name}"
                problems.error(message, depends_on.place, "take it out first", **deployment.on)
    problems.raise_errors()
    patches = _without_mentions(spec, name)
    patches[cluster.place.file.name].put(("clusters", name), ABSENT)
    after = draft.try_out(patches)
    prove_others_unchanged(draft, ())
    for service in spec.definitions.values():
        if deployed(estate, service, [name]) and not deployed(after, service, after.clusters):
            help = f"run `gitopsmith remove service {service.name}`, or give it another cluster"
            draft.warnings.warn(f"{service.name} is now deployed nowhere", help=help)
    draft.summary = f"{name} loses {some(estate.clusters[name], 12) or 'no service'}"


def _refuse_if_needed(estate: Estate, name: str) -> None:
    """Raise if another service depends on this one, or refers to it."""
    spec = estate.spec
    problems = Problems()
    service = spec.definitions[name]
    for holder, item in dependencies(spec):
        if holder is not service and names_service(item.text or text_at(item, "name"), spec, name):
            who = holder.name if holder else "defaults"
            problems.error(f"{who} depends on {name}", item.place, "take this out first")
    nodes_of_service = {node for _, node in walk(service.node)}
    for node in estate.layers.compiler.references_to(spec.made_by[name]):
        if node not in nodes_of_service:
            problems.error(f"this refers to {name}", node.place, "take the reference out first")
    problems.raise_errors()


def _without_mentions(spec: Spec, cluster: str) -> dict[str, Patch]:
    """The changes that take a cluster's name out of lists and overrides, by file.

    A list that is left empty stays, since without `only` a service would go everywhere.
    """
    patches: dict[str, Patch] = defaultdict(Patch)
    for file, path_in_file, holder, mentions in cluster_mentions(spec, cluster):
        for key, change in without(holder, list(mentions)).items():
            patches[file].put((*path_in_file, key), change)
    return patches
