"""Fill in a set's placeholders, in either style."""

import re
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any

import yaml

from gitopsmith.base.place import Place
from gitopsmith.base.trees import Map, children
from gitopsmith.base.yaml.nodes import Trail, as_go, list_at, place_at, walk, with_data
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.scalars import meaning
from gitopsmith.engines.argocd.behaviour import normalize
from gitopsmith.engines.argocd.scan.model import ApplicationSet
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


def flatten(value: object, prefix: str = "") -> dict[str, str]:
    """A row as selectors and old-style placeholders see it: dotted keys, and text."""
    if not isinstance(value, dict | list):
        return {prefix[:-1]: show(value)}
    flat: dict[str, str] = {}
    for key, child in children(value).items():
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
    """Give each node the place of the host's line with its text, or else with its key.

    Line numbers do not tell, since the host may have been a template.
    """
    texts, host_places = _lines_of(host)
    nodes = {node for _, node in walk(root)}  # an alias comes twice
    written = root.file.lines
    places = {}
    last = 0
    for number in sorted({node.line for node in nodes}):
        line = "".join(written[number - 1 : number]).strip()
        key = line.partition(":")[0] + ":"
        for index in chain(range(last, len(texts)), range(last)):
            if texts[index] == line or texts[index].startswith(key):
                last = index
                break
        places[number] = host_places[last]
    for node in nodes:
        node.file, node.line, node.column, node.length = places[node.line]
    return root


@lru_cache(maxsize=8)  # each row of a set renders the same patch
def _lines_of(host: Node) -> tuple[list[str], list[Place]]:
    """The stripped lines of a string, and the place of each."""
    lines = host.text.split("\n")
    offsets = accumulate((len(line) + 1 for line in lines), initial=0)
    return [line.strip() for line in lines], [place_at(host, offset) for offset in offsets]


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
    functions={name: sprig for name, sprig in SPRIG.items() if name != "getHostByName"}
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


def filled_text(app_set: ApplicationSet, node: Node, row: Map) -> str:
    """A string of a set, with its placeholders filled in from a row."""
    if not app_set.is_go:
        return OLD_STYLE.sub(lambda tag: _old_style_value(tag, row), node.text)
    options = list_at(app_set.node, "spec.goTemplateOptions")
    is_strict = bool(options) and options[-1].text == "missingkey=error"
    try:
        return gotemplate.render(node.text, row, DIALECT, strict=is_strict)
    except Unsupported as failure:
        raise Unknowable(Problem(str(failure), place_at(node, failure.offset))) from None
    except TemplateError as failure:
        place = place_at(node, failure.offset)
        if failure.kind != "key":
            raise frozen(str(failure), place, "correct the template") from None
        match = nearest(failure.name, (key.split(".")[-1] for key in flatten(row)))
        help = f"did you mean {match}?" if match else "give every row this key, or use `dig`"
        raise Frozen(UNDEFINED_PARAMETER.at(place, f"a row has no {failure.name}", help)) from None


def filled_tree(app_set: ApplicationSet, node: Node, row: Map, spare: Trail = ()) -> Node:
    """A part of a set with each string and key filled in, but for those under the keys `spare`."""
    if isinstance(node.data, list):
        return with_data(node, [filled_tree(app_set, item, row, spare) for item in node.data])
    if not isinstance(node.data, dict):
        return with_data(node, filled_text(app_set, node, row)) if "{{" in node.text else node
    data, keys = {}, {}
    for name, child in node.data.items():
        key = filled_tree(app_set, node.keys[name], row)
        keys[key.text] = key
        below = spare[1:] if spare[:1] == (name,) else ()
        data[key.text] = child if spare == (name,) else filled_tree(app_set, child, row, below)
    return with_data(node, data, keys)


def _old_style_value(tag: re.Match[str], row: Map) -> str:
    value = row.get(tag[1].strip())
    return value if tag[2] and isinstance(value, str) else tag[0]
