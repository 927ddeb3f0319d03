"""A stack of settings layers, merged as far as that is possible without a cluster."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gitopsmith.base import meter
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import REPLACE, UNSET
from gitopsmith.resolve.compile import Compiler
from gitopsmith.resolve.files import FileList
from gitopsmith.resolve.terms import MapOnly, MapTerm, Term, map_term, merge
from gitopsmith.resolve.value import Layer, Value
from gitopsmith.spec.settings import SettingsTable
from gitopsmith.spec.shape import Record
from gitopsmith.spec.table import rows_of

_STACKED = [key for key, row in rows_of(SettingsTable).items() if not row.is_merged]
_STACKED.sort(key=lambda key: key == "values")  # last, since they outrank the layer's files


class InlineValues(NamedTuple):
    """A layer's `values`."""

    key: str
    term: Term


Piece = FileList | InlineValues


class SettingsLayer:
    """`options` merge with lower layers. `pieces` add to theirs, after `resets` drop some."""

    def __init__(self, node: Node, layer: Layer, shape: Record, compiler: Compiler) -> None:
        self.node, self.layer = node, layer
        given = node.data if isinstance(node.data, dict) else {}
        self.options = {
            key: compiler.setting(child, layer, shape.fields[key])
            for key, child in given.items()
            if key in shape.fields and key not in _STACKED
        }
        if "chart" in given:
            compiler.leaks.check(given["chart"])
        self.pieces: list[Piece] = []
        self.resets: set[str] = set()
        for key in _STACKED:
            if key not in given:
                continue
            child = given[key]
            if child.data is None and child.tag in ("", UNSET):
                # A key with all its entries commented out should not drop the lower layers.
                if child.text or child.tag:
                    self.resets.add(key)
                continue
            if child.tag == REPLACE and key != "values":
                self.resets.add(key)
                term = compiler.without_tag(child, layer, False)
            else:
                term = compiler.setting(child, layer, shape.fields[key])
            is_values = key == "values"
            piece = InlineValues(key, MapOnly.of(term, key)) if is_values else FileList(key, term)
            self.pieces.append(piece)


@dataclass(eq=False)
class Plan:
    layers: tuple[SettingsLayer, ...]
    options: Value | MapTerm
    values: tuple[Piece, ...] = ()
    manifests: tuple[FileList, ...] = ()
    manifests_before: tuple[FileList, ...] = ()
    _next: dict[SettingsLayer, Plan] = field(default_factory=dict)

    def then(self, layer: SettingsLayer) -> Plan:
        """This plan with one more layer on top. Clusters with the same stack share the result."""
        if layer not in self._next:
            before = (*self.values, *self.manifests, *self.manifests_before)
            meter.charge(30 + len(before) + len(self.layers), layer.node)
            pieces = [piece for piece in before if piece.key not in layer.resets] + layer.pieces
            lists = [piece for piece in pieces if isinstance(piece, FileList)]
            self._next[layer] = replace(
                self,
                layers=(*self.layers, layer),
                options=self._options_with(layer) if layer.options else self.options,
                values=tuple(piece for piece in pieces if piece.key.startswith("values")),
                manifests=tuple(piece for piece in lists if piece.key == "manifests"),
                manifests_before=tuple(piece for piece in lists if piece.key == "manifestsBefore"),
                _next={},
            )
        return self._next[layer]

    def _options_with(self, layer: SettingsLayer) -> Value | MapTerm:
        options = dict(self.options.data)
        for key, term in layer.options.items():
            replaces = _is_another_chart if key == "chart" else None
            options[key] = merge(options[key], term, replaces) if key in options else term
        return map_term(options, layer.node, layer.layer.varying_by(0))


def chart_form(keys: Mapping[str, object]) -> str | None:
    """`repo`, `git`, `url` or `path`. A lone version or ref fits whatever lies below."""
    if "git" in keys:
        return "git"
    if "repo" in keys or "name" in keys:
        return "repo"
    return next((form for form in ("url", "path") if form in keys), None)


def _is_another_chart(low: Mapping[str, Term], high: Mapping[str, Term]) -> bool:
    """`{path, ref}` merges with a git chart, and `{path}` alone drops a `ref` below it."""
    below, above = ("git" if {"path", "ref"} <= x.keys() else chart_form(x) for x in (low, high))
    return bool(below and above and below != above)
