"""Pods that read a key which their Secret or ConfigMap lacks. They never start."""

from collections.abc import Iterator

from gitopsmith.base.trees import Map, children, find
from gitopsmith.base.yaml.nodes import plain_list, plain_map, text_of
from gitopsmith.commands.check import places
from gitopsmith.commands.check.places import Path
from gitopsmith.commands.check.sites import Hit, RenderedCluster
from gitopsmith.problems.problem import nearest, some
from gitopsmith.problems.rule import Rule
from gitopsmith.render.objects import RenderedObject

_POD_SPECS = {
    "Pod": ("spec",),
    "CronJob": ("spec", "jobTemplate", "spec", "template", "spec"),
    **dict.fromkeys(
        ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "Rollout"),
        ("spec", "template", "spec"),
    ),
}
_IN_ENV = {"secretKeyRef": "Secret", "configMapKeyRef": "ConfigMap"}
_IN_VOLUMES = {"secret": "Secret", "configMap": "ConfigMap"}


MISSING_KEY = Rule(
    "missing-key",
    "error",
    "A pod reads a key that is not there.",
    "It looks in each Secret, ExternalSecret, SealedSecret and ConfigMap that the spec deploys.",
)


def check(site: RenderedCluster) -> Iterator[Hit]:
    holders: dict[tuple[str, str, str], list[set[str] | None]] = {}
    for applied in site.objects:
        if made := _makes(applied.object):
            kind, name, keys = made
            holders.setdefault((kind, applied.namespace, name), []).append(keys)
    for applied in site.objects if holders else ():
        for kind, name, key, path in _reads(applied.object):
            known = holders.get((kind, applied.namespace, name), [None])
            present = sorted({each for keys in known for each in keys or ()})
            if None not in known and key not in present:
                message = f"{applied.object} reads the key {key}, which the {kind} {name} lacks"
                if match := nearest(key, present):
                    message += f": did you mean {match}?"
                place, help = (
                    places.of_field(applied, path),
                    f"it has {some(present, 12) or 'no key'}",
                )
                yield Hit(applied.deployment, MISSING_KEY.at(place, message, help))


def _makes(rendered: RenderedObject) -> tuple[str, str, set[str] | None] | None:
    """A kind, a name and its keys. Those are None if something on the cluster may fill some in."""
    body = rendered.body
    match rendered.group, rendered.kind:
        case "", "Secret" if rendered.text("type") == "kubernetes.io/service-account-token":
            return "Secret", rendered.name, None
        case "", "Secret":
            return "Secret", rendered.name, _keys(body, "data", "stringData") or None
        case "", "ConfigMap":
            marks = _keys(plain_map(body.get("metadata")), "labels", "annotations")
            is_injected = any("inject" in each for each in marks)  # with a CA's certificate
            keys = None if is_injected else _keys(body, "data", "binaryData")
            return "ConfigMap", rendered.name, keys
        case "external-secrets.io", "ExternalSecret":
            name = rendered.text("spec", "target", "name") or rendered.name
            return "Secret", name, _fetched(plain_map(body.get("spec"))) or None
        case "bitnami.com", "SealedSecret":
            spec = plain_map(body.get("spec"))
            keys = _keys(spec, "encryptedData") | _keys(plain_map(spec.get("template")), "data")
            return "Secret", rendered.name, keys
    return None


def _keys(parent: Map, *fields: str) -> set[str]:
    return {key for field in fields for key in plain_map(parent.get(field))}


def _fetched(spec: Map) -> set[str]:
    target = plain_map(spec.get("target"))
    template = plain_map(target.get("template"))
    if template.get("templateFrom") or target.get("creationPolicy") in ("Merge", "None"):
        return set()
    if template.get("data") and template.get("mergePolicy") != "Merge":
        return _keys(template, "data")
    if spec.get("dataFrom"):
        return set()
    named = {text_of(plain_map(each).get("secretKey")) for each in plain_list(spec.get("data"))}
    return named | _keys(template, "data")


def _reads(rendered: RenderedObject) -> Iterator[tuple[str, str, str, Path]]:
    """The kind, name and key of each reference that is not optional, and where the key stands."""
    if not (pod := _POD_SPECS.get(rendered.kind)):
        return
    spec = find(rendered.body, pod)
    containers = [*_items(spec, pod, "containers"), *_items(spec, pod, "initContainers")]
    for path, variable in (x for at, each in containers for x in _items(each, at, "env")):
        for field, source in plain_map(variable.get("valueFrom")).items():
            if field in _IN_ENV and isinstance(source, dict) and not source.get("optional"):
                name, key = text_of(source.get("name")), text_of(source.get("key"))
                yield _IN_ENV[field], name, key, (*path, "valueFrom", field, "key")
    for at, volume in _items(spec, pod, "volumes"):
        projected = _items(volume.get("projected"), (*at, "projected"), "sources")
        for path, holder in [(at, volume), *projected]:
            yield from _mounts(holder, path)


def _mounts(holder: Map, path: Path) -> Iterator[tuple[str, str, str, Path]]:
    for field, kind in _IN_VOLUMES.items():
        source = plain_map(holder.get(field))
        name = text_of(source.get("secretName") or source.get("name"))
        for at, item in [] if source.get("optional") else _items(source, (*path, field), "items"):
            yield kind, name, text_of(item.get("key")), (*at, "key")


def _items(parent: object, path: Path, field: str) -> list[tuple[Path, Map]]:
    found = children(plain_list(plain_map(parent).get(field)))
    return [((*path, field, at), plain_map(item)) for at, item in found.items()]
