"""Targets and customizations that match nothing, and names or objects that collide."""

import re
from collections.abc import Iterator, Mapping

from gitopsmith.base.yaml.nodes import is_set, list_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint import rules
from gitopsmith.engines.fleet.lint.objects import objects_of
from gitopsmith.engines.fleet.lint.options import one_of
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import BundleDeployment, GitRepo, ScannedBundle
from gitopsmith.engines.fleet.scan.model import BundleFolder, Customization
from gitopsmith.engines.fleet.scan.targets import BundleTarget
from gitopsmith.engines.scanning.checks import installation
from gitopsmith.kube.object import WrittenObject
from gitopsmith.kube.selector import OPERATORS
from gitopsmith.problems.rule import Finding

_NO_CRITERIA = "add clusterName or clusterSelector; `clusterSelector: {}` matches all"


def check(reach: Reach) -> Iterator[Finding]:
    for gitrepo in reach.scan.gitrepos:
        yield from _gitrepo_targets(reach, gitrepo)
    for folder in reach.by_folder:
        yield from _unreachable(folder)
        yield from _empty(list_at(folder.options, "overrideTargets"))
        for key in ("targets", "targetCustomizations", "overrideTargets", "dependsOn"):
            yield from _selectors(list_at(folder.options, key))
    for bundle in reach.bundles:
        yield from _target_names(bundle, {each.namesake for _, each in reach.exported[bundle]})
    yield from _bundle_names(reach)
    yield from _shared_objects(reach)


def _selectors(entries: list[Node]) -> Iterator[Finding]:
    for entry in entries:
        for key in ("clusterSelector", "clusterGroupSelector", "selector"):
            for expression in list_at(entry.get(key), "matchExpressions"):
                yield from _expression(expression)


def _expression(expression: Node) -> Iterator[Finding]:
    yield from one_of(expression.get("operator"), OPERATORS, "operator")
    operator, has_values = text_at(expression, "operator"), is_set(expression, "values")
    if operator in OPERATORS and has_values != (operator in ("In", "NotIn")):
        verb = "takes no" if has_values else "needs"
        message = f"{operator} {verb} values, so the selector fails"
        mend = "In and NotIn take values; Exists and DoesNotExist take none"
        yield rules.INVALID_VALUE.at(expression.place, message, mend)


def _gitrepo_targets(reach: Reach, gitrepo: GitRepo) -> Iterator[Finding]:
    entries = list_at(gitrepo.spec, "targets")
    yield from _selectors(entries)
    bundles = reach.scan.bundles_of(gitrepo)
    if not all(bundle.folder.options.get("overrideTargets") for bundle in bundles):
        yield from _empty(entries)


def _empty(entries: list[Node]) -> Iterator[Finding]:
    for entry in entries:
        if BundleTarget.of(entry).is_empty:
            message = "this target matches no cluster: a name selects nothing"
            yield rules.EMPTY_TARGET.at(entry.place, message, _NO_CRITERIA)


def _unreachable(folder: BundleFolder) -> Iterator[Finding]:
    for each in folder.customizations:
        if each.target.is_empty:
            message = f"{each.name} matches no cluster: a name selects nothing"
            yield rules.UNREACHABLE_CUSTOMIZATION.at(each.options.place, message, _NO_CRITERIA)
        elif not folder.merges_all_matches and (winner := folder.covering(each.target)[0]) != each:
            message = f"{each.name} never wins: {winner.name} matches all its clusters first"
            mend = f"move it above {winner.name}, and repeat what it needs of that one"
            yield rules.UNREACHABLE_CUSTOMIZATION.at(each.options.place, message, mend)


def _target_names(bundle: ScannedBundle, lenders: set[Customization | None]) -> Iterator[Finding]:
    """`lenders` are known from the export to give their values to a target of their name."""
    customizations = bundle.folder.customizations
    for each in customizations:
        if not any(layer.values.data for layer in each.layers):
            continue
        place = (each.options.get("name") or each.options).place
        if not re.fullmatch(r"[\w.-]+", each.name, re.ASCII):
            message = f"{each.name} becomes the key of a Secret, and is refused as one"
            yield rules.INVALID_VALUE.at(place, message, "use letters, digits, dots and dashes")
        twins = [x for x in customizations if x.name == each.name and x is not each and x.deploys]
        lends = each in lenders and not bundle.folder.merges_all_matches
        if twins or lends or _has_wider_namesake(bundle, each.target):
            other = "another customization" if twins else "one of the bundle's targets"
            message = f"{other} is named {each.name} too, and Fleet stores values by that name"
            yield rules.DUPLICATE_TARGET_NAME.at(place, message, "rename one of them")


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
            yield rules.DUPLICATE_BUNDLE_NAME.at(bundle.place, message, "set another name")


def _shared_objects(reach: Reach) -> Iterator[Finding]:
    owners: dict[tuple[object, ...], tuple[ScannedBundle, WrittenObject]] = {}
    for bundle in (each for each in reach.bundles if each.folder.files):
        for cluster, deployment in _destinations(reach, bundle).items():
            for identity, each in _owned_objects(deployment):
                owner, twin = owners.setdefault((bundle.gitrepo, cluster, identity), (bundle, each))
                if owner is not bundle:
                    where = f"{twin.place.file.name}:{twin.place.line}"
                    message = f"{each.kind} {each.name} is also at {where}: one bundle will fail"
                    mend = "deploy it from one bundle"
                    yield rules.DUPLICATE_OBJECT.at(each.place, message, mend)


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
            group = text_at(each.node, "apiVersion").rpartition("/")[0]
            namespace = forced or each.namespace or deployment.namespace
            yield (group, each.kind, namespace, each.name), each
