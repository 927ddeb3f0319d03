"""`KEY=VALUE` and `KEY:=YAML`, and the type that such a value gets."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from gitopsmith.edit.images import is_image_version
from gitopsmith.edit.patch import descend
from gitopsmith.errors import GitopsmithError, Problems, error, nearest, suggest
from gitopsmith.spec.format import SETTINGS
from gitopsmith.spec.references import KeyPath, parse_path
from gitopsmith.spec.shape import Count, Flag, MapOf, OneOf, Record, Shape, Text, describe
from gitopsmith.yaml.read import read_document
from gitopsmith.yaml.scalars import loses_spelling, meaning

_ASSIGNMENT = re.compile(r"""((?:"(?:[^"\\]|\\.)*"|'[^']*'|[^="'])+?)(:?)=(.*)""", re.DOTALL)


@dataclass(frozen=True)
class Assignment:
    key: str
    path: KeyPath
    text: str
    is_yaml: bool

    @classmethod
    def parse(cls, argument: str) -> Assignment:
        found = _ASSIGNMENT.fullmatch(argument)
        if not found:
            raise error(f"{argument} is not KEY=VALUE", help="write it like values.image.tag=1.2.3")
        if re.search("[\ud800-\udfff]", argument):
            raise error("an argument's encoding is not UTF-8")
        return cls(found[1], parse_path(found[1]), found[3], bool(found[2]))

    def data(self, roots: Iterable[Any], shape: Shape | None = None) -> Any:
        """`roots` are Nodes or Values in which the key may have a value now, whose type counts."""
        roots = list(roots)
        self._check_parents(roots)
        if self.is_yaml:
            return self._yaml(as_text=isinstance(shape, Text))
        now = [found.data for root in roots if (found := descend(root, self.path))]
        if whole := next((each for each in now if each and isinstance(each, dict | list)), None):
            help = f"name a key inside it, or replace it whole with {self.key}:=YAML"
            raise error(f"{self.key} is {describe(whole)}", help=help)
        bare = meaning(self.text)
        if isinstance(shape, Flag | Count):
            return bare if self.text else ""
        parents = (descend(root, self.path[:-1]) for root in roots)
        if isinstance(shape, Text) or is_image_version(self.path, parents):
            return self.text
        if not self.text or any(isinstance(each, str) for each in now):
            return self.text
        if isinstance(bare, bool) and any(isinstance(each, bool) for each in now):
            return bare
        is_finite = not isinstance(bare, float) or math.isfinite(bare)
        return bare if is_finite and not loses_spelling(self.text, bare) else self.text

    def _yaml(self, as_text: bool) -> Any:
        problems = Problems()
        try:
            node = read_document(self.text.encode(), "", problems)
            problems.raise_errors()
        except GitopsmithError as failure:
            message = f"the value of {self.key}: {failure.problems[0].message}"
            raise error(message, help=f"for text, write {self.key}=TEXT") from None
        if not node.line:
            return None
        return node.text if as_text and node.text else node.plain()

    def _check_parents(self, roots: list[Any]) -> None:
        for depth, step in enumerate(self.path):
            parent = KeyPath(self.path[:depth])
            now = [found.data for root in roots if (found := descend(root, parent))]
            if f"[{step}]" in self.key and not any(isinstance(each, list) for each in now):
                help = f"give the whole list: {parent}:='[a, b]'"
                raise error(f"{parent} is not a list yet", help=help)
            for each in now:
                if each not in (None, "") and not isinstance(each, dict | list):
                    help = f"replace it whole with {parent}:='{{{step}: …}}'"
                    raise error(f"{parent} is {describe(each)}, not a map", help=help)


def parse_all(arguments: Sequence[str]) -> list[Assignment]:
    assignments = [Assignment.parse(argument) for argument in arguments]
    paths = sorted(each.path for each in assignments)
    for path, following in pairwise(paths):
        if following[: len(path)] == path:
            raise error(f"{path} is given twice", help="keep one")
    return assignments


def setting_shape(path: KeyPath) -> Shape | None:
    """None where anything goes, as inside `values`."""
    shape: Shape = SETTINGS
    for depth, step in enumerate(path):
        if isinstance(shape, Record) and step not in shape.fields:
            help = suggest(step, shape.fields)
            if not depth and step in ("only", "except", "overrides"):
                help = (
                    "to choose clusters, use `set --on` or `add service --only`, or edit the spec"
                )
            elif not depth and (len(path) > 1 or not nearest(step, shape.fields)):
                help = f"for a Helm value, write {KeyPath(('values', *path))}"
            raise error(f"{KeyPath(path[: depth + 1])} is not a setting", help=help)
        if not isinstance(shape, Record | MapOf):
            return None
        shape = shape.fields[step] if isinstance(shape, Record) else shape.item
    return None if isinstance(shape, OneOf) else shape
