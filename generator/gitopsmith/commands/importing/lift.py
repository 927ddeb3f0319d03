"""Say once what services or clusters repeat, where it can hardly be a coincidence."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from gitopsmith.commands.importing.layers import Column, Path, agreeing
from gitopsmith.commands.importing.names import unused
from gitopsmith.commands.importing.text import fingerprint, referring

# What a service may inherit. The rest says what the service is.
_INHERITED = (
    *("namespace", "release", "sync", "protect", "skipCrds", "namespaceLabels", "names"),
    *("fleet", "argocd"),
)
_RELEASE = ("release",)
_WORD = re.compile(r"(?!v?\d)[A-Za-z][\w./:@-]*")  # not a version, an amount or prose
_ADDRESS = re.compile(r"[a-z]\.[a-z]{2,}(:\d+)?(/|$)")
_FILE_NAME = re.compile(r"\.(ya?ml|json|crt|key|pem|conf|txt)$")
_VAGUE_KEYS = ("name", "type", "value", "url", "host", "key", "mode")


@dataclass
class ServiceDraft:
    entries: list[str]
    columns: dict[Path, Column]


_Leaf = tuple[ServiceDraft, Path, Column]


def lift_cluster_names(services: dict[str, ServiceDraft]) -> None:
    """Text that differs between entries only in their names."""
    for service in services.values():
        for path, column in service.columns.items():
            general = {x: referring(value, x, "cluster.name") for x, value in column.items()}
            if len(agreeing(general)) == 1 < len(column) and path[0] != "chart":
                service.columns[path] = general


def lift_shared(services: dict[str, ServiceDraft]) -> dict[Path, Column]:
    """Words that vary alike in two services, and addresses that three services have."""
    shared: dict[Path, Column] = {}
    for name, users in _alike_words(services):
        widest = users[0][2]
        varying = {id(service) for service, _, column in users if len(set(column.values())) > 1}
        is_address = all(_ADDRESS.search(x) and not _FILE_NAME.search(x) for x in widest.values())
        if len(varying) > 1 or (is_address and len({id(each[0]) for each in users}) > 2):
            key = unused(name, [path[0] for path in shared])
            shared[key,] = widest
            for service, path, column in users:
                service.columns[path] = dict.fromkeys(column, f"<< shared.{key} >>")
    return shared


def _alike_words(services: dict[str, ServiceDraft]) -> list[tuple[str, list[_Leaf]]]:
    """The values that have one name and agree, with that name."""
    leaves = [
        (service, path, column)
        for service in services.values()
        for path, column in service.columns.items()
        if path[0] == "values" and path[1:] and _name(path)
        if all(isinstance(word, str) and _WORD.fullmatch(word) for word in column.values())
    ]
    # A service that is on fewer entries joins the widest column that it agrees with.
    alike: dict[str, list[list[_Leaf]]] = defaultdict(list)
    for leaf in sorted(leaves, key=lambda each: -len(each[2])):
        known = alike[_name(leaf[1])]
        if wider := next((x for x in known if leaf[2].items() <= x[0][2].items()), None):
            wider.append(leaf)
        else:
            known.append([leaf])
    return [(name, users) for name, known in alike.items() for users in known]


def _name(path: Path) -> str:
    name = path[-2] + path[-1].title() if path[-1] in _VAGUE_KEYS and path[2:] else path[-1]
    return name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else ""


def lift_defaults(services: dict[str, ServiceDraft]) -> dict[Path, Column]:
    """Settings that every service of an entry has, and most of them alike."""
    defaults = {}
    for path in {path: None for each in services.values() for path in each.columns}:
        if path[0] not in _INHERITED:
            continue
        having = {name: each.columns.get(path, {}) for name, each in services.items()}
        # Names are kept by part, and do nothing for a service without that part.
        lacking = set() if path[0] == "names" else set(_gaps(services, path, having))
        plain = {
            name: {entry: value for entry, value in column.items() if entry not in lacking}
            for name, column in having.items()
            if column.keys() - lacking
        }
        general = {
            name: {x: referring(value, name, "service.name") for x, value in column.items()}
            for name, column in plain.items()
        }
        usual, followers = max(_usual(plain), _usual(general), key=lambda each: len(each[1]))
        if len(followers) > max(1, len(plain) / 2):
            defaults[path] = usual
            for name in followers:
                rest = {entry: value for entry, value in having[name].items() if entry in lacking}
                services[name].columns[path] = rest
    _drop_default_releases(defaults, services)
    return defaults


def _drop_default_releases(defaults: dict[Path, Column], services: dict[str, ServiceDraft]) -> None:
    """A release that has its service's name goes without saying."""
    if set(defaults.get(_RELEASE, {}).values()) <= {"<< service.name >>"}:
        defaults.pop(_RELEASE, None)
        for name, each in services.items():
            if set(each.columns.get(_RELEASE, {}).values()) == {name}:
                del each.columns[_RELEASE]


def _gaps(
    services: dict[str, ServiceDraft], path: Path, having: dict[str, Column]
) -> Iterator[str]:
    """The entries on which some service does without the setting."""
    for name, each in services.items():
        for entry in each.entries:
            if entry not in having[name] and not _replaces_null(each, entry, path, having):
                yield entry


def _replaces_null(
    service: ServiceDraft, entry: str, path: Path, having: dict[str, Column]
) -> bool:
    """Whether it has a map where the others have null, and so would not inherit that."""
    is_null = all(value is None for column in having.values() for value in column.values())
    columns = service.columns.items()
    return is_null and any(at[: len(path)] == path and entry in column for at, column in columns)


def _usual(by_service: dict[str, Column]) -> tuple[Column, list[str]]:
    """The commonest value on each entry, and the services that have just those."""
    usual = {}
    for entry in {entry: None for column in by_service.values() for entry in column}:
        row = {name: column[entry] for name, column in by_service.items() if entry in column}
        usual[entry] = row[agreeing(row)[0][0]]
    return usual, [
        name
        for name, column in by_service.items()
        if fingerprint(column) == fingerprint({entry: usual[entry] for entry in column})
    ]
