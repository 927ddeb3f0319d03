"""Names and objects that two targets or two bundles claim."""

import posixpath
from collections.abc import Iterator, Mapping

from gitopsmith.base.yaml.nodes import is_set, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint.reach import Reach, objects_of
from gitopsmith.engines.fleet.scan import BundleDeployment, ScannedBundle
from gitopsmith.engines.fleet.scan.model import Customization
from gitopsmith.engines.fleet.scan.targets import BundleTarget
from gitopsmith.engines.scanning.checks import installation
from gitopsmith.engines.scanning.reader import join
from gitopsmith.kube.kustomization import (
    RESOURCE_FIELDS,
    Kustomization,
    NamedPath,
    kustomizations_among,
)
from gitopsmith.kube.object import CLUSTER_SCOPED, WrittenObject
from gitopsmith.problems.rule import Finding, Rule

_RENAMES = ("namePrefix", "nameSuffix", "replacements", "transformers")


def check(reach: Reach) -> Iterator[Finding]:
    for bundle in reach.bundles:
        yield from _target_names(bundle, {each.namesake for _, each in reach.exported[bundle]})
    yield from _bundle_names(reach)
    yield from _shared_objects(reach)
    yield from _nested_bundles(reach)


DUPLICATE_TARGET_NAME = Rule(
    "duplicate-target-name", "error", "Two targets have one name, so they share their values."
)


def _target_names(bundle: ScannedBundle, lenders: set[Customization | None]) -> Iterator[Finding]:
    """`lenders` are known from the export to give their values to a target of their name."""
    customizations = bundle.folder.customizations
    for each in customizations:
        if not each.has_values:
            continue
        twins = [x for x in customizations if x.name == each.name and x is not each and x.deploys]
        lends = each in lenders and not bundle.folder.merges_all_matches
        if twins or lends or _has_wider_namesake(bundle, each.target):
            other = "another customization" if twins else "one of the bundle's targets"
            message = f"{other} is named {each.name} too, and Fleet stores values by that name"
            yield DUPLICATE_TARGET_NAME.at(each.place_of_name, message, "rename one of them")


def _has_wider_namesake(bundle: ScannedBundle, own: BundleTarget) -> bool:
    """A target's values go to its clusters only where no customization matches them."""
    wider = [x for x in bundle.targets if x.name == own.name and not own.covers(x)]
    return any(_reaches_more(x, own) for x in wider if not bundle.folder.covering(x))


def _reaches_more(target: BundleTarget, customization: BundleTarget) -> bool:
    """A name and a selector may well stand for the same cluster, so those are not compared."""
    return (
        target.covers(customization)
        or bool(target.cluster_name and customization.cluster_name)
        or bool(target.cluster_selector and customization.cluster_selector)
    )


DUPLICATE_BUNDLE_NAME = Rule("duplicate-bundle-name", "error", "Two bundles have one name.")


def _bundle_names(reach: Reach) -> Iterator[Finding]:
    first: dict[tuple[str, ...], ScannedBundle] = {}
    for bundle in reach.bundles:
        gitrepo = bundle.gitrepo
        if bundle.skipped or (not gitrepo.name and is_set(bundle.folder.options, "name")):
            continue  # with no GitRepo at hand, two folders may be for two installations
        key = installation(gitrepo.place), gitrepo.workspace, bundle.name
        other = first.setdefault(key, bundle)
        if other is not bundle and (other.gitrepo is gitrepo or other.gitrepo.name != gitrepo.name):
            twin = other.path if other.gitrepo is gitrepo else f"GitRepo {other.gitrepo.name}"
            message = f"{twin} also makes a bundle named {bundle.name}, and only one survives"
            yield DUPLICATE_BUNDLE_NAME.at(bundle.place, message, "set another name")


DUPLICATE_OBJECT = Rule(
    "duplicate-object",
    "error",
    "Two bundles deploy one object to a cluster.",
    "It also reports a kustomization that lists the files of a bundle below it.",
)


def _shared_objects(reach: Reach) -> Iterator[Finding]:
    owners: dict[tuple[object, ...], tuple[ScannedBundle, WrittenObject]] = {}
    for bundle in (each for each in reach.bundles if each.folder.files):
        for cluster, deployment in _destinations(reach, bundle).items():
            for identity, each in _owned_objects(deployment):
                owner, twin = owners.setdefault((bundle.gitrepo, cluster, identity), (bundle, each))
                if owner is not bundle:
                    where = f"{twin.place.file.name}:{twin.place.line}"
                    message = f"{each.kind} {each.name} is also at {where}: one bundle will fail"
                    help = "deploy it from one bundle"
                    yield DUPLICATE_OBJECT.at(each.place, message, help)


def _destinations(
    reach: Reach, bundle: ScannedBundle
) -> Mapping[str, BundleDeployment] | Mapping[BundleTarget, BundleDeployment]:
    """By cluster if those are known, else by target if all its clusters get the same."""
    if on_clusters := reach.on_clusters(bundle):
        return on_clusters
    is_uniform = bundle.gitrepo.name and not bundle.folder.customizations
    variants = reach.variants[bundle] if is_uniform else []
    return {target: each for target in bundle.targets for each in variants}


def _owned_objects(deployment: BundleDeployment) -> Iterator[tuple[tuple[str, ...], WrittenObject]]:
    if deployment.mode != "raw" or is_set(deployment.options, "helm.takeOwnership"):
        return
    forced = text_at(deployment.options, "namespace")
    for each in objects_of(deployment):
        if each.node and each.name:
            namespace = forced or each.namespace or deployment.namespace
            yield (each.group, each.kind, namespace, each.name), each


def _nested_bundles(reach: Reach) -> Iterator[Finding]:
    """A kustomization that deploys the files of a bundle below it, which Fleet deploys as well."""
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
            help = "remove this entry, or that folder's fleet.yaml"
            yield DUPLICATE_OBJECT.at(entry.place, message, help)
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
