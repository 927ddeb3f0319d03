"""The values of the chart that makes a cluster's ConfigMap: see templates/generated.

They hold `NAME: {hash, values}` for each part, in layers that Fleet merges. The ConfigMap gets
the result as JSON, under the key `NAME.HASH`.
"""

from __future__ import annotations

import hashlib
import json
import re
from typing import Any

from gitopsmith import meter
from gitopsmith.engines.object_chart import FLEET_LABEL_PREFIX
from gitopsmith.engines.parts import SUFFIXES, Part
from gitopsmith.resolve.template import UNFIT_FOR_JSON
from gitopsmith.resolve.value import Live, Value
from gitopsmith.yaml.write import LONGEST_KEY, dump, flow

NAME = "configMapName"  # no part's name has a capital

_NULL, _CHARACTER, _LONG_KEY = "gitopsmith:null", "gitopsmith:u", "gitopsmith:key:"
_FRAGILE = re.compile(
    rf"{UNFIT_FOR_JSON.pattern}|g(?=itopsmith:)|\A(?={re.escape(FLEET_LABEL_PREFIX)})g"
)
_LONGEST_JSON_KEY = LONGEST_KEY // 6  # a character may be escaped in six


def name_of(part: Part) -> str:
    """Not the part's name, which another service may have: `vault` and `vault-secrets`."""
    return part.service.name + SUFFIXES[part.kind].replace("-", ".")


def packed(data: Any) -> Any:
    """Put markers for what Fleet, Helm or JSON would change. The template takes them out."""
    if type(data) is dict:
        return {_packed_key(key): packed(item) for key, item in data.items()}
    if type(data) is list:
        return list(map(packed, data))
    if type(data) is str:
        return _FRAGILE.sub(_marked, data)
    return _NULL if data is None else data


def _packed_key(key: str) -> str:
    text = _FRAGILE.sub(_marked, key)
    return text if len(key) < _LONGEST_JSON_KEY else _LONG_KEY + text


def _marked(found: re.Match[str]) -> str:
    return f"{_CHARACTER}{ord(found[0]):04x}"


def contents(values: dict[str, Any]) -> dict[str, str]:
    """What the template makes of the merged values. Lock format 1 went with finished `data`."""
    if NAME not in values:
        return dict(values.get("data", {}))
    parts = {name: part for name, part in values.items() if name != NAME}
    return {f"{name}.{part['hash']}": _unpacked(part["values"]) for name, part in parts.items()}


def _unpacked(data: Any) -> str:
    text = json.dumps(data).replace(f'"{_NULL}"', "null").replace(_LONG_KEY, "")
    return dump(json.loads(text.replace(_CHARACTER, "\\u")))


class Hashes:
    """Equal for equal values, whatever their order and their layers. Clusters share the work."""

    def __init__(self) -> None:
        self._known: dict[Value, str] = {}

    def of(self, value: Value) -> str:
        return self._text(value)[:10]

    def _text(self, value: Value) -> str:
        known, data = self._known, value.data
        if type(data) is dict:
            items = [
                f"{len(key)}:{key}{known.get(item) or self._text(item)}"
                for key, item in data.items()
            ]
            text = _digest("{" + ",".join(sorted(items)))
        elif type(data) is list:
            text = _digest("[" + ",".join([known.get(item) or self._text(item) for item in data]))
        else:
            text = ("live" if type(data) is Live else "") + flow(data)
        known[value] = text
        return text


def _digest(text: str) -> str:
    meter.charge(len(text) // 128)
    return hashlib.sha256(text.encode()).hexdigest()
