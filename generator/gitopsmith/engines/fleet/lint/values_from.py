"""A `valuesFrom` that is read too early, only once, or in the wrong place."""

import re
from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import is_set, list_at, map_at, place_of, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint.reach import Reach, objects_of
from gitopsmith.engines.fleet.scan import BundleDeployment
from gitopsmith.kube.object import WrittenObject
from gitopsmith.problems.problem import suggest
from gitopsmith.problems.rule import Finding, Rule

_KINDS = {"configMapKeyRef": "ConfigMap", "secretKeyRef": "Secret"}
_CONTENT_HASH = re.compile(r"[-._][0-9a-f]{8,}(\.ya?ml)?$")

Made = list[tuple[BundleDeployment, WrittenObject]]


def check(reach: Reach) -> Iterator[Finding]:
    deployments = [each for found in reach.by_folder.values() for each in found]
    references = [(each, *found) for each in deployments for found in _references(each)]
    if not _may_be_at_fault(deployments, [reference for *_, reference in references]):
        return
    yield from _faults(references, _makers(deployments))


def _faults(
    references: list[tuple[BundleDeployment, str, Node]], makers: dict[tuple[str, str], Made]
) -> Iterator[Finding]:
    read = {(kind, text_at(x, "name"), _searched(each, x)) for each, kind, x in references}
    # An ExternalSecret, say, makes a Secret of its own name.
    indirect = {name for kind, name in makers if kind.endswith("Secret") and kind != "Secret"}

    for deployment, kind, reference in references:
        name, namespace = text_at(reference, "name"), _searched(deployment, reference)
        namesakes = makers.get((kind, name), [])
        here = _in_namespace(namesakes, namespace)
        miss = None
        if name not in indirect and all(_is_as_written(*each) for each in namesakes):
            unread = [each for each in namesakes if (kind, name, _home(*each)) not in read]
            miss = _lacking_key(reference, here) if here else _elsewhere(reference, unread)
        yield from [miss] if miss else _timing(deployment, kind, reference, here)


def _may_be_at_fault(deployments: list[BundleDeployment], references: list[Node]) -> bool:
    """A hashed reference can only miss, and only raw bundles' objects are judged for that."""
    has_raw = any(each.mode == "raw" for each in deployments)
    return any(has_raw or not _is_hashed(each) for each in references)


def _is_hashed(reference: Node) -> bool:
    """A new hash is a change to the bundle, which does redeploy it."""
    return any(_CONTENT_HASH.search(text_at(reference, key)) for key in ("key", "name"))


def _makers(deployments: list[BundleDeployment]) -> dict[tuple[str, str], Made]:
    """By kind and name."""
    makers: dict[tuple[str, str], Made] = {}
    for maker in deployments:
        for each in objects_of(maker):
            makers.setdefault((each.kind, each.name), []).append((maker, each))
    return makers


def _in_namespace(made: Made, namespace: str) -> Made:
    """A template may put its object in any."""
    return [(x, each) for x, each in made if not each.node or _home(x, each) == namespace]


def _searched(deployment: BundleDeployment, reference: Node) -> str:
    return text_at(reference, "namespace") or deployment.namespace


def _home(maker: BundleDeployment, made: WrittenObject) -> str:
    return made.namespace or maker.namespace


def _is_as_written(maker: BundleDeployment, made: WrittenObject) -> bool:
    """Whether nothing patches it, and no annotation asks a controller to fill or copy it."""
    is_patched = maker.mode != "raw" or any(each.patches for each in maker.files)
    return bool(_keys(made)) and not is_patched and not is_set(made.node, "metadata.annotations")


def _keys(made: WrittenObject) -> list[str]:
    return [*map_at(made.node, "data"), *map_at(made.node, "stringData")]


def _key(reference: Node) -> str:
    return text_at(reference, "key") or "values.yaml"


MISSING_VALUES_FROM = Rule(
    "missing-values-from",
    "error",
    "A `valuesFrom` misses the key or namespace of an object here.",
    """It judges only the ConfigMaps and Secrets of raw bundles. It passes over one with
    annotations, because they may ask a controller to fill or copy it.""",
)


def _lacking_key(reference: Node, here: Made) -> Finding | None:
    keys = sorted({key for _, each in here for key in _keys(each)})
    if _key(reference) in keys:
        return None
    made = here[0][1]
    where = f"{made.kind} {made.name} in {made.place.file.name}"
    message = f"{where} has no key {_key(reference)}, so this bundle never installs"
    help = suggest(_key(reference), keys)
    return MISSING_VALUES_FROM.at(place_of(reference, "key"), message, help)


def _elsewhere(reference: Node, unread: Made) -> Finding | None:
    """An object of that name and key that nothing else reads is taken for the one that is meant."""
    for maker, made in unread:
        if _key(reference) in _keys(made):
            home = _home(maker, made)
            where = f"{made.place.file.name} puts {made.kind} {made.name} in the namespace {home}"
            message = f"{where}, where this does not look, so this bundle never installs"
            place = place_of(reference, "namespace")
            return MISSING_VALUES_FROM.at(place, message, f"write namespace: {home}")
    return None


OWN_VALUES_FROM = Rule(
    "own-values-from", "error", "A `valuesFrom` reads an object that its own bundle creates."
)
STALE_VALUES_FROM = Rule(
    "stale-values-from",
    "warning",
    "A `valuesFrom` reads an object that this repo changes.",
    "It reports only objects that the repo itself deploys.",
)


def _timing(
    deployment: BundleDeployment, kind: str, reference: Node, here: Made
) -> Iterator[Finding]:
    name, made = text_at(reference, "name"), {maker.folder: each for maker, each in here}
    if not _is_hashed(reference):
        if made.keys() == {deployment.folder}:
            message = f"this bundle creates {kind} {name}, so its first install cannot read it"
            help = "move the object to a bundle that this one depends on"
            yield OWN_VALUES_FROM.at(reference.place, message, help)
        elif made:
            file = min(each.place.file.name for each in made.values())
            message = f"a change to {kind} {name} in {file} does not redeploy this bundle"
            help = "end the key in a hash of its content, or use valuesFiles"
            yield STALE_VALUES_FROM.at(reference.place, message, help)


def _references(deployment: BundleDeployment) -> Iterator[tuple[str, Node]]:
    """Each with its kind, less those that Fleet copies from the management cluster."""
    copied = {text_at(each, "name") for each in list_at(deployment.options, "downstreamResources")}
    for entry in list_at(deployment.options, "helm.valuesFrom"):
        for key, reference in entry.data.items():
            name = text_at(reference, "name")
            if name and name not in copied:
                yield _KINDS[key], reference
