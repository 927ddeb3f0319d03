"""What goes wrong between the objects of two commits."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from gitopsmith.base.place import Place
from gitopsmith.base.trees import children, find
from gitopsmith.base.yaml.nodes import text_of
from gitopsmith.commands.check import places
from gitopsmith.commands.check.places import Path
from gitopsmith.commands.check.sites import Applied, Hit, RenderedCluster, Result
from gitopsmith.problems.problem import Problem
from gitopsmith.problems.rule import Finding, Rule
from gitopsmith.render.objects import RenderedObject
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
_USERS_MAPS = [(x,) for x in ("labels", "matchLabels", "annotations", "parameters", "data")]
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
    successors = _successors(old, new)
    for before, after in successors.items():
        if after and before.failures and not after.failures:
            service = after.deployment.service
            finding = not_compared(revision, before.failures[0], service.place)
            yield Hit(after.deployment, finding, loss_key=f"uncompared {service.installed_as}")
    present = {(each.result, each.part, each.identity): each for each in new.objects}
    for was in old.objects:
        after = successors[was.result]
        if not after or after.failures or not was.object.name:
            continue
        if old.rendering.is_hook(was.object.annotations):
            continue
        if applied := present.get((after, was.part, was.identity)):
            yield from _refused(was.object, applied, new)


def _successors(old: RenderedCluster, new: RenderedCluster) -> dict[Result, Result | None]:
    """What each old deployment has become: the same release, or else the same service."""
    by_release = {_release_of(result): result for result in new.results}
    by_service = {_service_of(result): result for result in new.results}
    return {
        result: by_release.get(_release_of(result)) or by_service.get(_service_of(result))
        for result in old.results
    }


def _service_of(result: Result) -> tuple[str, str]:
    return result.deployment.cluster.name, result.deployment.service.name


def _release_of(result: Result) -> tuple[str, str]:
    return result.deployment.settings.namespace, result.deployment.settings.release


IMMUTABLE_CHANGE = Rule(
    "immutable-change",
    "error",
    "The API server will refuse a change.",
    "With `--since`, it finds a change to a selector, a Job's template and the like. It passes "
    "over a hook, a Job with `ttlSecondsAfterFinished`, and what Argo CD replaces by force.",
)


def _refused(old: RenderedObject, applied: Applied, site: RenderedCluster) -> Iterator[Hit]:
    new = applied.object
    if old is new or _is_made_anew(old, applied, site):
        return
    fields = _IMMUTABLE.get((new.group, new.kind), "")
    if new.api_version == "v1" and old.body.get("immutable") is True:
        fields += f" {_FROZEN_DATA}"
    changes = [(f"{x} cannot change", at) for x in fields.split() if (at := _change(x, old, new))]
    if new.kind == "PersistentVolumeClaim":
        sizes = [_amount(each.text(*_STORAGE)) for each in (new, old)]
        if all(isinstance(each, Decimal) for each in sizes) and sizes[0] < sizes[1]:
            changes.append(("a claim cannot shrink", _STORAGE))
    for text, path in changes:
        detail = "" if text.startswith(f"{KeyPath(path)} ") else f", and {KeyPath(path)} does"
        help = "undo that, or give it a new name, or delete it on the cluster as you push"
        place = places.of_field(applied, path)
        finding = IMMUTABLE_CHANGE.at(place, f"{new}: {text}{detail}", help)
        yield Hit(applied.deployment, finding)


def _is_made_anew(old: RenderedObject, applied: Applied, site: RenderedCluster) -> bool:
    new, facts = applied.object, applied.result.facts
    if site.rendering.is_hook(new.annotations):
        return True
    if site.rendering.recreates(applied.deployment.settings, new.annotations):
        return True
    if new.is_in_crds:
        return site.rendering.makes_releases  # it is not touched at all
    # `helm template` always renders the first revision.
    is_counted = facts and facts.counts_revisions and re.search(r"\D1(\D|$)", new.name)
    has_gone = old.text("spec", "ttlSecondsAfterFinished")
    return new.kind == "Job" and bool(has_gone or (is_counted and site.rendering.makes_releases))


def _change(field: str, old: RenderedObject, new: RenderedObject) -> Path | None:
    path = tuple(field.split("."))
    before, after = (_as_stored(find(each.body, path), path) for each in (old, new))
    if field in _FILLED_IN and find(old.body, path) is None and after != "None":
        return None
    if field in ("spec.clusterIP", "spec.volumeName") and after is None:
        return None
    return _first_difference(before, after, path)


def _as_stored(data: Any, path: Path) -> Any:
    """Without what is empty or the default, and with each quantity as a number."""
    if isinstance(data, list):
        return [_as_stored(each, (*path, "")) for each in data] or None
    if isinstance(data, dict):
        if data.get("imagePullPolicy") == _default_pull_policy(text_of(data.get("image"))):
            data = data | {"imagePullPolicy": None}
        stored = {key: _as_stored(item, (*path, key)) for key, item in data.items()}
        return {key: item for key, item in stored.items() if item is not None} or None
    if path[-2:-1] in (("requests",), ("limits",)):
        return _amount(text_of(data))
    is_users_map = path[-2:-1] in _USERS_MAPS
    return None if not is_users_map and data in ("", _DEFAULTS.get(path[-1])) else data


def _default_pull_policy(image: str) -> str:
    name = image.rpartition("/")[2]
    return "Always" if ":" not in name or name.endswith(":latest") else "IfNotPresent"


def _amount(text: str) -> Any:
    number = text.rstrip("mkKMGTPEi")
    with suppress(InvalidOperation, KeyError):
        return Decimal(number) * _UNITS[text[len(number) :]]
    return text


def _first_difference(old: Any, new: Any, path: Path) -> Path | None:
    if old == new:
        return None
    before, after = children(old), children(new)
    for key in [*after, *before]:
        if found := _first_difference(before.get(key), after.get(key), (*path, key)):
            return found
    return path
