"""What several services repeat becomes a template, or one service with `forEach`.

A template takes whole leaves, each at the scope where the service had it. So no leaf is set twice,
and the order of a service's layers and its templates' never matters.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gitopsmith.commands.importing.comments import Comment, holds
from gitopsmith.commands.importing.layers import BASE, Path, put
from gitopsmith.commands.importing.model import Data
from gitopsmith.commands.importing.names import slug, unused
from gitopsmith.commands.importing.text import fingerprint, length, referring

_LEAST_SAVED = 12  # lines
_MOST_TEMPLATES = 3  # for one service
_FEWEST_INSTANCES = 3
_WITHOUT_REFERENCES = ("only", "dependsOn")


@dataclass
class Definition:
    """A service or a template: its settings, and the comments of its values, by layer."""

    layers: dict[str, Data] = field(default_factory=lambda: defaultdict(dict))
    comments: dict[str, list[Comment]] = field(default_factory=lambda: defaultdict(list))


class _Leaf(NamedTuple):
    path: Path  # it starts with the layer
    fingerprint: str


def join_instances(services: dict[str, Definition]) -> dict[str, Definition]:
    """`portal-acme` and `portal-globex`, if they differ in nothing but that word."""
    families: dict[tuple[str, str], dict[str, Definition]] = defaultdict(dict)
    for name, each in services.items():
        words = name.split("-")
        for at in range(1, len(words)):
            stem, key = "-".join(words[:at]), "-".join(words[at:])
            general = Definition(comments=each.comments)
            for path, value in _leaves(each.layers):
                put(general.layers, path, _general(path, value, key, "each.key"))
            families[stem, fingerprint([general.layers, each.comments])][key] = general
    result = dict(services)
    for (stem, _), family in sorted(families.items(), key=lambda each: -len(each[1])):
        names = [f"{stem}-{key}" for key in family]
        is_free = stem not in services | result and all(
            x in services and x in result for x in names
        )
        if len(family) >= _FEWEST_INSTANCES and is_free:
            result = {name: each for name, each in result.items() if name not in names}
            result[stem] = next(iter(family.values()))
            result[stem].layers[BASE]["forEach"] = list(family)
    return dict(sorted(result.items()))


def lift_templates(services: dict[str, Definition]) -> dict[str, Definition]:
    """Takes the templates' leaves out of the services, and gives them `extends`."""
    own = {name: dict(_leaves(each.layers)) for name, each in services.items()}
    users, values = _users(own)
    templates: dict[str, Definition] = {}
    extends: dict[str, list[str]] = defaultdict(list)
    while found := _best(users, values):
        members, leaves = found
        template = Definition()
        for leaf in leaves:
            put(template.layers, leaf.path, values[leaf])
        name = unused(_name(template, members), templates)
        templates[name] = template
        for member in members:
            extends[member].append(name)
            for leaf in leaves:
                del own[member][leaf.path]
        full = {member for member in members if len(extends[member]) == _MOST_TEMPLATES}
        taken = {leaf.path for leaf in leaves}
        users = {x: who - (members if x.path in taken else full) for x, who in users.items()}
    for name, names in extends.items():
        service = services[name]
        service.layers = defaultdict(dict, {BASE: {"extends": names if names[1:] else names[0]}})
        for path, value in own[name].items():
            put(service.layers, path, value)
        _move_comments(service, [templates[each] for each in names])
    return templates


def _leaves(data: Data, path: Path = ()) -> Iterator[tuple[Path, object]]:
    for key, item in data.items():
        # A layer can name a chart only as a whole.
        if isinstance(item, dict) and (item or not path) and (len(path), key) != (1, "chart"):
            yield from _leaves(item, (*path, key))
        else:
            yield (*path, key), item


def _general(path: Path, value: object, word: str, reference: str) -> object:
    is_remote = path[1] == "chart" and isinstance(value, dict) and value.keys() != {"path"}
    return (
        value if is_remote or path[1] in _WITHOUT_REFERENCES else referring(value, word, reference)
    )


def _users(
    services: dict[str, dict[Path, object]],
) -> tuple[dict[_Leaf, frozenset[str]], dict[_Leaf, object]]:
    """Who has each leaf that several have, as it is or with its own name in it."""
    users: dict[_Leaf, set[str]] = defaultdict(set)
    values = {}
    for name, leaves in services.items():
        is_many = (BASE, "forEach") in leaves
        for path, value in leaves.items():
            for form in (value, value if is_many else _general(path, value, name, "service.name")):
                users[leaf := _Leaf(path, fingerprint(form))].add(name)
                values[leaf] = form
    return {leaf: frozenset(who) for leaf, who in users.items() if len(who) > 1}, values


def _best(
    users: dict[_Leaf, frozenset[str]], values: dict[_Leaf, object]
) -> tuple[frozenset[str], list[_Leaf]] | None:
    """The services, with all that they have in common, for which a template saves most."""
    lines: dict[frozenset[str], int] = defaultdict(int)
    for leaf, who in users.items():
        if len(who) > 1:
            lines[who] += length(values[leaf]) + isinstance(values[leaf], dict | list)

    def saved(members: frozenset[str]) -> int:
        common = sum(count for who, count in lines.items() if members <= who)
        return (len(members) - 1) * common - len(members)

    members = max(lines, key=saved, default=None)
    if members is None or saved(members) < _LEAST_SAVED:
        return None
    return members, list({x.path: x for x, who in users.items() if members <= who}.values())


def _name(template: Definition, members: frozenset[str]) -> str:
    """After the chart, or a word in each member's name, or else what it sets."""
    chart = template.layers.get(BASE, {}).get("chart", {})
    named = chart.get("name") or chart.get("path", "").rpartition("/")[2]
    if named and "<<" not in named:
        return slug(named)
    if words := set.intersection(*(set(name.split("-")) for name in members)):
        return max(sorted(words), key=len)
    paths = [path for path, _ in _leaves(template.layers)]
    keys = {path[2] if path[1] == "values" and path[2:] else path[1] for path in paths}
    return slug(keys.pop()) if len(keys) == 1 else "common"


def _move_comments(service: Definition, templates: list[Definition]) -> None:
    for layer, comments in service.comments.items():
        staying: list[Comment] = []
        for comment in comments:
            for home in (service, *templates):
                if holds(home.layers.get(layer, {}).get("values"), comment.steps):
                    listed = staying if home is service else home.comments[layer]
                    listed += [comment] if home is service or comment not in listed else []
                    break
        service.comments[layer] = staying
