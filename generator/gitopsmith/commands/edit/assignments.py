"""`KEY=VALUE` and `KEY:=YAML`, and the type that such a value gets."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.scalars import (
    is_ambiguous,
    is_long_identifier,
    loses_spelling,
    meaning,
    spell,
)
from gitopsmith.base.yaml.tags import UNSET
from gitopsmith.commands.edit import patching
from gitopsmith.commands.edit.patching import QuotedSpecText, SpecText, descend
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
    """One argument of the command line. `key` is `path` as it was typed."""

    key: str
    path: KeyPath
    text: str
    is_yaml: bool  # it was given with `:=`
    literal: bool  # whether << … >> in the text is plain text, and no reference

    def data(self, here: Roots, elsewhere: Roots = (), shape: Shape | None = None) -> object:
        """The value to write, of the type that the key has `here` or, if it is new, `elsewhere`."""
        self._refuse_bad_parents(here, elsewhere)
        now = patching.data_at(here, self.path) or patching.data_at(elsewhere, self.path)
        parents = (descend(root, self.path[:-1]) for root in (*here, *elsewhere))
        is_tag = is_image_version(self.path, parents) and not _is_number_on_purpose(here, self.path)
        if self.is_yaml:
            return self._read_yaml(as_text=isinstance(shape, Text), is_tag=is_tag)
        is_in_text_map = _TEXT_MAP.fullmatch("".join(self.path[-2:-1]))
        if has_reference(self.text) and not self.literal:
            return QuotedSpecText(self.text) if is_in_text_map else SpecText(self.text)
        for old in now:
            if isinstance(old, dict | list):
                help = f"name a key or an item in it, or give all of it as {self.key}:=YAML"
                raise error(f"{self.key} is {describe(old)}", help=help)
        if isinstance(shape, Flag | Count):
            return meaning(self.text) if self.text else ""
        if is_tag:
            return self._image_version()
        if isinstance(shape, Text) or is_in_text_map:
            return self.text
        return self._typed_like(now)

    def _image_version(self) -> str:
        """The text as a tag or digest. Raises for what an unset variable or a CRLF makes of one."""
        if re.search(r"\s", self.text):
            raise error(f"{self.key} cannot be {self.text!r}", help="leave out the white space")
        if not self.text and self.path[-1].lower().endswith("tag"):
            raise error(f"{self.key} is empty", help=f"""if it should be, write {self.key}:='""'""")
        return self.text

    def _typed_like(self, now: Sequence[object]) -> object:
        """The text, or the number or boolean that it spells, going by the key's values `now`."""
        bare = meaning(self.text)  # as YAML would read it without quotes
        types = set(map(type, now))
        if not self.text or str in types or (isinstance(bare, float) and not math.isfinite(bare)):
            return self.text
        key = self.path[-1]
        is_misread_tag = key.lower().endswith("tag") and loses_spelling(self.text, bare)
        if _is_number(bare) and (is_misread_tag or is_long_identifier(key, bare)):
            return self.text
        if not loses_spelling(self.text, bare) or _has_one_meaning(key, self.text, types):
            return bare
        if types & {int, float} and not isinstance(bare, bool):
            if is_password(key, self.text):
                message = f"{self.key} is a number, and as one this value would change"
                raise error(message, help=f"""for text, write {self.key}:='"TEXT"'""")
            message = f"{self.key} is a number, and as one {self.text} would turn into {bare}"
            help = f"""write {self.key}:={bare} for that, or {self.key}:='"{self.text}"' for text"""
            raise error(message, help=help)
        return self.text

    def _read_yaml(self, as_text: bool, is_tag: bool) -> object:
        problems = Problems()
        try:
            node = read_document(self.text.encode(), "", problems, (UNSET,))
            problems.raise_errors()
        except GitopsmithError as failure:
            is_secret = is_password(self.path[-1], self.text)
            reason = "not valid YAML" if is_secret else failure.problems[0].message
            message = f"the value of {self.key}: {reason}"
            raise error(message, help=f"for text, write {self.key}=TEXT") from None
        if not node.line and not node.tag:
            return None
        if as_text and node.text and not node.tag and not has_reference(node.text):
            return node.text
        return self._as_data(node, self.path, is_tag)

    def _as_data(self, node: Node, path: tuple[str, ...], is_tag: bool = False) -> object:
        """A node as data, in which scalars and references mean what they would in the spec."""
        if node.tag == UNSET:
            if node.text or node.data is not None:
                raise error(f"the value of {self.key}: nothing can follow {UNSET}")
            return patching.UNSET_KEY
        if isinstance(node.data, dict):
            entries = {}
            for key, item in node.data.items():
                _refuse_reference(key, [key], self.literal)
                below = (*path, key)
                entries[key] = self._as_data(item, below, is_image_version(below, [node]))
            return entries
        if isinstance(node.data, list):
            return [self._as_data(item, path) for item in node.data]
        if is_tag and _is_number(node.data):
            return node.text
        if is_ambiguous(path[-1], node.text, node.data):
            raise _ambiguity_error(self.key, path[-1], node)
        if has_reference(node.data) and not self.literal:
            return SpecText(node.text) if node.bare else QuotedSpecText(node.text)
        return node.data

    def _refuse_bad_parents(self, here: Roots, elsewhere: Roots) -> None:
        """Raise if the path leads through a scalar, or to an item of a list that is not there."""
        for depth, step in enumerate(self.path):
            parent = KeyPath(self.path[:depth])
            means_list = f"[{step}]" in self.key or patching.has_list_at(elsewhere, parent)
            if patching.is_index(step) and means_list and not patching.has_list_at(here, parent):
                help = f"give the whole list: {parent}:='[a, b]'"
                raise error(f"{parent} is not a list yet", help=help)
            for old in patching.data_at(here, parent):
                if old not in (None, "") and not isinstance(old, dict | list):
                    help = f"replace it whole with {parent}:='{{{step}: …}}'"
                    raise error(f"{parent} is {describe(old)}, not a map", help=help)


def parse_assignments(arguments: Sequence[str], literal: bool) -> list[Assignment]:
    assignments = []
    for argument in arguments:
        if not (match := _ASSIGNMENT.fullmatch(argument)):
            raise error(f"{argument} is not KEY=VALUE", help="write it like values.image.tag=1.2.3")
        if re.search("[\ud800-\udfff]", argument):
            raise error("an argument's encoding is not UTF-8")
        key, colon, text = match.groups()
        path = parse_path(key)
        _refuse_reference(key, path, literal)
        assignments.append(Assignment(key, path, text, bool(colon), literal))
    paths = sorted(assignment.path for assignment in assignments)
    for path, following in pairwise(paths):
        if following[: len(path)] == path:
            raise error(f"{path} is given twice", help="keep one")
    return assignments


def setting_shape(path: KeyPath) -> Shape | None:
    """The shape of a setting, or None where anything goes. Raises if it is not a setting."""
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


def _ambiguity_error(argument: str, key: str, node: Node) -> GitopsmithError:
    if is_password(key, node.text):
        message = f"the value of {argument}: YAML would change {key}"
        return error(message, help="put it in quotes")
    reading = spell(node.data)
    message = f"the value of {argument}: YAML reads {node.text} as {reading}"
    return error(message, help=f'write "{node.text}" for text, or {reading} if that is meant')


def _refuse_reference(key: str, steps: Sequence[str], literal: bool) -> None:
    if not literal and any(map(has_reference, steps)):
        help = "write such a key into the spec by hand, or add --literal if it is plain text"
        raise error(f"the key {key} holds a reference", help=help)
