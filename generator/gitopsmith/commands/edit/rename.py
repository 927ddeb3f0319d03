"""`rename`: a new name in the spec, and no change on any cluster."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from gitopsmith.analysis.compare.estates import Comparer
from gitopsmith.analysis.compare.text import lines_of
from gitopsmith.base.yaml.nodes import at, map_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import TAGS
from gitopsmith.commands.edit.add import check_name
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.fragments import SpecText
from gitopsmith.commands.edit.mentions import (
    cluster_mentions,
    dependencies,
    names_service,
    renamed_assertions,
)
from gitopsmith.commands.edit.named_files import check_named_files
from gitopsmith.commands.edit.patch import ABSENT, Patch, descend
from gitopsmith.commands.edit.value_edit import cluster_named, service_named
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Cluster, Entry, Spec

_REFERENCE = re.compile(r"(?<!\\)<<.*?>>")
_IDENTITY = ("namespace", "release")  # to change one of these is to uninstall
_EXPECTED = [("service", "name"), ("cluster", "name"), ("dependsOn",)]

_Pins = dict[tuple[str, ...], str]  # texts by their paths, which start at a service's name


def rename_service(draft: Draft, old: str, new: str, keep_rules: bool = False) -> None:
    estate, spec = draft.before, draft.before.spec
    service = service_named(spec, old)
    check_name("services", new, spec.services | spec.definitions)
    named = (item.get("name") or item for _, item in dependencies(spec))
    waits = (x.value.at("name") for each in estate.deployments for x in each.settings.dependencies)
    nodes = [service.key, *named, *((each.sources or [each])[0].node for each in waits)]
    texts = {x: new + x.text.removeprefix(old) for x in nodes if names_service(x.text, spec, old)}
    names = {name: new + name.removeprefix(old) for name in spec.made_by[old]}
    if not keep_rules:
        texts |= renamed_assertions(spec, "service", names or {old: new})
    draft.rewrite(texts)
    for file in {each.file.name for each in estate.layers.compiler.references_to(names)}:
        draft.put(file, _with_references(draft.result.read(file).decode(), names).encode())
    _finish(draft, "services", service, new, Patch())


def rename_cluster(draft: Draft, old: str, new: str, keep_rules: bool = False) -> None:
    estate, spec = draft.before, draft.before.spec
    cluster = cluster_named(spec, old)
    check_name("clusters", new, spec.groups | spec.clusters)
    nodes: list[Node | None] = [cluster.key, *(each.node for each in cluster_mentions(spec, old))]
    nodes += [at(item, "entry") for _, item in dependencies(spec)]
    for dependency in (x for each in estate.deployments for x in each.settings.dependencies):
        entry = dependency.value.at("entry")
        nodes += [each.node for each in entry.sources] if dependency.entry else []
    texts = {node: new for node in nodes if node and node.text == old}
    if not keep_rules:
        texts |= renamed_assertions(spec, "cluster", {old: new})
    draft.rewrite(texts)
    is_implied = cluster.target and not cluster.node.get("target")
    _finish(draft, "clusters", cluster, new, Patch(target=old) if is_implied else Patch())


def _with_references(text: str, names: dict[str, str]) -> str:
    step = re.compile(r"""(\bservices(?:\.|\[\s*\\?["']))([\w-]+)""")

    def renamed(reference: re.Match[str]) -> str:
        return step.sub(lambda found: found[1] + names.get(found[2], found[2]), reference[0])

    return _REFERENCE.sub(renamed, text)


def _finish(draft: Draft, section: str, entry: Entry, new: str, pins: Patch) -> None:
    """Pin all that was made from the old name, and prove that nothing else differs."""
    before = draft.before
    pins["installedAs"] = ABSENT if entry.installed_as == new else entry.installed_as
    draft.splice({entry.place.file.name: Patch({section: Patch({new: pins})})})
    _restore_heirs(draft, section, entry, new)
    try:
        after = draft.after()[0]
    except GitopsmithError as failure:
        help = "if a path is made from the name, first copy what it leads to, to the new path"
        summary = Problem(f"the spec does not work with the name {new}", help=help)
        raise GitopsmithError(*failure.problems, summary) from None
    after = _pin_identities(draft, after)
    unread = check_named_files(before, after, entry.name, new)
    _refuse_differences(before, after)
    if unread:
        draft.notes.append(f"nothing reads {some(unread, 12)} any more: delete the old copy")
    draft.summary = f"{entry.name} is now {new}, and nothing changes on any cluster"


def _restore_heirs(draft: Draft, section: str, renamed: Entry, new: str) -> None:
    """Give its own names back to each entry that gets another's through an alias or a merge key."""
    spec, file = draft.before.spec, renamed.place.file.name
    entries: Mapping[str, Entry] = spec.definitions if section == "services" else spec.clusters
    patch = Patch()
    for name, node in _entries_in(draft, file, section).items():
        entry = renamed if name == new else entries[name]
        if (text_at(node, "installedAs") or name) != entry.installed_as:
            patch.put((section, name, "installedAs"), entry.installed_as)
        target = entry.target if isinstance(entry, Cluster) else None
        if target and (text_at(node, "target") or name) != target:
            patch.put((section, name, "target"), target)
    if patch:
        draft.splice({file: patch})


def _entries_in(draft: Draft, file: str, section: str) -> dict[str, Node]:
    """A section of one file as the draft has it now, with aliases and merge keys applied."""
    return map_at(read_document(draft.result.read(file), file, Problems(), TAGS), section)


def _pairs(before: Estate, after: Estate) -> Iterator[tuple[Deployment | None, Deployment | None]]:
    sides = [
        {(each.cluster.installed_as, each.service.installed_as): each for each in side.deployments}
        for side in (before, after)
    ]
    for key in sides[0] | sides[1]:
        yield sides[0].get(key), sides[1].get(key)


def _pin_identities(draft: Draft, after: Estate) -> Estate:
    """Write out each namespace and release that the new name would change."""
    pairs = [(old, new) for old, new in _pairs(draft.before, after) if old and new]
    for key in _IDENTITY:
        moved = [
            new for old, new in pairs if getattr(old.settings, key) != getattr(new.settings, key)
        ]
        if not moved:
            continue
        pins = _pins(key, pairs, moved)
        _write_pins(draft, after.spec, pins)
        heirs = _heirs(draft, after.spec, pins)
        inheriting = [new for _, new in pairs if new.service.definition in heirs]
        _write_pins(draft, after.spec, _pins(key, pairs, inheriting))
    return draft.after()[0]


def _pins(key: str, pairs: list[tuple[Deployment, Deployment]], moved: list[Deployment]) -> _Pins:
    """One line in the service where all its clusters agree and no override differs."""
    texts: dict[str, dict[Deployment, str]] = defaultdict(dict)
    for old, new in pairs:
        texts[new.service.definition][new] = _spelt(getattr(old.settings, key), old)
    pins = {}
    for deployment in moved:
        name = deployment.service.definition
        given = deployment.settings.value.data.get(key)
        is_overridden = given and given.layer.kind != "defaults" and given.layer.name
        is_common = len(set(texts[name].values())) == 1 and not is_overridden
        layer = () if is_common else ("overrides", deployment.cluster.name)
        pins[name, *layer, key] = texts[name][deployment]
    return pins


def _write_pins(draft: Draft, spec: Spec, pins: _Pins) -> None:
    patches: dict[str, Patch] = defaultdict(Patch)
    for path, text in pins.items():
        patches[spec.definitions[path[0]].place.file.name].put(("services", *path), text)
    draft.splice(patches)


def _heirs(draft: Draft, spec: Spec, pins: _Pins) -> set[str]:
    """The services that get another one's pin through an alias or a merge key."""
    files = {name: spec.definitions[name].place.file.name for name, *_ in pins}
    sections = {file: _entries_in(draft, file, "services") for file in set(files.values())}
    heirs = set()
    for name, *path in pins:
        services = sections[files[name]]
        pin = descend(services[name], path)
        heirs |= {other for other, node in services.items() if descend(node, path) is pin} - {name}
    return heirs


def _spelt(name: str, deployment: Deployment) -> str:
    """So that one line serves all instances of a definition."""
    service = deployment.service
    if not service.item or service.name not in name:
        return name
    return SpecText(name.replace(service.name, f"{service.definition}-<< each.key >>"))


def _refuse_differences(before: Estate, after: Estate) -> None:
    comparer, problems = Comparer(before, after), Problems()
    for old, new in _pairs(before, after):
        if not (old and new):
            each = old or new
            assert each
            problems.error("the rename would switch this on or off", each.service.place, **each.on)
            continue
        for field in comparer.fields(old, new):
            is_expected = field.key in _EXPECTED and len(old.waits_for) == len(new.waits_for)
            if not is_expected and (value := field.new or field.old):
                change = "\n".join(lines_of(field)).strip()
                problems.error(f"the rename would change {change}", value.place, **new.on)
    if problems.failed:
        help = "write the old name out there, or let it come from a shared value, and rename then"
        raise GitopsmithError(*problems, Problem("a rename must change no deployment", help=help))
