"""From units to a spec and its files."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from gitopsmith.importing.comments import Comment, commented, comments_in, holds
from gitopsmith.importing.files import Files
from gitopsmith.importing.layers import BASE, Column, Groups, Path, columns, put
from gitopsmith.importing.lift import Service, lift_cluster_names, lift_defaults, lift_shared
from gitopsmith.importing.model import Data, Entry, Unit, Written, by_service
from gitopsmith.importing.text import escaped, fingerprint, tidied
from gitopsmith.pipeline import SPEC_NAME
from gitopsmith.source import Source
from gitopsmith.spec.format import VERSION
from gitopsmith.yaml.write import Verbatim, dump, quoted

_LONGEST_INLINE_VALUES = 20  # lines
_ORDER = (
    *("only", "namespace", "release", "chart", "kustomize", "manifests", "dependsOn", "sync"),
    *("protect", "skipCrds", "namespaceLabels", "ignoreDrift", "names", "fleet", "argocd"),
    *("valuesFrom", "valuesFiles", "values", "overrides"),
)
_NAMES_ARE_KEPT = "# `names` keeps what is installed under its old names. A change reinstalls it.\n"


def factor(project: Data, entries: list[Entry], units: list[Unit], old: Source) -> dict[str, bytes]:
    """The new repo's files, by path. Units without a `name` get the generated one."""
    files, groups = Files(old), Groups(entries)
    members = by_service(files.carried(units))
    services = {
        name: Service([x.entry for x in own], dict(columns({x.entry: _row(x) for x in own})))
        for name, own in sorted(members.items())
    }
    lift_cluster_names(services)
    everywhere = [each.name for each in entries]
    scopes: dict[str, Data] = defaultdict(dict)
    for path, column in lift_shared(services).items():
        _spread(scopes, groups, ("shared", *path), column, list(column))
    for path, column in lift_defaults(services).items():
        among = list(column) if path[0] == "names" else list({each.entry for each in units})
        _spread(scopes, groups, ("defaults", *path), column, among)

    bodies, comments = {}, []
    for name, service in services.items():
        layers: dict[str, Data] = defaultdict(dict)
        for path, column in service.columns.items():
            _spread(layers, groups, path, column, service.entries)
        _add_manifests(layers, name, members[name], groups, files)
        comments += _place_values(layers, name, members[name], groups, files)
        body = layers.pop(BASE, {})
        if len(service.entries) < len(everywhere):
            body["only"] = groups.cover(service.entries, everywhere)
        if order := [x for x in (*groups.used.values(), *everywhere) if x in layers]:
            body["overrides"] = {layer: _ordered(layers[layer]) for layer in order}
        bodies[name] = _ordered(body)

    spec = {
        "version": VERSION,
        "project": project,
        **scopes[BASE],
        "groups": {name: scopes[name] for name in groups.used.values()},
        "clusters": {x.name: _cluster(x, groups.of(x.name)) | scopes[x.name] for x in entries},
    }
    return {SPEC_NAME: commented(_text(_present(spec), bodies), comments).encode(), **files.content}


def _cluster(entry: Entry, groups: list[str]) -> Data:
    return _present(escaped(entry.keys)) | ({"groups": _on_one_line(groups)} if groups else {})


def _row(unit: Unit) -> Data:
    row = dict(unit.settings)
    names: Data = {"chart": unit.name}
    if unit.objects:  # their release has a suffix, unless `names` says otherwise
        release = Written("<< service.release >>") if row.get("release") else ""
        names = {"manifests": _present({"name": unit.name, "release": release})}
    return dict(escaped(row | _present({"names": _present(names), "values": unit.values})))


def _spread(
    layers: dict[str, Data], groups: Groups, path: Path, column: Column, among: list[str]
) -> None:
    for layer, value in groups.spread(column, among):
        put(layers[layer], path, value)


def _add_manifests(
    layers: dict[str, Data], service: str, units: list[Unit], groups: Groups, files: Files
) -> None:
    having: dict[str, Column] = defaultdict(dict)
    for unit in units:
        for body in unit.objects:
            having[fingerprint(body)][unit.entry] = body
    objects: dict[str, list[Data]] = defaultdict(list)
    for column in having.values():
        for layer, body in groups.spread(column, [each.entry for each in units]):
            objects[layer].append(body)
    originals = {path: data for each in units if each.objects for path, data in each.files.items()}
    for layer, bodies in objects.items():
        folder = service if list(objects) == [BASE] else f"{service}/{layer or 'base'}"
        layers[layer]["manifests"] = files.manifests(folder, bodies, originals)


def _place_values(
    layers: dict[str, Data], service: str, units: list[Unit], groups: Groups, files: Files
) -> list[Comment]:
    """Move long values to files. Gives the comments of those that stay in the spec."""
    comments, staying = _comments_by_layer(layers, units, groups), []
    for layer, settings in layers.items():
        text = commented(dump(tidied(settings.get("values", {}))), comments[layer])
        if text.count("\n") > _LONGEST_INLINE_VALUES:
            del settings["values"]
            settings["valuesFiles"] = [files.values(f"{service}/{layer or 'base'}", text)]
        else:
            start = ("services", service, *(("overrides", layer) if layer else ()), "values")
            staying += [each._replace(steps=start + each.steps) for each in comments[layer]]
    return staying


def _comments_by_layer(
    layers: dict[str, Data], units: list[Unit], groups: Groups
) -> dict[str, list[Comment]]:
    """A comment that all entries have goes to the base, and any other to their highest layer."""
    having: dict[tuple[Comment, int], list[str]] = defaultdict(list)
    for unit in units:
        repeats: Counter[Comment] = Counter()  # a paragraph may have the same line twice
        for comment in comments_in(unit.layers):
            repeats[comment] += 1
            having[comment, repeats[comment]].append(unit.entry)
    placed: dict[str, list[Comment]] = defaultdict(list)
    for (comment, _), entries in having.items():
        fit = {x for x, settings in layers.items() if holds(settings.get("values"), comment.steps)}
        stacks = [[entry, *groups.of(entry), BASE] for entry in entries]
        if len(entries) == len(units) and BASE in fit:
            stacks = [[BASE]]
        for layer in {next((x for x in stack if x in fit), None) for stack in stacks}:
            if layer is not None:
                placed[layer].append(comment)
    return placed


def _present(data: Data) -> Data:
    return {key: value for key, value in data.items() if value or key == "selector"}


def _ordered(settings: Data) -> Data:
    known = {key: settings[key] for key in _ORDER if key in settings}
    lists = {key: _on_one_line(known[key]) for key in ("only", "dependsOn") if key in known}
    return known | settings | lists


def _on_one_line(names: Sequence[object]) -> object:
    if not all(isinstance(name, str) for name in names):
        return names
    return Verbatim(f"[{', '.join(map(quoted, names))}]")


def _text(spec: Data, services: Data) -> str:
    """A blank line goes between sections, and between services."""
    sections = [dump({key: tidied(value)}) for key, value in spec.items()]
    blocks = (dump({"services": {name: tidied(body)}}) for name, body in services.items())
    sections.append("services:\n" + "\n".join(x.removeprefix("services:\n") for x in blocks))
    text = "\n".join(sections)
    return _NAMES_ARE_KEPT + text if "  names:\n" in text else text
