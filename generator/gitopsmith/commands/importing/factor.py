"""From units to a spec and its files."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from gitopsmith.base.yaml.write import Verbatim, dump, quoted
from gitopsmith.commands.importing.comments import Comment, commented, comments_in, holds
from gitopsmith.commands.importing.files import NewFiles
from gitopsmith.commands.importing.layers import BASE, Column, Groups, Path, agreeing, columns, put
from gitopsmith.commands.importing.lift import (
    ServiceDraft,
    lift_cluster_names,
    lift_defaults,
    lift_shared,
)
from gitopsmith.commands.importing.lists import on_a_base
from gitopsmith.commands.importing.model import (
    Data,
    ImportedCluster,
    ImportedRelease,
    Written,
    by_service,
)
from gitopsmith.commands.importing.templates import Definition, join_instances, lift_templates
from gitopsmith.commands.importing.text import compact, escaped, fingerprint, tidied
from gitopsmith.engines.parts import SUFFIXES
from gitopsmith.pipeline import SPEC_NAME
from gitopsmith.spec.format import VERSION
from gitopsmith.system.source import Source

_LONGEST_INLINE_VALUES = 20  # lines
_ORDER = (
    *("extends", "forEach", "only", "namespace", "release", "chart", "kustomize", "secrets"),
    *("manifestsBefore", "manifests", "dependsOn", "sync"),
    *("protect", "skipCrds", "namespaceLabels", "ignoreDrift", "names", "fleet", "argocd"),
    *("valuesFrom", "valuesFiles", "values", "overrides"),
)
_LISTS_OF_NAMES = ("extends", "forEach", "only", "dependsOn", "valuesFiles")
_NAMES_ARE_KEPT = "# `names` keeps what is installed under its old names. A change reinstalls it.\n"


def factor(
    project: Data, entries: list[ImportedCluster], units: list[ImportedRelease], old: Source
) -> dict[str, bytes]:
    """The new repo's files, by path. Units without a `name` get the generated one."""
    files, groups = NewFiles(old), Groups(entries)
    members = by_service(files.carried(units))
    services = {
        name: ServiceDraft([x.entry for x in own], dict(columns({x.entry: _row(x) for x in own})))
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

    definitions = {}
    for name, service in services.items():
        definitions[name] = each = _definition(name, service, members[name], groups, files)
        if len(service.entries) < len(everywhere):
            each.layers[BASE]["only"] = groups.cover(service.entries, everywhere)
    definitions = join_instances(definitions)
    sections = {"templates": lift_templates(definitions), "services": definitions}

    comments: list[Comment] = []
    bodies: dict[str, Data] = defaultdict(dict)
    for section, named in sections.items():
        for name, each in named.items():
            comments += _place_values(each, section, name, files)
            bodies[section][name] = _body(each, [*groups.used.values(), *everywhere])
    spec = {
        "version": VERSION,
        "project": project,
        **scopes[BASE],
        "groups": {name: scopes[name] for name in groups.used.values()},
        "clusters": {x.name: _cluster(x, groups.of(x.name)) | scopes[x.name] for x in entries},
    }
    return {SPEC_NAME: commented(_text(_present(spec), bodies), comments).encode(), **files.content}


def _definition(
    name: str, service: ServiceDraft, units: list[ImportedRelease], groups: Groups, files: NewFiles
) -> Definition:
    found = Definition()
    comments = {each.entry: comments_in(each.layers) for each in units}
    # A comment goes by its item's position, which a tag would change.
    commented_on = {x.steps[:-1] for own in comments.values() for x in own}
    commented_on = {steps[:end] for steps in commented_on for end in range(len(steps) + 1)}
    for path, column in service.columns.items():
        takes_tags = path[0] == "values" and path[1:] not in commented_on
        if takes_tags and len(column) == len(units) and (based := on_a_base(column)):
            put(found.layers[BASE], path, based[0])
            column = based[1]
            for members in agreeing(column):
                for layer in groups.cover(members, service.entries):
                    put(found.layers[layer], path, column[members[0]])
        else:
            _spread(found.layers, groups, path, column, service.entries)
    for key in ("manifestsBefore", "manifests"):
        _add_manifests(found.layers, key, name, units, groups, files)
    found.comments = _comments_by_layer(found.layers, comments, groups)
    return found


def _body(definition: Definition, order: list[str]) -> Data:
    layers = definition.layers
    overrides = {name: _ordered(layers[name]) for name in order if layers.get(name)}
    return _ordered(layers.get(BASE, {}) | _present({"overrides": overrides}))


def _cluster(entry: ImportedCluster, groups: list[str]) -> Data:
    return _present(escaped(entry.keys)) | ({"groups": _on_one_line(groups)} if groups else {})


def _row(unit: ImportedRelease) -> Data:
    row = dict(unit.settings)
    names: Data = {} if unit.name in unit.names[1:] else {"chart": unit.name}
    if unit.objects:  # their release has a suffix, unless `names` says otherwise
        release = Written("<< service.release >>") if row.get("release") else ""
        name = release if release and unit.name == row["release"] else unit.name
        names = {"manifests": _present({"name": name, "release": release})}
    for kind, part in unit.parts.items():
        is_usual = part.release == row.get("release", unit.service) + SUFFIXES[kind]
        kept = _present({"name": part.name, "release": part.release})
        names[kind] = part.name if is_usual else kept
    names |= row.pop("names", {})
    return dict(escaped(row | _present({"names": _present(names), "values": unit.values})))


def _spread(
    layers: dict[str, Data], groups: Groups, path: Path, column: Column, among: list[str]
) -> None:
    for layer, value in groups.spread(column, among):
        put(layers[layer], path, value)


def _add_manifests(
    layers: dict[str, Data],
    key: str,
    service: str,
    units: list[ImportedRelease],
    groups: Groups,
    files: NewFiles,
) -> None:
    having: dict[str, Column] = defaultdict(dict)
    for unit in units:
        plain = unit.objects if key == "manifests" else []
        for body in unit.parts[key].objects if key in unit.parts else plain:
            having[fingerprint(body)][unit.entry] = body
    objects: dict[str, list[Data]] = defaultdict(list)
    entries = [each.entry for each in units]
    for column in having.values():
        for layer, body in groups.spread(column, entries):
            objects[layer].append(body)
    originals = {path: data for each in units if each.objects for path, data in each.files.items()}
    stem = service if key == "manifests" else f"{service}.before"
    for layer, bodies in objects.items():
        folder = stem if list(objects) == [BASE] else f"{stem}/{layer or 'base'}"
        layers[layer][key] = files.manifests(folder, bodies, originals)


def _place_values(
    definition: Definition, section: str, name: str, files: NewFiles
) -> list[Comment]:
    """Move long values to files. Gives the comments of those that stay in the spec."""
    staying = []
    folder = name if section == "services" else f"{name}.template"
    for layer, settings in definition.layers.items():
        comments = definition.comments[layer]
        if "values" in settings:
            settings["values"] = compact(settings["values"], {each.steps for each in comments})
        text = commented(dump(tidied(settings.get("values", {}))), comments)
        if text.count("\n") > _LONGEST_INLINE_VALUES:
            del settings["values"]
            settings["valuesFiles"] = [files.values(f"{folder}/{layer or 'base'}", text)]
        else:
            start = (section, name, *(("overrides", layer) if layer else ()), "values")
            staying += [each._replace(steps=start + each.steps) for each in comments]
    return staying


def _comments_by_layer(
    layers: dict[str, Data], by_entry: dict[str, list[Comment]], groups: Groups
) -> dict[str, list[Comment]]:
    """A comment that all entries have goes to the base, and any other to their highest layer."""
    having: dict[tuple[Comment, int], list[str]] = defaultdict(list)
    for entry, comments in by_entry.items():
        repeats: Counter[Comment] = Counter()  # a paragraph may have the same line twice
        for comment in comments:
            repeats[comment] += 1
            having[comment, repeats[comment]].append(entry)
    placed: dict[str, list[Comment]] = defaultdict(list)
    for (comment, _), entries in having.items():
        fit = {x for x, settings in layers.items() if holds(settings.get("values"), comment.steps)}
        stacks = [[entry, *groups.of(entry), BASE] for entry in entries]
        if len(entries) == len(by_entry) and BASE in fit:
            stacks = [[BASE]]
        for layer in {next((x for x in stack if x in fit), None) for stack in stacks}:
            if layer is not None:
                placed[layer].append(comment)
    return placed


def _present(data: Data) -> Data:
    return {key: value for key, value in data.items() if value or key == "selector"}


def _ordered(settings: Data) -> Data:
    known = {key: settings[key] for key in _ORDER if key in settings}
    lists = {key: _on_one_line(known[key]) for key in _LISTS_OF_NAMES if key in known}
    return known | settings | lists


def _on_one_line(names: Sequence[object]) -> object:
    if isinstance(names, str):
        return Verbatim(quoted(names))
    if not all(isinstance(name, str) for name in names):
        return names
    return Verbatim(f"[{', '.join(map(quoted, names))}]")


def _text(spec: Data, bodies: dict[str, Data]) -> str:
    """A blank line goes between sections, and around each service that takes several lines."""
    sections = [dump({key: tidied(value)}) for key, value in spec.items()]
    for section, named in bodies.items():
        text, was_short = f"{section}:\n", None
        for name, body in named.items():
            is_short = body.keys() == {"extends"}
            written = Verbatim(f"{{extends: {body['extends']}}}") if is_short else tidied(body)
            text += "" if was_short is None or (was_short and is_short) else "\n"
            text += dump({section: {name: written}}).removeprefix(f"{section}:\n")
            was_short = is_short
        sections.append(text)
    text = "\n".join(sections)
    return _NAMES_ARE_KEPT + text if "  names:\n" in text else text
