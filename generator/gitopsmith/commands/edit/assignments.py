"""`KEY=VALUE` and `KEY:=YAML`, and the type that such a value gets."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from gitopsmith.base.yaml.ambiguity import is_ambiguous, is_long_identifier
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.scalars import loses_spelling, meaning, spell
from gitopsmith.commands.edit.fragments import QuotedSpecText, SpecText
from gitopsmith.commands.edit.patch import descend
from gitopsmith.engines import spec_format
from gitopsmith.kube.image import is_image_version
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems, error, nearest, suggest
from gitopsmith.problems.secrecy.signs import is_password
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import KeyPath, has_reference, parse_path
from gitopsmith.spec.shape import Count, Flag, MapOf, OneOf, Record, Shape, Text, describe

_ASSIGNMENT = re.compile(r"""((?:"(?:[^"\\]|\\.)*"|'[^']*'|[^="'])+?)(:?)=(.*)""", re.DOTALL)
# Kubernetes takes only text in these.
_TEXT_MAP = re.compile(r"annotations|labels|nodeSelector|\w+(Annotations|Labels)")

Roots = Sequence[Node | Value | None]  # in which a key may have a value now


@dataclass(frozen=True)
class Assignment:
    key: str
    path: KeyPath
    text: str
    is_yaml: bool
    literal: bool  # whether << … >> in the text is plain text, and no reference

    @classmethod
    def parse(cls, argument: str, literal: bool = False) -> Assignment:
        found = _ASSIGNMENT.fullmatch(argument)
        if not found:
            raise error(f"{argument} is not KEY=VALUE", help="write it like values.image.tag=1.2.3")
        if re.search("[\ud800-\udfff]", argument):
            raise error("an argument's encoding is not UTF-8")
        path = parse_path(found[1])
        if not literal and any(map(has_reference, path)):
            raise _reference_in_key(found[1])
        return cls(found[1], path, found[3], bool(found[2]), literal)

    def data(self, here: Roots, elsewhere: Roots = (), shape: Shape | None = None) -> object:
        """The key keeps the type that it has `here`. If it is new there, `elsewhere` counts."""
        self._check_parents(here, elsewhere)
        now = _data_at(here, self.path) or _data_at(elsewhere, self.path)
        parents = (descend(root, self.path[:-1]) for root in (*here, *elsewhere))
        is_tag = is_image_version(self.path, parents) and not _is_number_on_purpose(here, self.path)
        if self.is_yaml:
            return self._yaml(as_text=isinstance(shape, Text), is_tag=is_tag)
        is_in_text_map = _TEXT_MAP.fullmatch("".join(self.path[-2:-1]))
        if has_reference(self.text) and not self.literal:
            return QuotedSpecText(self.text) if is_in_text_map else SpecText(self.text)
        for each in now:
            if isinstance(each, dict | list):
                help = f"name a key or an item in it, or give all of it as {self.key}:=YAML"
                raise error(f"{self.key} is {describe(each)}", help=help)
        if isinstance(shape, Flag | Count):
            return meaning(self.text) if self.text else ""
        if is_tag:
            return self._image_version()
        if isinstance(shape, Text) or is_in_text_map:
            return self.text
        return self._like(now)

    def _image_version(self) -> str:
        """What a pipeline's unset variable, or a file with CRLF, makes of a tag is no tag."""
        if re.search(r"\s", self.text):
            raise error(f"{self.key} cannot be {self.text!r}", help="leave out the white space")
        if not self.text and self.path[-1].lower().endswith("tag"):
            raise error(f"{self.key} is empty", help=f"""if it should be, write {self.key}:='""'""")
        return self.text

    def _like(self, now: Sequence[object]) -> object:
        bare, types = meaning(self.text), set(map(type, now))
        if not self.text or str in types or (isinstance(bare, float) and not math.isfinite(bare)):
            return self.text
        key = self.path[-1]
        is_misread_tag = key.lower().endswith("tag") and loses_spelling(self.text, bare)
        if _is_number(bare) and (is_misread_tag or is_long_identifier(key, bare)):
            return self.text
        if not loses_spelling(self.text, bare) or _has_one_meaning(key, self.text, types):
            return bare
        if types & {int, float} and not isinstance(bare, bool):
            if is_password(self.path[-1], self.text):
                message = f"{self.key} is a number, and as one this value would change"
                raise error(message, help=f"""for text, write {self.key}:='"TEXT"'""")
            message = f"{self.key} is a number, and as one {self.text} would turn into {bare}"
            help = f"""write {self.key}:={bare} for that, or {self.key}:='"{self.text}"' for text"""
            raise error(message, help=help)
        return self.text

    def _yaml(self, as_text: bool, is_tag: bool) -> object:
        problems = Problems()
        try:
            node = read_document(self.text.encode(), "", problems)
            problems.raise_errors()
        except GitopsmithError as failure:
            is_secret = is_password(self.path[-1], self.text)
            reason = "not valid YAML" if is_secret else failure.problems[0].message
            message = f"the value of {self.key}: {reason}"
            raise error(message, help=f"for text, write {self.key}=TEXT") from None
        if not node.line:
            return None
        if as_text and node.text and not has_reference(node.text):
            return node.text
        return self._plain(node, self.path, is_tag)

    def _plain(self, node: Node, path: tuple[str, ...], is_tag: bool = False) -> object:
        """A node as data, in which scalars and references mean what they would in the spec."""
        if isinstance(node.data, dict):
            entries = {}
            for key, item in node.data.items():
                below = (*path, self._key(key))
                entries[key] = self._plain(item, below, is_image_version(below, [node]))
            return entries
        if isinstance(node.data, list):
            return [self._plain(item, path) for item in node.data]
        if is_tag and _is_number(node.data):
            return node.text
        if is_ambiguous(path[-1], node.text, node.data):
            raise _ambiguous(self.key, path[-1], node)
        if has_reference(node.data) and not self.literal:
            return SpecText(node.text) if node.bare else QuotedSpecText(node.text)
        return node.data

    def _key(self, key: str) -> str:
        if has_reference(key) and not self.literal:
            raise _reference_in_key(key)
        return key

    def _check_parents(self, here: Roots, elsewhere: Roots) -> None:
        for depth, step in enumerate(self.path):
            parent = KeyPath(self.path[:depth])
            now = _data_at(here, parent)
            is_meant = f"[{step}]" in self.key or list in map(type, _data_at(elsewhere, parent))
            is_index = step.removeprefix("-").isdecimal() and is_meant
            if is_index and list not in map(type, now):
                help = f"give the whole list: {parent}:='[a, b]'"
                raise error(f"{parent} is not a list yet", help=help)
            for each in now:
                if each not in (None, "") and not isinstance(each, dict | list):
                    help = f"replace it whole with {parent}:='{{{step}: …}}'"
                    raise error(f"{parent} is {describe(each)}, not a map", help=help)


def _is_number(data: object) -> bool:
    return type(data) in (int, float)


def _is_number_on_purpose(roots: Roots, path: KeyPath) -> bool:
    """Whether an image's tag resolves to a number, which takes a comment that says so."""
    values = (descend(root, path) for root in roots if isinstance(root, Value))
    return any(value and _is_number(value.data) for value in values)


def _has_one_meaning(key: str, text: str, types_now: set[type]) -> bool:
    """Whether a word such as `no` is surely a boolean, or `0644` surely a file's mode."""
    bare = meaning(text)
    if isinstance(bare, bool):
        is_switch = not is_ambiguous(key, "NO", False)  # under any other key, that may be Norway
        return bool in types_now or is_switch
    return bool(re.fullmatch("0[0-7]{3,4}", text)) and not is_ambiguous(key, text, bare)


def _ambiguous(argument: str, key: str, node: Node) -> GitopsmithError:
    if is_password(key, node.text):
        message = f"the value of {argument}: YAML would change {key}"
        return error(message, help="put it in quotes")
    reading = spell(node.data)
    message = f"the value of {argument}: YAML reads {node.text} as {reading}"
    return error(message, help=f'write "{node.text}" for text, or {reading} if that is meant')


def _reference_in_key(key: str) -> GitopsmithError:
    help = "write such a key into the spec by hand, or add --literal if it is plain text"
    return error(f"the key {key} holds a reference", help=help)


def _data_at(roots: Roots, path: KeyPath) -> list[object]:
    return [found.data for root in roots if (found := descend(root, path))]


def parse_all(arguments: Sequence[str], literal: bool = False) -> list[Assignment]:
    assignments = [Assignment.parse(argument, literal) for argument in arguments]
    paths = sorted(each.path for each in assignments)
    for path, following in pairwise(paths):
        if following[: len(path)] == path:
            raise error(f"{path} is given twice", help="keep one")
    return assignments


def setting_shape(path: KeyPath) -> Shape | None:
    """None where anything goes, as inside `values`."""
    shape: Shape = spec_format().settings
    for depth, step in enumerate(path):
        if isinstance(shape, Record) and step not in shape.fields:
            help = suggest(step, shape.fields)
            if not depth and step in ("only", "except", "overrides"):
                help = "to choose clusters, use `set --on` or `add service --only`"
            elif not depth and step in ("extends", "forEach"):
                help = "write it into the spec, and run gitopsmith generate"
            elif not depth and (len(path) > 1 or not nearest(step, shape.fields)):
                help = f"for a Helm value, write {KeyPath(('values', *path))}"
            raise error(f"{KeyPath(path[: depth + 1])} is not a setting", help=help)
        if not isinstance(shape, Record | MapOf):
            return None
        shape = shape.fields[step] if isinstance(shape, Record) else shape.item
    return None if isinstance(shape, OneOf) else shape
