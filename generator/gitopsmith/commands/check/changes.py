"""What goes wrong as a cluster's objects change: the API server refuses, or data is lost."""

import operator
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from gitopsmith.base.differences import TreeDiff
from gitopsmith.base.place import Place
from gitopsmith.base.trees import TreePath, children, descendants, find
from gitopsmith.base.yaml.nodes import text_of
from gitopsmith.commands.check.sites import Applied, Hit, RenderedCluster
from gitopsmith.kube.data import DataKinds
from gitopsmith.output import data_loss
from gitopsmith.output.data_loss import Deleted, ReleaseObjects
from gitopsmith.problems.problem import Problem
from gitopsmith.problems.rule import Finding, Rule
from gitopsmith.render.objects import RenderedObject
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.references import KeyPath

ACCEPT = "to accept that, run this again with --allow-removal, and commit the record that it writes"

_SELECTOR = "spec.selector"
_IMMUTABLE = {
    ("apps", "Deployment"): _SELECTOR,
    ("apps", "DaemonSet"): _SELECTOR,
    ("apps", "ReplicaSet"): _SELECTOR,
    ("apps", "StatefulSet"): (
        f"{_SELECTOR} spec.serviceName spec.volumeClaimTemplates spec.podManagementPolicy"
    ),
    ("batch", "Job"): f"{_SELECTOR} spec.template spec.completionMode spec.podFailurePolicy",
    ("", "PersistentVolumeClaim"): (
        f"{_SELECTOR} spec.storageClassName spec.accessModes spec.volumeMode spec.volumeName"
    ),
    ("", "Service"): "spec.clusterIP",
    ("", "Secret"): "type",
    ("rbac.authorization.k8s.io", "RoleBinding"): "roleRef.kind roleRef.name",
    ("rbac.authorization.k8s.io", "ClusterRoleBinding"): "roleRef.name",
    ("storage.k8s.io", "StorageClass"): "provisioner parameters reclaimPolicy volumeBindingMode",
    ("scheduling.k8s.io", "PriorityClass"): "value",
    ("networking.k8s.io", "IngressClass"): "spec.controller",
    ("apiextensions.k8s.io", "CustomResourceDefinition"): "spec.scope",
}
_FROZEN_DATA = "data stringData binaryData immutable"
# The cluster fills these in, so what it holds may be just what the spec now says.
_FILLED_IN = ("spec.storageClassName", "spec.volumeName", "spec.clusterIP")
# To write one of these out, or to leave it out, changes nothing.
_DEFAULTS = {
    "apiVersion": "v1",
    "completionMode": "NonIndexed",
    "defaultMode": 0o644,
    "dnsPolicy": "ClusterFirst",
    "kind": "PersistentVolumeClaim",
    "podManagementPolicy": "OrderedReady",
    "protocol": "TCP",
    "readOnly": False,
    "reclaimPolicy": "Delete",
    "schedulerName": "default-scheduler",
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "type": "Opaque",
    "volumeBindingMode": "Immediate",
    "volumeMode": "Filesystem",
}
_USERS_MAPS = ("labels", "matchLabels", "annotations", "parameters", "data")  # have no defaults
_UNITS = {"": Decimal(1), "m": Decimal("0.001")}
_UNITS |= {unit: Decimal(1000) ** power for power, unit in enumerate("kMGTPE", 1)}
_UNITS |= {f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)}
_STORAGE = ("spec", "resources", "requests", "storage")


NOT_COMPARED = Rule(
    "not-compared",
    "error",
    "The earlier commit cannot be rendered.",
    "So `immutable-change` and `data-loss` could not run. It is found only with `--since`.",
)


def not_compared(revision: str, failure: Problem, place: Place) -> Finding:
    message = f"changes are not checked, since at {revision}: {failure.message}"
    return NOT_COMPARED.at(place, message, f"look at selectors and claims yourself; {ACCEPT}")


def check(old: RenderedCluster, new: RenderedCluster, revision: str) -> Iterator[Hit]:
    """The deployments that cannot be compared with their past, and the refused changes."""
    by_release = {_release_of(result.deployment): result for result in new.results}
    by_service = {_service_of(result.deployment): result for result in new.results}
    successors = {}  # what an old deployment has become: the same release, or else the same service
    for before in old.results:
        after = by_release.get(_release_of(before.deployment))
        after = after or by_service.get(_service_of(before.deployment))
        if after and not after.failures:
            successors[before] = after
            if before.failures:
                service = after.deployment.service
                finding = not_compared(revision, before.failures[0], service.place)
                yield Hit(after.deployment, finding, loss_key=f"uncompared {service.installed_as}")
    present = {(now.result, now.part, now.identity): now for now in new.objects}
    for was in old.objects:
        if was.result in successors and was.object.name:
            now = present.get((successors[was.result], was.part, was.identity))
            if now and not old.rendering.is_hook(was.object.annotations):
                yield from _refused_changes(was.object, now, new)


def _service_of(deployment: Deployment) -> tuple[str, str]:
    return deployment.cluster.name, deployment.service.name


def _release_of(deployment: Deployment) -> tuple[str, str]:
    return deployment.settings.namespace, deployment.settings.release


IMMUTABLE_CHANGE = Rule(
    "immutable-change",
    "error",
    "The API server will refuse a change.",
    "With `--since`, it finds a change to a selector, a Job's template and the like. It passes "
    "over a hook, a Job with `ttlSecondsAfterFinished`, and what Argo CD replaces by force.",
)


def _refused_changes(old: RenderedObject, applied: Applied, site: RenderedCluster) -> Iterator[Hit]:
    new = applied.object
    if old is new or _is_made_anew(old, applied, site):
        return
    fields = _IMMUTABLE.get((new.group, new.kind), "").split()
    if new.api_version == "v1" and old.body.get("immutable") is True:
        fields += _FROZEN_DATA.split()
    changes = {f"{field} cannot change": _changed_path(field, old, new) for field in fields}
    if new.kind == "PersistentVolumeClaim":
        old_size, new_size = _amount(old.text(*_STORAGE)), _amount(new.text(*_STORAGE))
        if isinstance(old_size, Decimal) and isinstance(new_size, Decimal) and new_size < old_size:
            changes["a claim cannot shrink"] = _STORAGE
    for text, path in changes.items():
        if path:
            detail = "" if text.startswith(f"{KeyPath(path)} ") else f", and {KeyPath(path)} does"
            help = "undo that, or give it a new name, or delete it on the cluster as you push"
            finding = IMMUTABLE_CHANGE.at(applied.place_of(path), f"{new}: {text}{detail}", help)
            yield Hit(applied.deployment, finding)


def _is_made_anew(old: RenderedObject, applied: Applied, site: RenderedCluster) -> bool:
    """Whether the engine makes the object anew, or leaves it alone, and so never updates it."""
    new = applied.object
    if site.rendering.is_hook(new.annotations):
        return True
    if site.rendering.recreates(applied.deployment.settings, new.annotations):
        return True
    if new.is_in_crds:
        return site.rendering.makes_releases  # it is not touched at all
    # `helm template` always renders the first revision.
    facts = applied.result.facts
    is_counted = facts and facts.counts_revisions and re.search(r"\D1(\D|$)", new.name)
    has_gone = old.text("spec", "ttlSecondsAfterFinished")
    return new.kind == "Job" and bool(has_gone or (is_counted and site.rendering.makes_releases))


def _changed_path(field: str, old: RenderedObject, new: RenderedObject) -> TreePath | None:
    """The path of the first scalar within a field that the API server would see changed."""
    path = tuple(field.split("."))
    before, after = (_as_stored(find(side.body, path), path) for side in (old, new))
    if field in _FILLED_IN and find(old.body, path) is None and after != "None":
        return None
    if field in ("spec.clusterIP", "spec.volumeName") and after is None:
        return None
    if not (differences := TreeDiff(_are_like_collections, operator.eq).paths(before, after)):
        return None
    for side in (after, before):  # a whole map or list may have come or gone
        for inner_path, part in descendants(find(side, differences[0], children)):
            if part is not None and not children(part):
                return *path, *differences[0], *inner_path
    return *path, *differences[0]


def _are_like_collections(old: object, new: object) -> bool:
    return isinstance(old, dict | list) and type(old) is type(new)


def _as_stored(data: Any, path: TreePath) -> Any:
    """The data without what is empty or the default, and with each quantity as a number."""
    if isinstance(data, list):
        return [_as_stored(item, (*path, "")) for item in data] or None
    if isinstance(data, dict):
        if data.get("imagePullPolicy") == _default_pull_policy(text_of(data.get("image"))):
            data = data | {"imagePullPolicy": None}
        stored = {key: _as_stored(item, (*path, key)) for key, item in data.items()}
        return {key: item for key, item in stored.items() if item is not None} or None
    parent = path[-2] if len(path) > 1 else ""
    if parent in ("requests", "limits"):
        return _amount(text_of(data))
    return None if parent not in _USERS_MAPS and data in ("", _DEFAULTS.get(path[-1])) else data


def _default_pull_policy(image: str) -> str:
    name = image.rpartition("/")[2]
    return "Always" if ":" not in name or name.endswith(":latest") else "IfNotPresent"


def _amount(text: str) -> Decimal | str:
    """A quantity such as `1Gi` as a number. Any other text stays as it is."""
    number = text.rstrip("mkKMGTPEi")
    with suppress(InvalidOperation, KeyError):
        return Decimal(number) * _UNITS[text[len(number) :]]
    return text


# `generate` judges alike, but cannot see into a remote chart.
DATA_LOSS = Rule("data-loss", "error", "The engine will delete an object that holds data.")


def recreated_data(site: RenderedCluster, kinds: DataKinds) -> Iterator[Hit]:
    """The objects that hold data, and that the engine deletes time and again."""
    for applied in site.objects:
        release = ReleaseObjects(applied.deployment, applied.part, [applied.object])
        for problem in data_loss.recreated(release, kinds):
            finding = DATA_LOSS.at(applied.place, problem.message, problem.help)
            yield Hit(applied.deployment, finding)


def lost_data(
    old: RenderedCluster, new: RenderedCluster, kinds: DataKinds, accepted: Container[str]
) -> Iterator[Hit]:
    """The data that the change from one state of a cluster to the next deletes."""
    after = {release.address: release for release in _releases(new)}
    going = [release for release in _releases(old) if release.address not in after]
    protected = [release for release in going if release.deployment.settings.protect]
    staying = [*after.values(), *protected]
    broken = {result.deployment.service.installed_as for result in new.results if result.failures}
    services = {_installed_as(result.deployment): result.deployment for result in new.results}

    for release in _releases(old):
        if release.deployment.service.installed_as in broken:
            continue  # that is an error of its own
        successor = after.get(release.address)
        for gone in data_loss.deleted(release, successor, kinds):
            if victims := data_loss.victims_of(gone, staying):
                yield _collateral_loss(gone, victims, new)
            if successor:
                yield _loss(gone, successor.deployment)
            # `generate` asks about a release that goes, and a service that goes is no surprise.
            elif release.key not in accepted and _installed_as(release.deployment) in services:
                yield _loss(gone, services[_installed_as(release.deployment)])


def _releases(site: RenderedCluster) -> Iterator[ReleaseObjects]:
    for result in site.results:
        for part, objects in result.outcome.parts.items():
            yield ReleaseObjects(result.deployment, part, objects)


def _installed_as(deployment: Deployment) -> tuple[str, str]:
    return deployment.cluster.installed_as, deployment.service.installed_as


def _loss(gone: Deleted, deployment: Deployment) -> Hit:
    message = f"this change deletes {gone.loss.what}, with all that it holds"
    help = f"undo it, or {ACCEPT}. {gone.loss.way_to_keep}"
    return Hit(deployment, DATA_LOSS.at(deployment.service.place, message, help), gone.loss.key)


def _collateral_loss(gone: Deleted, victims: list[ReleaseObjects], site: RenderedCluster) -> Hit:
    """The hit for a deleted object that takes the data of other releases with it."""
    problem = data_loss.collateral(gone, victims)
    # A protected service that leaves the spec has no deployment to carry the finding.
    present = [result.deployment for result in site.results]
    harmed = (victim.deployment for victim in victims if victim.deployment in present)
    deployment = next(harmed, present[0])
    return Hit(deployment, DATA_LOSS.at(deployment.service.place, problem.message, problem.help))
