"""A dataclass as a table of settings. The field `skip_crds` is the row of the key `skipCrds`."""

import re
from collections.abc import Callable
from dataclasses import field, fields
from functools import cache
from typing import Any, NamedTuple, TypeVar

from gitopsmith.base.trees import Map
from gitopsmith.spec.shape import Shape

T = TypeVar("T")


class SettingRow(NamedTuple):
    shape: Shape
    convert: Callable[[Any], object] | None = None  # from the checked data to the field's type
    is_shown: bool = True
    is_merged: bool = True
    attribute: str = ""


def setting(
    shape: Shape, default: T, *, convert: Callable[[Any], T] | None = None, is_shown: bool = True
) -> T:
    """A setting whose layers merge: maps key by key, and all else replaces."""
    return field(
        default_factory=lambda: default, metadata={SettingRow: SettingRow(shape, convert, is_shown)}
    )


def stacked(shape: Shape) -> object:
    """A setting whose layers add up. The result is a deployment's, so the field is never set."""
    row = SettingRow(shape, is_shown=False, is_merged=False)
    return field(init=False, repr=False, metadata={SettingRow: row})


@cache
def rows_of(table: type) -> dict[str, SettingRow]:
    rows = {}
    for each in fields(table):
        if SettingRow in each.metadata:
            key = re.sub("_(.)", lambda found: found[1].upper(), each.name)
            rows[key] = each.metadata[SettingRow]._replace(attribute=each.name)
    return rows


def shapes_of(table: type) -> dict[str, Shape]:
    return {key: row.shape for key, row in rows_of(table).items()}


def fields_from(table: type, checked: Map) -> Map:
    """The arguments that make an instance."""
    return {
        row.attribute: row.convert(checked[key]) if row.convert else checked[key]
        for key, row in rows_of(table).items()
        if key in checked
    }


def shown(instance: object) -> Map:
    """By the spec's keys, with every default filled in."""
    table: type = type(instance)
    rows = rows_of(table).items()
    return {key: getattr(instance, row.attribute) for key, row in rows if row.is_shown}
