"""Hold an object to a schema as the API server does, after its nulls go and defaults come."""

import base64
from collections.abc import Iterator
from typing import Any, NamedTuple

import jsonschema_rs

from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.nodes import plain_map
from gitopsmith.base.yaml.scalars import spell
from gitopsmith.problems.problem import nearest, some
from gitopsmith.spec.shape import describe

_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a map",
}


class SchemaViolation(NamedTuple):
    """A wrong field of an object. It gets its place, as a finding, where the object is deployed."""

    path: tuple[str, ...]
    text: str  # it follows the path in a sentence, and quotes no value: that may be a secret


class Schema:
    """`meanings` has words for some patterns. Raises ValueError for a schema that is not valid."""

    def __init__(self, root: Map, meanings: dict[str, str] | None = None) -> None:
        self._root, self._meanings = root, meanings or {}
        self._validator = jsonschema_rs.Draft4Validator(
            root, validate_formats=True, formats={"byte": _is_base64}, mask="it"
        )

    def faults(self, data: Map) -> list[SchemaViolation]:
        if self._validator.is_valid(data):
            return []
        found: list[SchemaViolation] = []
        stored = self._stored(data, self._root, (), found)
        for failure in self._validator.iter_errors(stored):
            found.append(
                SchemaViolation(tuple(map(str, failure.instance_path)), self._words(failure))
            )
        return found

    def _stored(
        self, data: Any, schema: Map, path: tuple[str, ...], unknown: list[SchemaViolation]
    ) -> Any:
        if "$ref" in schema:
            schema = self._root["$defs"][schema["$ref"].rpartition("/")[2]]
        if isinstance(data, list):
            item = plain_map(schema.get("items"))
            return [self._stored(x, item, (*path, str(at)), unknown) for at, x in enumerate(data)]
        if not isinstance(data, dict):
            return data
        fields, other = schema.get("properties", {}), schema.get("additionalProperties")
        kept = {key: each["default"] for key, each in fields.items() if "default" in each}
        for key, item in data.items():
            own = plain_map(fields.get(key, other))
            if key not in fields and other is False:
                unknown.append(SchemaViolation((*path, key), _not_a_field(key, fields)))
            elif item is not None or own.get("nullable"):
                kept[key] = self._stored(item, own, (*path, key), unknown)
        return kept

    def _words(self, failure: jsonschema_rs.ValidationError) -> str:
        kinds = jsonschema_rs.ValidationErrorKind
        match failure.kind:
            case kinds.Type(types=types):
                wanted = " or ".join(_TYPES[each] for each in types if each in _TYPES)
                return f"must be {wanted}, not {describe(failure.instance)}"
            case kinds.Required(property=name):
                return f"needs {name}"
            case kinds.Enum(options=options):
                return f"must be one of {some(_spelt(options), 12)}"
            case kinds.Pattern(pattern=pattern):
                return f"must {self._meanings.get(pattern) or f'match {pattern}'}"
            case kinds.Format(format="byte"):
                return "must be base64"
        return f"is refused: {failure.message}"


def _not_a_field(key: str, fields: Map) -> str:
    match = nearest(key, fields)
    return "is not a field" + (f": did you mean {match}?" if match else "")


def _spelt(options: list[Any]) -> Iterator[str]:
    return (spell(each) for each in options if each not in ("", None))


def _is_base64(text: str) -> bool:
    try:
        base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        return False
    return True
