"""The values of the chart that makes a cluster's ConfigMap: see templates/generated.

They hold `NAME: {key, values}` for each part, in layers that Fleet merges. The ConfigMap gets
the merged values as JSON, under that key.
"""

import hashlib
import json
import re
from functools import lru_cache

from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.write import LONGEST_KEY, dump, flow
from gitopsmith.engines.object_chart import FLEET_LABEL_PREFIX
from gitopsmith.engines.parts import Part
from gitopsmith.resolve.template import UNFIT_FOR_JSON
from gitopsmith.resolve.value import Live, Value

NAME = "configMapName"  # no part's name has a capital

_NULL, _CHARACTER, _LONG_KEY = "gitopsmith:null", "gitopsmith:u", "gitopsmith:key:"
_FRAGILE = re.compile(
    rf"{UNFIT_FOR_JSON.pattern}|g(?=itopsmith:)|\A(?={re.escape(FLEET_LABEL_PREFIX)})g"
)
_SHORT = 128  # a longer text is replaced by its digest
LONGEST_JSON_KEY = LONGEST_KEY // 6  # a character may be escaped in six


def name_of(part: Part) -> str:
    return part.folder.replace("/", ".")


def packed(data: object) -> object:
    """Put markers for what Fleet, Helm or JSON would change. The template takes them out."""
    if type(data) is dict:
        return {_packed_key(key): packed(item) for key, item in data.items()}
    if type(data) is list:
        return list(map(packed, data))
    if type(data) is str:
        return _packed_text(data)
    return _NULL if data is None else data


@lru_cache(maxsize=1024)
def _packed_key(key: str) -> str:
    text = _packed_text(key)
    return text if len(key) < LONGEST_JSON_KEY else _LONG_KEY + text


@lru_cache(maxsize=1024)
def _packed_text(text: str) -> str:
    if text.isprintable() and "gitopsmith:" not in text and not text.startswith(FLEET_LABEL_PREFIX):
        return text
    return _FRAGILE.sub(lambda found: f"{_CHARACTER}{ord(found[0]):04x}", text)


def contents(values: Map) -> dict[str, str]:
    """What the template makes of the merged values."""
    return {part["key"]: _unpacked(part["values"]) for name, part in values.items() if name != NAME}


def _unpacked(data: object) -> str:
    text = json.dumps(data).replace(f'"{_NULL}"', "null").replace(_LONG_KEY, "")
    return dump(json.loads(text.replace(_CHARACTER, "\\u")))


class Hashes:
    """Equal for equal values, whatever their order and their layers. Clusters share the work."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, Value], str] = {}

    def of(self, value: Value) -> str:
        return _digest(self._text(value))[:10]

    def _text(self, value: Value) -> str:
        data = value.data
        if type(data) is str:
            return f"{len(data)}'{data}"
        if type(data) is dict:
            known = self._entries
            entries = [known.get(entry) or self._entry(entry) for entry in data.items()]
            return f"{{{','.join(sorted(entries))}}}"
        if type(data) is list:
            items = [self._entries.get(("", item)) or self._entry(("", item)) for item in data]
            return f"[{','.join(items)}]"
        return ("live" if type(data) is Live else "") + flow(data)

    def _entry(self, entry: tuple[str, Value]) -> str:
        key, value = entry
        text = f"{len(key)}:{key}{self._text(value)}"
        self._entries[entry] = text = text if len(text) < _SHORT else _digest(text)
        return text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
