"""Say once what services or clusters repeat, where it can hardly be a coincidence."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass

from gitopsmith.adopt.layers import Column, Path, agreeing
from gitopsmith.adopt.names import unused
from gitopsmith.adopt.text import fingerprint, referring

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
class Service:
    entries: list[str]
    columns: dict[Path, Column]


def lift_cluster_names(services: dict[str, Service]) -> None:
    """Text that differs between entries only in their names."""
    for service in services.values():
        for path, column in service.columns.items():
            general = {x: referring(value, x, "cluster.name") for x, value in column.items()}
            if len(agreeing(general)) == 1 < len(column) and path[0] != "chart":
                service.columns[path] = general


def lift_shared(services: dict[str, Service]) -> dict[Path, Column]:
    """Words that vary alike in two services, and addresses that three services have."""
    users: dict[tuple[str, str], list[tuple[Service, Path]]] = defaultdict(list)
    for service in services.values():
        for path, column in service.columns.items():
            are_words = all(isinstance(x, str) and _WORD.fullmatch(x) for x in column.values())
            if path[0] == "values" and are_words and len(path) > 1:
                users[_name(path), fingerprint(column)].append((service, path))
    shared: dict[Path, Column] = {}
    for (name, _), places in users.items():
        column = places[0][0].columns[places[0][1]]
        word, count = next(iter(column.values())), len({id(service) for service, _ in places})
        is_address = _ADDRESS.search(word) and not _FILE_NAME.search(word)
        if name and (count > 1 if len(agreeing(column)) > 1 else count > 2 and is_address):
            key = unused(name, [path[0] for path in shared])
            shared[key,] = column
            for service, path in places:
                service.columns[path] = dict.fromkeys(column, f"<< shared.{key} >>")
    return shared


def _name(path: Path) -> str:
    name = path[-2] + path[-1].title() if path[-1] in _VAGUE_KEYS and path[2:] else path[-1]
    return name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else ""


def lift_defaults(services: dict[str, Service]) -> dict[Path, Column]:
    """Settings that every service has, and most of them alike."""
    defaults = {}
    for path in {path: None for each in services.values() for path in each.columns}:
        if path[0] not in _INHERITED:
            continue
        having = {name: each for name, each in services.items() if path in each.columns}
        # Names are kept by part, and do nothing for a service without that part.
        is_everywhere = len(having) == len(services) and all(
            len(each.columns[path]) == len(each.entries) for each in having.values()
        )
        if not is_everywhere and path[0] != "names":
            continue
        plain = {name: each.columns[path] for name, each in having.items()}
        general = {
            name: {x: referring(value, name, "service.name") for x, value in column.items()}
            for name, column in plain.items()
        }
        usual, followers = max(_usual(plain), _usual(general), key=lambda each: len(each[1]))
        if len(followers) > max(1, len(having) / 2):
            defaults[path] = usual
            for name in followers:
                del services[name].columns[path]
    if set(defaults.get(_RELEASE, {}).values()) <= {"<< service.name >>"}:  # it goes without saying
        defaults.pop(_RELEASE, None)
        for name, each in services.items():
            if set(each.columns.get(_RELEASE, {}).values()) == {name}:
                del each.columns[_RELEASE]
    return defaults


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
