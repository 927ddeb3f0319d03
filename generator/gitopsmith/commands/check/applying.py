"""What goes wrong as valid objects are applied: two owners, or too many bytes."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from gitopsmith.base import limits
from gitopsmith.base.yaml.nodes import text_map
from gitopsmith.base.yaml.write import json_size
from gitopsmith.commands.check import places
from gitopsmith.commands.check.sites import Applied, Hit, RenderedCluster
from gitopsmith.engines.parts import SUFFIXES
from gitopsmith.problems.problem import some
from gitopsmith.problems.rule import Rule
from gitopsmith.render.objects import RenderedObject

_SMALL = 100 * 1024  # no limit is near, even if the annotations count twice
_SHRINK = "split it, or keep the data outside Kubernetes"


OBJECT_CONFLICT = Rule("object-conflict", "error", "Two releases render the same object.")


def conflicts(site: RenderedCluster) -> Iterator[list[Hit]]:
    """For each object with several owners, that conflict as each of the owners sees it."""
    owners: dict[tuple[str, ...], dict[tuple[object, str], Applied]] = {}
    for applied in site.objects:
        rendered = applied.object
        is_unowned = rendered.is_in_crds and site.rendering.makes_releases
        if rendered.name and not is_unowned and not site.rendering.is_hook(rendered.annotations):
            owners.setdefault(applied.identity, {})[applied.deployment, applied.part] = applied
    for rivals in owners.values():
        if len(rivals) > 1:
            yield [_conflict(applied, rivals.values()) for applied in rivals.values()]


def _conflict(applied: Applied, rivals: Iterable[Applied]) -> Hit:
    others = some(_owner(rival, applied) for rival in rivals if rival is not applied)
    where = f" in the namespace {applied.namespace}" if applied.namespace else ""
    message = f"{applied.object}{where} is also rendered by {others}"
    help = "an object can have one owner: rename it, or leave it to one of them"
    return Hit(applied.deployment, OBJECT_CONFLICT.at(places.of_object(applied), message, help))


def _owner(rival: Applied, applied: Applied) -> str:
    name = rival.deployment.service.name
    if rival.deployment.cluster is not applied.deployment.cluster:
        return f"{name} of {rival.deployment.cluster.name}"
    return f"the {rival.part} of {name}" if SUFFIXES[rival.part] else name


OVERSIZED_OBJECT = Rule(
    "oversized-object",
    "error",
    "An object is too large to be applied.",
    "The limit is 1 MiB for a ConfigMap or Secret, and 1.5 MiB for any object. On Argo CD it is "
    "256 KiB without server-side apply.",
)


def sizes(site: RenderedCluster) -> Iterator[Hit]:
    for applied in site.objects:
        if _size(applied.object) < _SMALL:
            continue
        found = _limit_of_kubernetes(applied.object)
        if not found and applied.part == "chart":  # `generate` sees to the manifests
            found = site.rendering.size_limit(applied.deployment, applied.object.body)
        if found:
            message = f"{applied.object} is over the limit of {found[0]}"
            finding = OVERSIZED_OBJECT.at(places.of_object(applied), message, found[1])
            yield Hit(applied.deployment, finding)


@lru_cache(maxsize=4096)
def _size(rendered: RenderedObject) -> int:
    return json_size(rendered.body)


def _limit_of_kubernetes(rendered: RenderedObject) -> tuple[str, str] | None:
    annotations = "".join([*rendered.annotations, *rendered.annotations.values()])
    if len(annotations.encode()) > 256 * 1024:
        return "256 KiB for annotations", "move the text into a ConfigMap"
    if rendered.api_version == "v1" and rendered.kind in ("ConfigMap", "Secret"):
        plain, encoded = (
            ("data", "binaryData") if rendered.kind == "ConfigMap" else ("stringData", "data")
        )
        size = _bytes_in(rendered, plain) + _bytes_in(rendered, encoded) * 3 // 4
        return (f"1 MiB for a {rendered.kind}'s data", _SHRINK) if size > limits.MIB else None
    if _size(rendered) > limits.MIB * 3 // 2:
        return "1.5 MiB for an object in etcd", _SHRINK
    return None


def _bytes_in(rendered: RenderedObject, field: str) -> int:
    return sum(len(text.encode()) for text in text_map(rendered.body.get(field)).values())
