"""Lists that differ a little between entries, as one base and `!append` or `!merge` on top."""

from gitopsmith.base.trees import merged
from gitopsmith.base.yaml.write import Verbatim, dump
from gitopsmith.commands.importing.layers import Column, agreeing
from gitopsmith.commands.importing.model import Data
from gitopsmith.commands.importing.text import fingerprint, length, tidied

_LEAST_SAVED = 4  # lines


def on_a_base(column: Column) -> tuple[list[object], Column] | None:
    """The base, and what the other entries put on it. None unless that is clearly shorter."""
    lists = [column[members[0]] for members in agreeing(column)]
    if len(lists) < 2 or not all(isinstance(each, list) and each for each in lists):
        return None
    shortest = min(lists, key=len)
    start = shortest[: min(_shared_length(shortest, each) for each in lists)]

    def cost(base: list[object]) -> int:
        return length(base) + sum(length(_change(base, x)) for x in lists if x is not base)

    base = min(filter(None, (lists[0], shortest, start)), key=cost)
    if cost(base) + _LEAST_SAVED > sum(map(length, lists)):
        return None
    others = {x: own for x, own in column.items() if fingerprint(own) != fingerprint(base)}
    return base, {entry: _change(base, own) for entry, own in others.items()}


def _shared_length(one: list[object], other: list[object]) -> int:
    same = [fingerprint(a) == fingerprint(b) for a, b in zip(one, other, strict=False)]
    return [*same, False].index(False)


def _change(base: list[object], wanted: list[object]) -> object:
    added = wanted[len(base) :]
    if added and _shared_length(base, wanted) == len(base):
        return _tagged("!append", added)
    old, new = _by_name(base), _by_name(wanted)
    if not old or list(old) != list(new)[: len(old)]:
        return wanted
    if any(fingerprint(merged(old[name], new[name])) != fingerprint(new[name]) for name in old):
        return wanted  # a merge cannot take a key away
    changed = ({"name": name} | _news(old.get(name, {}), item) for name, item in new.items())
    return _tagged("!merge", [x for x in changed if len(x) > 1 or x["name"] not in old])


def _by_name(items: list[object]) -> dict[str, Data]:
    """Empty unless each has a plain name of its own."""
    maps = (each for each in items if isinstance(each, dict))
    named = {x["name"]: x for x in maps if isinstance(x.get("name"), str) and "<<" not in x["name"]}
    return named if len(named) == len(items) else {}


def _news(old: Data, new: Data) -> Data:
    changed = (
        key for key in new if key not in old or fingerprint(old[key]) != fingerprint(new[key])
    )
    return {key: new[key] for key in changed}


def _tagged(tag: str, items: object) -> Verbatim:
    return Verbatim(f"{tag}\n{dump(tidied(items))}".removesuffix("\n"))
