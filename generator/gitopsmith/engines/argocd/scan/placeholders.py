"""Fill in a set's placeholders, in either style."""

import re
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

import yaml

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import Trail, as_go, is_true, list_at, place_at, with_data
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.scalars import meaning
from gitopsmith.engines.argocd.scan.model import Parameters
from gitopsmith.engines.scanning.checks import INVALID_YAML
from gitopsmith.kube import gotemplate
from gitopsmith.kube.gotemplate import TemplateError, Unsupported
from gitopsmith.kube.gotemplate.functions import SPRIG, Function
from gitopsmith.kube.gotemplate.values import show
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems, nearest
from gitopsmith.problems.rule import Finding, Rule

OLD_STYLE = re.compile(r"\{\{((?:(?!\}\}).)*)(\}\}|\Z)", re.DOTALL)


class Frozen(GitopsmithError):
    """Argo CD fails here, and then creates, changes and deletes nothing for the whole set."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding


class Unknowable(GitopsmithError):
    """The repo alone does not tell what Argo CD does here."""


BROKEN_SET = Rule(
    "broken-set",
    "error",
    "A generator or template fails, which freezes the set.",
    """Examples are a matrix of three, rows with equal merge keys, and `eq` on a number and
    text. The message names the cause.""",
)


def frozen(message: str, place: Place, help: str) -> Frozen:
    return Frozen(BROKEN_SET.at(place, message, help))


def normalize(name: str) -> str:
    return re.sub("[^-a-z0-9.]", "-", name.lower())[:253].strip("-.")


def flatten(value: object, prefix: str = "") -> dict[str, str]:
    """A row as selectors and old-style placeholders see it: dotted keys, and text."""
    if not isinstance(value, dict | list):
        return {prefix[:-1]: show(value)}
    flat: dict[str, str] = {}
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        flat |= flatten(child, f"{prefix}{key}.")
    return flat


@lru_cache(maxsize=64)  # many rows of a set give the same text
def read_embedded(text: str, host: Node) -> Node | None:
    """The first document of the YAML that a string holds, placed on that string's lines."""
    try:
        documents = read_documents(text.encode(), host.file.name, Problems())
    except GitopsmithError as failure:
        problem = failure.problems[0]
        line = problem.place.line if problem.place and text == host.text else 0
        offset = len("".join(text.splitlines(keepends=True)[: line - 1])) if line else -1
        place = place_at(host, offset)
        raise Frozen(INVALID_YAML.at(place, problem.message, problem.help)) from None
    return _moved_into(host, documents[0]) if documents else None


def _moved_into(host: Node, root: Node) -> Node:
    """The host may have been a template, so a line is found by its text, or else by its key."""
    lines = _lines_of(host)
    nodes = [root]
    for node in nodes:  # it grows as we go
        if isinstance(node.data, dict):
            nodes += (*node.keys.values(), *node.data.values())
        elif isinstance(node.data, list):
            nodes += node.data
    written = root.file.lines
    places, last = {}, 0
    for number in sorted({node.line for node in nodes}):
        line = "".join(written[number - 1 : number]).strip()
        key = line.partition(":")[0] + ":"
        for index in chain(range(last, len(lines)), range(last)):
            if lines[index].text == line or lines[index].text.startswith(key):
                last = index
                break
        places[number] = lines[last].place
    for node in set(nodes):  # an alias comes twice
        node.file, node.line, node.column, node.length = places[node.line]
    return root


class _Line(NamedTuple):
    text: str
    place: Place


@lru_cache(maxsize=8)  # each row of a set renders the same patch
def _lines_of(host: Node) -> list[_Line]:
    lines = host.text.split("\n")
    offsets = accumulate((len(line) + 1 for line in lines), initial=0)
    places = (place_at(host, offset) for offset in offsets)
    return list(map(_Line, map(str.strip, lines), places))


def _slugify(*arguments: Any) -> str:
    *options, name = arguments
    most, whole_words = options + [50, True][len(options) :]
    slug = re.sub("[-.]+", "-", normalize(str.lower(name)))
    if 0 < most < len(slug):
        cut = slug.rfind("-", 0, most + 1) if whole_words else -1
        slug = slug[: cut if cut > 0 else most]
    return slug


class _GoDumper(yaml.CSafeDumper):
    """Lays YAML out as go-yaml does. Both descend from libyaml."""

    def represent_data(self, data: object) -> Any:
        if isinstance(data, str):
            style = "|" if "\n" in data else '"' if meaning(data) != data else None
            return self.represent_scalar("tag:yaml.org,2002:str", data, style)
        if isinstance(data, float) and data.is_integer():
            data = int(data)
        return super().represent_data(dict(data) if isinstance(data, dict) else data)

    def ignore_aliases(self, data: object) -> bool:
        return True


def _to_yaml(value: object) -> str:
    dumped = yaml.dump(value, Dumper=_GoDumper, allow_unicode=True)
    return dumped.removesuffix("...\n" if dumped.endswith("\n...\n") else "").removesuffix("\n")


def _from_yaml(text: str, shape: type) -> object:
    try:
        documents = read_documents(text.encode(), "", Problems())
    except GitopsmithError as failure:
        raise TemplateError(failure.problems[0].message) from None
    data = as_go(documents[0]) if documents else shape()
    if not isinstance(data, shape):
        raise TemplateError(f"the YAML is not a {'map' if shape is dict else 'list'}")
    return gotemplate.decoded(data)


DIALECT = gotemplate.Dialect(
    functions={name: each for name, each in SPRIG.items() if name != "getHostByName"}
    | {
        "normalize": Function("s", normalize),
        "slugify": Function("aa*", _slugify),
        "toYaml": Function("a", _to_yaml),
        "fromYaml": Function("s", lambda text: _from_yaml(text, dict)),
        "fromYamlArray": Function("s", lambda text: _from_yaml(text, list)),
    }
)


UNDEFINED_PARAMETER = Rule(
    "undefined-parameter",
    "error",
    "A placeholder names a parameter that a row does not have.",
    """The result is `<no value>`, the braces themselves, or a frozen set. Correct the name, or
    give every row the key.""",
)


class Filler:
    """One set's way with placeholders."""

    def __init__(self, application_set: Node) -> None:
        self.go = is_true(application_set, "spec.goTemplate")
        options = [each.text for each in list_at(application_set, "spec.goTemplateOptions")]
        self._strict = options[-1:] == ["missingkey=error"]

    def text(self, node: Node, row: Parameters) -> str:
        if not self.go:
            return OLD_STYLE.sub(lambda tag: _old_style_value(tag, row), node.text)
        try:
            return gotemplate.render(node.text, row, DIALECT, strict=self._strict)
        except Unsupported as failure:
            raise Unknowable(Problem(str(failure), place_at(node, failure.offset))) from None
        except TemplateError as failure:
            place = place_at(node, failure.offset)
            if failure.kind != "key":
                raise frozen(str(failure), place, "correct the template") from None
            match = nearest(failure.name, (key.split(".")[-1] for key in flatten(row)))
            help = f"did you mean {match}?" if match else "give every row this key, or use `dig`"
            message = f"a row has no {failure.name}"
            raise Frozen(UNDEFINED_PARAMETER.at(place, message, help)) from None

    def tree(self, node: Node, row: Parameters, spare: Trail = (), trail: Trail = ()) -> Node:
        """Each string and key is a template of its own, but for those under `spare`."""
        if isinstance(node.data, list):
            return with_data(node, [self.tree(item, row, spare, trail) for item in node.data])
        if not isinstance(node.data, dict):
            return with_data(node, self.text(node, row)) if "{{" in node.text else node
        data, keys = {}, {}
        for name, child in node.data.items():
            key = self.tree(node.keys[name], row)
            spared = (*trail, name) == spare
            keys[key.text] = key
            data[key.text] = child if spared else self.tree(child, row, spare, (*trail, name))
        return with_data(node, data, keys)


def _old_style_value(tag: re.Match[str], row: Parameters) -> str:
    value = row.get(tag[1].strip())
    return value if tag[2] and isinstance(value, str) else tag[0]
