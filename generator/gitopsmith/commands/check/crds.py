"""The kinds that CRDs add to a cluster: those of the estate, and those of `project.check`."""

from collections.abc import Iterator
from functools import cache, cached_property

from gitopsmith.base import globs
from gitopsmith.base.trees import Map, find
from gitopsmith.base.yaml.nodes import list_at, plain_list, plain_map, text_of
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.check.schemas import Schema
from gitopsmith.kube.object import CRD, objects
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import Problems, error
from gitopsmith.render.objects import RenderedObject
from gitopsmith.spec.model import Spec
from gitopsmith.system.source import Source, inside, is_glob

# No `$ref`: Kubernetes refuses it, and a validator would fetch what it names.
_KEYWORDS = {
    *("type", "enum", "pattern", "default", "nullable", "required", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
}
_OF_ANY_OBJECT: Map = {"apiVersion": {}, "kind": {}, "metadata": {}}


class Crd:
    def __init__(self, rendered: RenderedObject) -> None:
        self.rendered = rendered
        self.group, self.kind = (
            rendered.text("spec", "group"),
            rendered.text("spec", "names", "kind"),
        )
        self.is_namespaced = rendered.text("spec", "scope") != "Cluster"
        versions = map(plain_map, plain_list(find(rendered.body, ("spec", "versions"))))
        self._served = {text_of(each.get("name")): each for each in versions if each.get("served")}
        if only := rendered.text("spec", "version"):  # as before Kubernetes 1.22
            self._served.setdefault(only, {})
        self.schema = cache(self._schema)

    @cached_property
    def api_versions(self) -> list[str]:
        return [f"{self.group}/{version}" for version in self._served]

    @cached_property
    def capabilities(self) -> set[str]:
        return {*self.api_versions, *(f"{each}/{self.kind}" for each in self.api_versions)}

    def _schema(self, api_version: str) -> Schema | None:
        """None if it has none that can be used."""
        given = find(self._served[api_version.rpartition("/")[2]], ("schema", "openAPIV3Schema"))
        if not isinstance(given, dict):
            return None
        try:
            return Schema(_converted(given | {"x-kubernetes-embedded-resource": True}))
        except ValueError:
            return None


def _converted(given: Map, closes: bool = True) -> Map:
    """As JSON Schema. The branches of `anyOf` and its like add conditions, and name no fields."""
    schema = _conditions(given)
    fields = plain_map(given.get("properties"))
    schema["properties"] = {key: _converted(plain_map(x), closes) for key, x in fields.items()}
    if given.get("x-kubernetes-embedded-resource"):
        schema["properties"] |= _OF_ANY_OBJECT
    is_open = given.get("x-kubernetes-preserve-unknown-fields") or given.get("additionalProperties")
    if closes and given.get("type") == "object" and not is_open:
        schema["additionalProperties"] = False
    for key in ("items", "additionalProperties", "not"):
        if isinstance(given.get(key), dict):
            schema[key] = _converted(given[key], closes and key != "not")
    for key in ("allOf", "anyOf", "oneOf"):
        if branches := plain_list(given.get(key)):
            schema[key] = [_converted(plain_map(each), closes=False) for each in branches]
    return schema


def _conditions(given: Map) -> Map:
    """Those on the value itself."""
    schema = {key: given[key] for key in given.keys() & _KEYWORDS if given[key] is not None}
    if not schema.get("required"):
        schema.pop("required", None)
    if "pattern" in schema and not _is_usable(str(schema["pattern"])):
        del schema["pattern"]
    if given.get("x-kubernetes-int-or-string"):
        schema["type"] = ["integer", "string"]
    if given.get("nullable") and "type" in schema:
        schema["type"] = [*(plain_list(schema["type"]) or [schema["type"]]), "null"]
    return schema


@cache
def _is_usable(pattern: str) -> bool:
    """Go's dialect has more than JSON Schema's, such as (?i)."""
    try:
        Schema({"pattern": pattern})
    except ValueError:
        return False
    return True


class Elsewhere:
    """What `project.check` says that all clusters have."""

    def __init__(self, spec: Spec) -> None:
        self.groups = [each.text for each in list_at(spec.project.node, "check.provided")]
        entries = list_at(spec.project.node, "check.schemas")
        self.crds = [crd for each in entries for crd in _crds_at(spec.source, each)]

    def provides(self, group: str) -> bool:
        return any(globs.any_choice(pattern, group) for pattern in self.groups)

    def same(self, other: "Elsewhere") -> bool:
        mine, theirs = ([crd.rendered.body for crd in each.crds] for each in (self, other))
        return mine == theirs and self.groups == other.groups


def _crds_at(source: Source, entry: Node) -> list[Crd]:
    found = [
        Crd(RenderedObject(node.plain()))
        for path in _files(source, entry)
        for node in objects(read_documents(source.read(path, entry.place), path, Problems()))
        if node.data.get("kind") and node.data["kind"].text == CRD
    ]
    if not found:
        help = "export them with `kubectl get crd NAME -o yaml`, or list the group under `provided`"
        raise error(f"{entry.text} holds no CRD", entry.place, help)
    return found


def _files(source: Source, entry: Node) -> Iterator[str]:
    if is_glob(entry.text):
        yield from source.glob(entry.text, entry.place)
    elif source.kind(path := inside(entry.text, entry.place), entry.place) == "folder":
        yield from (x for x in source.walk(path) if x.endswith((".yaml", ".yml", ".json")))
    else:
        yield path
