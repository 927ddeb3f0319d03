"""A `valuesFrom` that is read too early, or only once."""

import re
from collections.abc import Iterator

from gitopsmith.engines.fleet.lint import rules
from gitopsmith.engines.fleet.lint.objects import objects_of
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import Deployment
from gitopsmith.engines.objects import Object
from gitopsmith.engines.scanning.rules import Finding
from gitopsmith.yaml.nodes import list_at, text_at
from gitopsmith.yaml.read import Node

_KINDS = {"configMapKeyRef": "ConfigMap", "secretKeyRef": "Secret"}
_CONTENT_HASH = re.compile(r"[-._][0-9a-f]{8,}(\.ya?ml)?$")


def check(reach: Reach) -> Iterator[Finding]:
    deployments = [each for found in reach.by_folder.values() for each in found]
    references = [(each, *found) for each in deployments for found in _references(each)]
    if not references:
        return
    makers: dict[tuple[str, str], list[tuple[Deployment, Object]]] = {}
    for maker in deployments:
        for each in objects_of(maker):
            makers.setdefault((each.kind, each.name), []).append((maker, each))

    for deployment, kind, reference in references:
        name = text_at(reference, "name")
        namespace = text_at(reference, "namespace") or deployment.namespace
        made = {
            maker.folder: each
            for maker, each in makers.get((kind, name), [])
            if not each.node or (each.namespace or maker.namespace) == namespace
        }
        if made.keys() == {deployment.folder}:
            message = f"this bundle creates {kind} {name}, so its first install cannot read it"
            mend = "move the object to a bundle that this one depends on"
            yield rules.OWN_VALUES_FROM.at(reference.place, message, mend)
        elif made:
            file = min(each.place.file.name for each in made.values())
            message = f"a change to {kind} {name} in {file} does not redeploy this bundle"
            mend = "end the key in a hash of its content, or use valuesFiles"
            yield rules.STALE_VALUES_FROM.at(reference.place, message, mend)


def _references(deployment: Deployment) -> Iterator[tuple[str, Node]]:
    """Each with its kind, less those whose change does redeploy: the hashed and the copied."""
    copied = {text_at(each, "name") for each in list_at(deployment.options, "downstreamResources")}
    for entry in list_at(deployment.options, "helm.valuesFrom"):
        for key, reference in entry.data.items():
            name = text_at(reference, "name")
            is_hashed = any(map(_CONTENT_HASH.search, (text_at(reference, "key"), name)))
            if name and not is_hashed and name not in copied:
                yield _KINDS[key], reference
