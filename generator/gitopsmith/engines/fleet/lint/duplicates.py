"""Names and objects that two targets or two bundles claim."""

import posixpath
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from gitopsmith.base.yaml.nodes import is_set, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint.reach import BundleReach, objects_of
from gitopsmith.engines.fleet.scan.deployments import BundleDeployment
from gitopsmith.engines.fleet.scan.model import ScannedBundle
from gitopsmith.engines.fleet.scan.targets import BundleTarget
from gitopsmith.engines.scanning.checks import installation
from gitopsmith.engines.scanning.reader import join
from gitopsmith.kube.kustomization import RESOURCE_FIELDS, Kustomization, kustomizations_among
from gitopsmith.kube.object import CLUSTER_SCOPED, WrittenObject
from gitopsmith.problems.rule import Finding, Rule

_RENAMES = ("namePrefix", "nameSuffix", "replacements", "transformers")


def check(reach: BundleReach) -> Iterator[Finding]:
    for bundle in reach.bundles:
        yield from _duplicate_target_names(reach, bundle)
    yield from _duplicate_bundle_names(reach)
    yield from _duplicate_objects(reach)
    yield from _nested_bundles(reach)


DUPLICATE_TARGET_NAME = Rule(
    "duplicate-target-name", "error", "Two targets have one name, so they share their values."
)


def _duplicate_target_names(reach: BundleReach, bundle: ScannedBundle) -> Iterator[Finding]:
    # The export shows that these give their values to a target of their name.
    lenders = {deployment.namesake for _, deployment in reach.exported[bundle]}
    deploying = [custom for custom in bundle.folder.customizations if custom.deploys]
    for custom in bundle.folder.customizations:
        if not custom.has_values:
            continue
        has_twin = any(twin.name == custom.name and twin is not custom for twin in deploying)
        lends = custom in lenders and not bundle.folder.merges_all_matches
        if has_twin or lends or _has_wider_namesake(bundle, custom.target):
            other = "another customization" if has_twin else "one of the bundle's targets"
            message = f"{other} is named {custom.name} too, and Fleet stores values by that name"
            yield DUPLICATE_TARGET_NAME.at(custom.place_of_name, message, "rename one of them")


def _has_wider_namesake(bundle: ScannedBundle, custom: BundleTarget) -> bool:
    """Whether a target has a customization's name, and clusters that no customization matches."""
    index = bundle.folder.index
    for target in bundle.targets:
        if target.name != custom.name or custom.covers(target) or index.covering(target):
            continue
        # A name and a selector may well stand for the same cluster, so those are not compared.
        both_name = target.cluster_name and custom.cluster_name
        both_select = target.cluster_selector and custom.cluster_selector
        if target.covers(custom) or both_name or both_select:
            return True
    return False


DUPLICATE_BUNDLE_NAME = Rule("duplicate-bundle-name", "error", "Two bundles have one name.")


def _duplicate_bundle_names(reach: BundleReach) -> Iterator[Finding]:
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


def _duplicate_objects(reach: BundleReach) -> Iterator[Finding]:
    owners: dict[tuple[object, ...], tuple[ScannedBundle, WrittenObject]] = {}
    for bundle in (bundle for bundle in reach.bundles if bundle.folder.files):
        for destination, deployment in _destinations(reach, bundle).items():
            for member in _owned_objects(deployment):
                identity = member.group, member.kind, deployment.namespace_of(member), member.name
                key = bundle.gitrepo, destination, identity
                owner, twin = owners.setdefault(key, (bundle, member))
                if owner is not bundle:
                    where = f"{twin.place.file.name}:{twin.place.line}"
                    message = f"{twin.kind} {twin.name} is also at {where}: one bundle will fail"
                    yield DUPLICATE_OBJECT.at(member.place, message, "deploy it from one bundle")


def _destinations(reach: BundleReach, bundle: ScannedBundle) -> Mapping[Any, BundleDeployment]:
    """What each cluster gets if those are known, or else each target if all get the same."""
    if on_clusters := reach.on_clusters(bundle):
        return on_clusters
    if not bundle.gitrepo.name or bundle.folder.customizations:
        return {}
    return {target: variant for target in bundle.targets for variant in reach.variants[bundle]}


def _owned_objects(deployment: BundleDeployment) -> list[WrittenObject]:
    """The objects whose names are certain, and which a bundle would not take from another."""
    if deployment.mode != "raw" or is_set(deployment.options, "helm.takeOwnership"):
        return []
    return [member for member in objects_of(deployment) if member.node and member.name]


def _nested_bundles(reach: BundleReach) -> Iterator[Finding]:
    """Findings for kustomizations that deploy the files of a bundle below them, as Fleet does."""
    bundles = {(bundle.gitrepo, bundle.folder.path): bundle for bundle in reach.bundles}
    for outer in chain.from_iterable(reach.variants.values()):
        if not outer.kustomization:
            continue
        resources = (built.entries(*RESOURCE_FIELDS) for built in _kustomizations(outer))
        for entry, path in chain.from_iterable(resources):
            while path and path != outer.folder.path and not path.startswith(("..", "/")):
                if inner := bundles.get((outer.bundle.gitrepo, path)):
                    yield from _deployed_twice(reach, outer, inner, entry)
                    break
                path = posixpath.dirname(path)


def _kustomizations(deployment: BundleDeployment) -> list[Kustomization]:
    return kustomizations_among(deployment.reader, [file.path for file in deployment.files])


def _deployed_twice(
    reach: BundleReach, outer: BundleDeployment, inner: ScannedBundle, entry: Node
) -> Iterator[Finding]:
    """The finding for a kustomization's `entry`, if it names an object of the inner bundle."""
    if entry.file.name.startswith(f"{inner.folder.path}/"):
        return  # the entry that leads into the inner bundle is the one at fault
    named = f"{join('.', posixpath.dirname(entry.file.name), entry.text)}/"
    clashes = [_common_objects(outer, variant) for variant in _beside(reach, outer, inner)]
    if not clashes or not all(clashes):
        return
    for member in clashes[0]:
        if f"{member.place.file.name}/".startswith(named):
            other = f"the bundle {inner.folder.path}"
            message = f"{other} deploys {member.kind} {member.name} too: one bundle will fail"
            help = "remove this entry, or that folder's fleet.yaml"
            yield DUPLICATE_OBJECT.at(entry.place, message, help)
            return


def _beside(
    reach: BundleReach, outer: BundleDeployment, inner: ScannedBundle
) -> list[BundleDeployment]:
    """What the inner bundle may come to on the clusters that get the outer one."""
    of_outer = reach.on_clusters(outer.bundle)
    of_inner = reach.on_clusters(inner)
    if of_outer is not None and of_inner is not None:
        names = (name for name in of_outer if of_outer[name].customizations == outer.customizations)
        return list(dict.fromkeys(of_inner[name] for name in names if name in of_inner))
    has_same_clusters = inner.folder.deploys_everywhere and inner.targets == outer.bundle.targets
    return reach.variants[inner] if has_same_clusters else []


def _common_objects(outer: BundleDeployment, inner: BundleDeployment) -> list[WrittenObject]:
    """The objects that both take from one file, and put under one name in one namespace."""
    if any(is_set(side.options, "helm.takeOwnership") for side in (outer, inner)):
        return []
    of_outer = {kustomization.document for kustomization in _kustomizations(outer)}
    of_inner = {kustomization.document for kustomization in _kustomizations(inner)}
    if any(is_set(document, key) for document in of_outer ^ of_inner for key in _RENAMES):
        return []
    inner_nodes = {member.node for member in objects_of(inner) if member.node}
    in_both = (member for member in objects_of(outer) if member.node in inner_nodes)
    return [member for member in in_both if len(_homes(member, outer) | _homes(member, inner)) <= 1]


def _homes(member: WrittenObject, deployment: BundleDeployment) -> set[str]:
    """The namespaces that an object may land in."""
    if CLUSTER_SCOPED.fullmatch(member.kind):
        return set()
    if forced := text_at(deployment.options, "namespace"):
        return {forced}
    named = {text_at(built.document, "namespace") for built in _kustomizations(deployment)}
    return named - {""} or {deployment.namespace_of(member)}
