"""Write releases as a spec and its files."""

from collections import Counter, defaultdict
from collections.abc import Container

from gitopsmith.base.groups import grouped
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.write import Verbatim, dump, flow, quoted
from gitopsmith.commands.importing import comments, layers, lift, model, spelling
from gitopsmith.commands.importing.comments import Comment, ValuePath
from gitopsmith.commands.importing.files import NewFiles
from gitopsmith.commands.importing.layers import BASE, Column, Groups, put
from gitopsmith.commands.importing.lift import ServiceColumns, ServiceLayers
from gitopsmith.commands.importing.model import ImportedCluster, ImportedRelease
from gitopsmith.commands.importing.spelling import escaped, with_bare_references
from gitopsmith.engines.parts import SUFFIXES
from gitopsmith.pipeline import SPEC_NAME
from gitopsmith.spec.format import VERSION
from gitopsmith.system.source import Source

_LONGEST_INLINE_VALUES = 20  # lines
_MOST_ON_A_LINE = 4
_LONGEST_LINE = 70
_ORDER = (
    *("extends", "forEach", "only", "namespace", "release", "chart", "kustomize", "secrets"),
    *("manifestsBefore", "manifests", "dependsOn", "sync"),
    *("protect", "skipCrds", "namespaceLabels", "ignoreDrift", "names", "fleet", "argocd"),
    *("valuesFrom", "valuesFiles", "values", "overrides"),
)
_LISTS_OF_NAMES = ("extends", "forEach", "only", "dependsOn", "valuesFiles")
_NAMES_ARE_KEPT = "# `names` keeps what is installed under its old names. A change reinstalls it.\n"


def factor(
    project: Map, entries: list[ImportedCluster], releases: list[ImportedRelease], old: Source
) -> dict[str, bytes]:
    """The new repo's files, by path. Releases without a `name` get the generated one."""
    files = NewFiles(old)
    groups = Groups(entries)
    members = dict(sorted(model.by_service(files.add_sources(releases)).items()))
    services = {}
    for name, of_service in members.items():
        rows = {release.entry: _settings_of(release) for release in of_service}
        its_entries = [release.entry for release in of_service]
        services[name] = ServiceColumns(its_entries, dict(layers.columns(rows)))
    scopes = _lift_to_scopes(services, groups)

    everywhere = [entry.name for entry in entries]
    layered = {}
    for name, service in services.items():
        layered[name] = _layers_of(service, members[name], groups, files)
        if len(service.entries) < len(everywhere):
            layered[name].layers[BASE]["only"] = groups.cover(service.entries, everywhere)
    layered = lift.join_instances(layered)
    sections = {"templates": lift.lift_templates(layered), "services": layered}

    spec_comments: list[Comment] = []
    bodies: dict[str, Map] = defaultdict(dict)
    for section, definitions in sections.items():
        for name, definition in definitions.items():
            spec_comments += _place_values(definition, section, name, files)
            bodies[section][name] = _body(definition.layers, [*groups.used.values(), *everywhere])
    head = {
        "version": VERSION,
        "project": project,
        **scopes[BASE],
        "groups": {name: scopes[name] for name in groups.used.values()},
        "clusters": {entry.name: _entry_body(entry, groups, scopes) for entry in entries},
    }
    text = comments.commented(_spec_text(_not_empty(head), bodies), spec_comments)
    return {SPEC_NAME: text.encode(), **files.content}


def _settings_of(release: ImportedRelease) -> Map:
    """A release's settings, escaped, with its values and the `names` that keep its old names."""
    settings = dict(release.settings)
    names: Map = {} if release.name in release.names[1:] else {"chart": release.name}
    if release.objects:  # their release has a suffix, unless `names` says otherwise
        reference = spelling.SpecSyntax("<< service.release >>") if settings.get("release") else ""
        name = reference if reference and release.name == settings["release"] else release.name
        names = {"manifests": _not_empty({"name": name, "release": reference})}
    for kind, part in release.parts.items():
        is_usual = part.release == settings.get("release", release.service) + SUFFIXES[kind]
        both = _not_empty({"name": part.name, "release": part.release})
        names[kind] = part.name if is_usual else both
    names |= settings.pop("names", {})
    settings |= _not_empty({"names": _not_empty(names), "values": release.values})
    return dict(escaped(settings))


def _lift_to_scopes(services: dict[str, ServiceColumns], groups: Groups) -> dict[str, Map]:
    """Take `shared` and `defaults` out of the services. Gives them by base, group and entry."""
    lift.lift_cluster_names(services)
    scopes: dict[str, Map] = defaultdict(dict)
    for path, column in lift.lift_shared(services).items():
        for layer, value in groups.spread(column, column):
            put(scopes[layer], ("shared", *path), value)
    in_use = {entry for service in services.values() for entry in service.entries}
    for path, column in lift.lift_defaults(services).items():
        for layer, value in groups.spread(column, column if path[0] == "names" else in_use):
            put(scopes[layer], ("defaults", *path), value)
    return scopes


def _layers_of(
    service: ServiceColumns, releases: list[ImportedRelease], groups: Groups, files: NewFiles
) -> ServiceLayers:
    """Spread a service's columns, manifests and comments over layers."""
    by_layer: dict[str, Map] = defaultdict(dict)
    by_entry = {release.entry: comments.comments_in(release.layers) for release in releases}
    # A comment goes by its item's position, which a tag would change.
    commented = {comment.path for of_entry in by_entry.values() for comment in of_entry}
    above_comments = {path[:end] for path in commented for end in range(len(path))}
    for path, column in service.columns.items():
        takes_tags = path[0] == "values" and path[1:] not in above_comments
        is_everywhere = len(column) == len(releases)
        if takes_tags and is_everywhere and (split := layers.as_base_and_changes(column)):
            base, changes = split
            placed = [(BASE, base), *groups.spread_without_base(changes, service.entries)]
        else:
            placed = groups.spread(column, service.entries)
        for layer, value in placed:
            put(by_layer[layer], path, value)
    for key in ("manifestsBefore", "manifests"):
        for layer, folder in _place_manifests(key, releases, groups, files).items():
            by_layer[layer][key] = folder
    return ServiceLayers(by_layer, _comments_by_layer(by_layer, by_entry, groups))


def _place_manifests(
    key: str, releases: list[ImportedRelease], groups: Groups, files: NewFiles
) -> dict[str, str]:
    """Write a service's `manifests` or `manifestsBefore` to files. Gives each layer's folder."""
    columns: dict[str, Column] = defaultdict(dict)  # one for each distinct object
    originals: dict[str, bytes] = {}
    for release in releases:
        bodies = release.objects if key == "manifests" else []
        if key in release.parts:
            bodies = release.parts[key].objects
        for body in bodies:
            columns[spelling.fingerprint(body)][release.entry] = body
        if release.objects:
            originals |= release.files
    entries = [release.entry for release in releases]
    placed = (pair for column in columns.values() for pair in groups.spread(column, entries))
    objects = grouped(placed)
    stem = releases[0].service + ("" if key == "manifests" else ".before")
    folders = {}
    for layer, bodies in objects.items():
        name = stem if list(objects) == [BASE] else f"{stem}/{layer or 'base'}"
        folders[layer] = files.add_manifests(name, bodies, originals)
    return folders


def _comments_by_layer(
    by_layer: dict[str, Map], by_entry: dict[str, list[Comment]], groups: Groups
) -> dict[str, list[Comment]]:
    """The comments of each layer: in the base if all entries have one, else in their highest."""
    having: dict[tuple[Comment, int], list[str]] = defaultdict(list)
    for entry, of_entry in by_entry.items():
        repeats: Counter[Comment] = Counter()  # a paragraph may have the same line twice
        for comment in of_entry:
            repeats[comment] += 1
            having[comment, repeats[comment]].append(entry)
    values = {layer: settings.get("values") for layer, settings in by_layer.items()}
    placed: dict[str, list[Comment]] = defaultdict(list)
    for (comment, _), entries in having.items():
        fitting = {layer for layer in values if comments.has_entry(values[layer], comment.path)}
        stacks = [[entry, *groups.of(entry), BASE] for entry in entries]
        if len(entries) == len(by_entry) and BASE in fitting:
            stacks = [[BASE]]
        highest = {next((layer for layer in stack if layer in fitting), None) for stack in stacks}
        for layer in fitting & highest:
            placed[layer].append(comment)
    return placed


def _place_values(
    service: ServiceLayers, section: str, name: str, files: NewFiles
) -> list[Comment]:
    """Move long values to files. Gives the comments of those that stay in the spec."""
    staying = []
    folder = name if section == "services" else f"{name}.template"
    for layer, settings in service.layers.items():
        of_layer = service.comments[layer]
        if "values" in settings:
            settings["values"] = _compact(settings["values"], {path for path, _, _ in of_layer})
        text = comments.commented(dump(with_bare_references(settings.get("values", {}))), of_layer)
        if text.count("\n") > _LONGEST_INLINE_VALUES:
            del settings["values"]
            settings["valuesFiles"] = [files.add_values(f"{folder}/{layer or 'base'}", text)]
        else:
            scope = (section, name, "overrides", layer) if layer else (section, name)
            staying += [Comment((*scope, "values", *at), side, line) for at, side, line in of_layer]
    return staying


def _compact(data: object, commented: Container[ValuePath], path: ValuePath = ()) -> object:
    """Values in which a few short words share a line, unless one of them has a comment."""
    if not isinstance(data, dict | list):
        return data
    items = dict(data.items() if isinstance(data, dict) else enumerate(data))
    is_small = len(path) > 1 and 1 < len(items) <= _MOST_ON_A_LINE
    has_comment = any((*path, key) in commented for key in items)
    if is_small and not has_comment and (line := _short_line(data)):
        return Verbatim(line)
    inner = {key: _compact(item, commented, (*path, key)) for key, item in items.items()}
    return inner if isinstance(data, dict) else list(inner.values())


def _short_line(data: Map | list[object]) -> str:
    """A map or a list on one line, or nothing if that would be hard to read."""
    items = data.values() if isinstance(data, dict) else data
    words = []
    for item in items:
        if isinstance(item, dict | list | Verbatim) or "\n" in str(item):
            return ""
        words.append(quoted(item) if isinstance(item, str) and ":" not in item else flow(item))
    if isinstance(data, dict):
        words = [f"{quoted(key)}: {word}" for key, word in zip(data, words, strict=True)]
    line = ("{%s}" if isinstance(data, dict) else "[%s]") % ", ".join(words)
    return line if len(line) <= _LONGEST_LINE else ""


def _body(by_layer: dict[str, Map], order: list[str]) -> Map:
    """A service or a template as the spec has it: the base, and the other layers as `overrides`."""
    overrides = {name: _in_usual_order(by_layer[name]) for name in order if by_layer.get(name)}
    return _in_usual_order(by_layer.get(BASE, {}) | _not_empty({"overrides": overrides}))


def _entry_body(entry: ImportedCluster, groups: Groups, scopes: dict[str, Map]) -> Map:
    names = groups.of(entry.name)
    keys = escaped(entry.keys) | {"groups": names and _on_one_line(names)}
    return _not_empty(keys) | scopes[entry.name]


def _not_empty(data: Map) -> Map:
    """A map without its empty entries. An empty selector stays, since it matches every cluster."""
    return {key: value for key, value in data.items() if value or key == "selector"}


def _in_usual_order(settings: Map) -> Map:
    known = {key: settings[key] for key in _ORDER if key in settings}
    lists = {key: _on_one_line(known[key]) for key in _LISTS_OF_NAMES if key in known}
    return known | settings | lists


def _on_one_line(names: str | list[str]) -> Verbatim:
    if isinstance(names, str):
        return Verbatim(quoted(names))
    return Verbatim(f"[{', '.join(map(quoted, names))}]")


def _spec_text(head: Map, bodies: dict[str, Map]) -> str:
    """The spec's YAML, with blank lines between sections and around services of several lines."""
    sections = [dump({key: with_bare_references(value)}) for key, value in head.items()]
    for section, named in bodies.items():
        text = heading = f"{section}:\n"
        was_short = False
        for name, body in named.items():
            is_short = body.keys() == {"extends"}
            if text != heading and not (was_short and is_short):
                text += "\n"
            written = with_bare_references(body)
            if is_short:
                written = Verbatim(f"{{extends: {body['extends']}}}")
            text += dump({section: {name: written}}).removeprefix(heading)
            was_short = is_short
        sections.append(text)
    text = "\n".join(sections)
    return _NAMES_ARE_KEPT + text if "  names:\n" in text else text
