"""Values as the page holds them: each once, and without its secrets."""

from functools import cache
from typing import TypeVar

from gitopsmith.analysis.trace.origins import Origin, sources
from gitopsmith.analysis.trace.overridden import NOTHING, Overridden
from gitopsmith.base.trees import Json
from gitopsmith.base.yaml.scalars import meaning
from gitopsmith.base.yaml.write import double_quoted, flow
from gitopsmith.problems.secrecy.files import LONE_REFERENCE
from gitopsmith.problems.secrecy.signs import scalar_text
from gitopsmith.problems.secrecy.text import HIDDEN, hide
from gitopsmith.problems.secrecy.trees import SECRET, Finder
from gitopsmith.resolve.value import DEFAULT, Value
from gitopsmith.spec.references import KeyPath

_Entry = TypeVar("_Entry")


class Table(dict[_Entry, int]):
    """Gives each distinct entry the next number."""

    def __missing__(self, entry: _Entry) -> int:
        return self.setdefault(entry, len(self))


class Store:
    """Values as a graph of numbered nodes.

    A leaf is (text, site, *the nodes that its references led to, *~those that it overrode), and a
    map or a list is (shape, site, *its items). A shape lists their keys, and a site is where one
    was defined. `nodes` pairs each with its secrets, since hidden leaves read alike.
    """

    def __init__(self) -> None:
        self.nodes: Table[tuple[tuple[int | str, ...], frozenset[str] | None]] = Table()
        self.shapes: Table[tuple[str, ...]] = Table()
        self.sites: Table[tuple[str, str, str | None] | None] = Table()
        # Hidden leaves read alike. Those with the same number here are alike.
        self.hidden: dict[int, int] = {}
        self._secrets: Table[frozenset[str]] = Table()
        self._finder = Finder()
        self._known: dict[tuple[Value, str, Overridden, str], int] = {}
        self._shape = cache(lambda keys: self.shapes[tuple(map(_step, keys))])

    def look_for(self, passwords: frozenset[str]) -> None:
        """Hide copies of these too, in what is added from now on."""
        self._finder, self._known = Finder(passwords), {}

    def add(
        self, value: Value, lost: Overridden = NOTHING, name: str = "", used_as: str = ""
    ) -> int:
        """`name` says what the value holds, as in secrecy/trees.py. `used_as` is its user's."""
        key = value, name, lost, used_as
        if key not in self._known:
            if value.data and isinstance(value.data, dict | list):
                self._known[key] = self._branch(value, lost, name)
            else:
                self._known[key] = self._leaf(value, lost, name, used_as)
        return self._known[key]

    def _branch(self, value: Value, lost: Overridden, name: str) -> int:
        keys = tuple(value.data) if isinstance(value.data, dict) else range(len(value.data))
        site, below = self._site(value, name), dict(lost.below)
        named = self._finder.children(value, name).items()
        items = [self.add(item, below.get(key, NOTHING), its) for key, (item, its) in named]
        return self.nodes[(self._shape(keys), site, *items), None]

    def _leaf(self, value: Value, lost: Overridden, name: str, used_as: str) -> int:
        secrets, below = self._finder.secrets(value, name), dict(lost.below)
        shown = self._finder.shown(value, name) if secrets else value.data
        # What a secret has replaced is one too, and so is what an empty password has.
        role = SECRET if secrets else used_as or name
        parts = []
        for source in sources(value):
            # What went into the hidden part would give it away.
            its = SECRET if secrets and scalar_text(source) not in shown else ""
            its_lost = below.get(source, NOTHING)
            parts.append(self.add(source, its_lost, its, "" if its_lost is NOTHING else role))
        parts += [~self._loser(each, role) for each in lost.values]
        number = self.nodes[(_text(shown), self._site(value, name), *parts), secrets]
        if secrets:
            self.hidden[number] = self._secrets[secrets]
        return number

    def _loser(self, value: Value, name: str) -> int:
        """One line of text, whatever its shape: its references are not followed."""
        return self.nodes[(_text(self._shown(value, name)), self._site(value, name)), None]

    def _shown(self, value: Value, name: str) -> Json:
        if not self._finder.secrets(value, name):
            plain: Json = value.plain()
            return plain
        if not isinstance(value.data, dict | list):
            return self._finder.shown(value, name)
        items = {key: self._shown(*x) for key, x in self._finder.children(value, name).items()}
        return items if isinstance(value.data, dict) else list(items.values())

    def _site(self, value: Value, name: str) -> int:
        if value.layer is DEFAULT:
            return self.sites[None]
        origin = Origin(value)
        template = origin.template
        if template and not LONE_REFERENCE.fullmatch(template):
            template = HIDDEN if self._finder.secrets(value, name) else hide(template)
        return self.sites[origin.location, origin.layer, template]


def _step(key: str | int) -> str:
    """A key as it continues a path: `.tag`, `[0]` or `["a.b/c"]`."""
    return f"[{key}]" if isinstance(key, int) else str(KeyPath(("_", key)))[1:]


def _text(data: object) -> str:
    """A string has quotes only where it would be taken for something else."""
    if not isinstance(data, str):
        return flow(data)
    is_clear = data == data.strip() and data[:1] != '"' and data not in ("[]", "{}")
    if "\n" in data.strip() or (is_clear and data.isprintable() and meaning(data) == data):
        return str(data)
    return double_quoted(data)
