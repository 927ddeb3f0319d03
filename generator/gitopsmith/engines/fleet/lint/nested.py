"""A kustomization that deploys the files of a bundle below it, which Fleet deploys as well."""

import posixpath
from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import is_set, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint import rules
from gitopsmith.engines.fleet.lint.objects import objects_of
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import BundleDeployment, ScannedBundle
from gitopsmith.engines.scanning.reader import join
from gitopsmith.kube.kustomization import (
    RESOURCE_FIELDS,
    Kustomization,
    NamedPath,
    kustomizations_among,
)
from gitopsmith.kube.object import CLUSTER_SCOPED, WrittenObject
from gitopsmith.problems.rule import Finding

_RENAMES = ("namePrefix", "nameSuffix", "replacements", "transformers")


def check(reach: Reach) -> Iterator[Finding]:
    bundles = {(each.gitrepo, each.folder.path): each for each in reach.bundles}
    for outer in (x for variants in reach.variants.values() for x in variants if x.kustomization):
        for entry, path in _resources(outer):
            while path and path != outer.folder.path and not path.startswith(("..", "/")):
                if inner := bundles.get((outer.bundle.gitrepo, path)):
                    yield from _twice(reach, outer, inner, entry)
                    break
                path = posixpath.dirname(path)


def _kustomizations(deployment: BundleDeployment) -> list[Kustomization]:
    return kustomizations_among(deployment.reader, [file.path for file in deployment.files])


def _resources(deployment: BundleDeployment) -> Iterator[NamedPath]:
    for kustomization in _kustomizations(deployment):
        yield from kustomization.entries(*RESOURCE_FIELDS)


def _twice(
    reach: Reach, outer: BundleDeployment, inner: ScannedBundle, entry: Node
) -> Iterator[Finding]:
    if entry.file.name.startswith(f"{inner.folder.path}/"):
        return  # the entry that leads into the inner bundle is the one at fault
    named = f"{join('.', posixpath.dirname(entry.file.name), entry.text)}/"
    shared = [_shared(outer, each) for each in _beside(reach, outer, inner)]
    for each in shared[0] if shared and all(shared) else []:
        if f"{each.place.file.name}/".startswith(named):
            other = f"the bundle {inner.folder.path}"
            message = f"{other} deploys {each.kind} {each.name} too: one bundle will fail"
            mend = "remove this entry, or that folder's fleet.yaml"
            yield rules.DUPLICATE_OBJECT.at(entry.place, message, mend)
            return


def _beside(reach: Reach, outer: BundleDeployment, inner: ScannedBundle) -> list[BundleDeployment]:
    """What the inner bundle may come to on the clusters that get the outer one."""
    mine, theirs = reach.on_clusters(outer.bundle), reach.on_clusters(inner)
    if mine is not None and theirs is not None:
        both = (x for x in mine if x in theirs and mine[x].customizations == outer.customizations)
        return list(dict.fromkeys(theirs[name] for name in both))
    is_everywhere = all(each.deploys for each in inner.folder.customizations)
    return reach.variants[inner] if is_everywhere and inner.targets == outer.bundle.targets else []


def _shared(outer: BundleDeployment, inner: BundleDeployment) -> list[WrittenObject]:
    """The objects that both take from one file, and put under one name in one namespace."""
    if any(is_set(each.options, "helm.takeOwnership") for each in (outer, inner)):
        return []
    outer_documents = {kustomization.document for kustomization in _kustomizations(outer)}
    own = outer_documents ^ {kustomization.document for kustomization in _kustomizations(inner)}
    if any(is_set(node, key) for node in own for key in _RENAMES):
        return []
    theirs = {each.node for each in objects_of(inner) if each.node}
    return [
        each
        for each in objects_of(outer)
        if each.node in theirs and len(_namespaces(each, outer) | _namespaces(each, inner)) <= 1
    ]


def _namespaces(found: WrittenObject, deployment: BundleDeployment) -> set[str]:
    """Those that the object may land in."""
    if CLUSTER_SCOPED.fullmatch(found.kind):
        return set()
    if forced := text_at(deployment.options, "namespace"):
        return {forced}
    named = {text_at(each.document, "namespace") for each in _kustomizations(deployment)}
    return named - {""} or {found.namespace or deployment.namespace}
