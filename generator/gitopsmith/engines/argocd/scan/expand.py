"""An ApplicationSet's template, rendered and patched for each row."""

import re
from collections import Counter

from gitopsmith.base.trees import merge_maps
from gitopsmith.base.yaml.nodes import at, is_true, list_at, texts_at, with_data, with_entry
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.fields import field_faults, is_refused
from gitopsmith.engines.argocd.scan.generators import Generators, World, bare_generators, kinds_of
from gitopsmith.engines.argocd.scan.model import (
    HUB_NAME,
    HUB_SERVER,
    Application,
    ApplicationSet,
    Destination,
)
from gitopsmith.engines.argocd.scan.patches import TemplatePatch
from gitopsmith.engines.argocd.scan.placeholders import Filler, Frozen, Unknowable
from gitopsmith.engines.inventory import LiveCluster
from gitopsmith.problems.rule import Rule

NAME_LIMIT = 253
_FINALIZER = "resources-finalizer.argocd.argoproj.io"
_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")


INVALID_NAME = Rule(
    "invalid-name",
    "error",
    "Kubernetes refuses an Application's name.",
    "Use lowercase letters, digits, `-` and `.`; in a set, `normalize` does that.",
)


def application(node: Node, clusters: list[LiveCluster]) -> Application:
    """An Application, before its sources are looked at."""
    name, server, namespace = texts_at(at(node, "spec.destination"), "name", "server", "namespace")
    known = (cluster.name for cluster in clusters if cluster.server == server.rstrip("/"))
    cluster = name or next(known, HUB_NAME if server == HUB_SERVER else server)
    found = Application(node, Destination(name, server, namespace, cluster))
    is_valid = all(map(_LABEL.fullmatch, found.name.split("."))) and len(found.name) <= NAME_LIMIT
    if not is_valid and not at(node, "metadata.generateName"):
        message = f"{found.name or 'nothing'} is not a valid name, so the Application is refused"
        help = f"use up to {NAME_LIMIT} lowercase letters, digits, - and ."
        found.blocked = INVALID_NAME.at(found.place, message, help)
    return found


DUPLICATE_APPLICATION = Rule(
    "duplicate-application",
    "error",
    "Two Applications have one name.",
    "Checked within a set, a file, or the files that one Application deploys. Rename one.",
)


def expand(node: Node, world: World) -> ApplicationSet:
    found = ApplicationSet(node)
    found.failure = next(filter(is_refused, field_faults(node, "ApplicationSet")), None)
    if found.failure:
        return found
    try:
        for generator in list_at(node, "spec.generators"):
            found.faults += bare_generators(generator)
            for kind in kinds_of(generator):
                _generate(found, generator, kind, world)
    except Frozen as failure:
        found.failure, found.applications = failure.finding, []
    names = Counter(each.name for each in found.applications)
    for each in found.applications:
        if names[each.name] > 1 and not each.blocked:
            message = f"{names[each.name]} rows give the name {each.name}, and none is created"
            help = "put a parameter in the name that tells the rows apart"
            each.blocked = DUPLICATE_APPLICATION.at(each.place, message, help)
    return found


def _generate(found: ApplicationSet, generator: Node, kind: str, world: World) -> None:
    template = at(found.node, "spec.template") or with_data(found.node, {})
    if own := at(generator, f"{kind}.template"):
        template = _underlaid(own, template)
    host = at(found.node, "spec.templatePatch")
    filler, patch = Filler(found.node), TemplatePatch(host, found.faults) if host else None
    try:
        rows = Generators(found, world).rows(generator, kind)
        found.rows += rows
        for row in rows:
            node = _with_finalizer(filler.tree(template, row), found) if row else template
            if patch:
                node = patch.apply(filler.text(patch.host, row), node)
            made = application(node, world.clusters)
            made.set_name, made.parameters = found.name, row
            found.applications.append(made)
    except Unknowable as reason:
        found.unknown += reason.problems


def _underlaid(own: Node, base: Node) -> Node:
    """A generator's template takes from the set's whatever it leaves empty."""
    if not isinstance(own.data, dict) or not isinstance(base.data, dict):
        return own if own.data else base
    data = merge_maps(base.data, own.data, lambda lower, higher: _underlaid(higher, lower))
    data |= {key: child for key, child in own.data.items() if key == "valuesObject"}
    return with_data(own, data, base.keys | own.keys)


def _with_finalizer(node: Node, found: ApplicationSet) -> Node:
    preserves = is_true(found.node, "spec.syncPolicy.preserveResourcesOnDeletion")
    if preserves or list_at(node, "metadata.finalizers"):
        return node
    return with_entry(node, "metadata.finalizers", with_data(node, [with_data(node, _FINALIZER)]))
