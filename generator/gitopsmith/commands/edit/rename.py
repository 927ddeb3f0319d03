"""`rename`: a new name in the spec, and no change on any cluster."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from gitopsmith.analysis.compare.fields import Comparer
from gitopsmith.analysis.compare.text import lines_of
from gitopsmith.base.yaml.nodes import map_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import TAGS
from gitopsmith.commands.edit import mentions
from gitopsmith.commands.edit.add_remove import refuse_bad_name
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.patching import ABSENT, Patch, SpecText, descend
from gitopsmith.commands.edit.value_edit import cluster_named, service_named
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.files import FileList
from gitopsmith.resolve.scope import ServiceScope
from gitopsmith.resolve.terms import InvalidReference, Undefined
from gitopsmith.spec.model import Cluster, Entry, Service, Spec, names_in

_REFERENCE = re.compile(r"(?<!\\)<<.*?>>")
_SERVICE_IN_PATH = re.compile(r"""(\bservices(?:\.|\[\s*\\?["']))([\w-]+)""")
_IDENTITY = ("namespace", "release")  # to change one of these is to uninstall
_EXPECTED = [("service", "name"), ("cluster", "name"), ("dependsOn",)]  # to show the new name

_Lines = dict[tuple[str, ...], str]  # texts by their paths, which start at a service's name


def rename_service(draft: Draft, old: str, new: str, keep_rules: bool) -> None:
    spec = draft.before.spec
    service = service_named(spec, old)
    refuse_bad_name("services", new, spec.services | spec.definitions)
    nodes = [service.key, *(item.get("name") or item for _, item in mentions.dependencies(spec))]
    for deployment in draft.before.deployments:
        for dependency in deployment.settings.dependencies:
            value = dependency.value.at("name")  # it may come through a reference
            nodes.append(value.sources[0].node if value.sources else value.node)
    nodes = [node for node in nodes if mentions.names_service(node.text, spec, old)]
    texts = {node: new + node.text.removeprefix(old) for node in nodes}
    new_names = {name: new + name.removeprefix(old) for name in spec.made_by[old]}
    if not keep_rules:
        texts |= mentions.renamed_assertions(spec, "service", new_names or {old: new})
    draft.rewrite(texts)
    for file in {node.file.name for node in draft.before.layers.compiler.references_to(new_names)}:
        draft.put(file, _renamed_references(draft.result.read(file).decode(), new_names).encode())
    _keep_deployments(draft, "services", service, new)


def rename_cluster(draft: Draft, old: str, new: str, keep_rules: bool) -> None:
    spec = draft.before.spec
    cluster = cluster_named(spec, old)
    refuse_bad_name("clusters", new, spec.groups | spec.clusters)
    nodes: list[Node | None] = [cluster.key]
    for in_entry in mentions.cluster_mentions(spec, old):
        nodes += in_entry.nodes.values()
    nodes += [item.get("entry") for _, item in mentions.dependencies(spec)]
    for deployment in draft.before.deployments:
        for dependency in deployment.settings.dependencies:
            if dependency.entry:  # it may come through a reference
                nodes += [source.node for source in dependency.value.at("entry").sources]
    texts = {
        node: "+".join(new if name == old else name for name in names_in(node.text))
        for node in nodes
        if node and old in names_in(node.text)
    }
    if not keep_rules:
        texts |= mentions.renamed_assertions(spec, "cluster", {old: new})
    draft.rewrite(texts)
    _keep_deployments(draft, "clusters", cluster, new)


def _renamed_references(text: str, new_names: dict[str, str]) -> str:
    """A file's text with the new names of services in each `<< services.NAME… >>`."""

    def renamed(step: re.Match[str]) -> str:
        return step[1] + new_names.get(step[2], step[2])

    return _REFERENCE.sub(lambda reference: _SERVICE_IN_PATH.sub(renamed, reference[0]), text)


def _keep_deployments(draft: Draft, section: str, entry: Entry, new: str) -> None:
    """Write out all that was made from the old name, and prove that no deployment differs."""
    name_is_target = isinstance(entry, Cluster) and entry.target and not entry.node.get("target")
    patch = Patch(target=entry.name) if name_is_target else Patch()
    patch["installedAs"] = ABSENT if entry.installed_as == new else entry.installed_as
    draft.splice({entry.place.file.name: Patch({section: Patch({new: patch})})})
    _restore_heirs(draft, section, entry, new)
    try:
        after = draft.after()
    except GitopsmithError as failure:
        help = "if a path is made from the name, first copy what it leads to, to the new path"
        summary = Problem(f"the spec does not work with the name {new}", help=help)
        raise GitopsmithError(*failure.problems, summary) from None
    _keep_identities(draft, after)
    unread = _check_listed_files(draft.before, draft.after(), entry.name, new)
    _refuse_differences(draft.before, draft.after())
    if unread:
        draft.notes.append(f"nothing reads {some(unread, 12)} any more: delete the old copy")
    draft.summary = f"{entry.name} is now {new}, and nothing changes on any cluster"


def _restore_heirs(draft: Draft, section: str, renamed: Entry, new: str) -> None:
    """Give its own names back to each entry that gets another's through an alias or a merge key."""
    spec = draft.before.spec
    file = renamed.place.file.name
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


def _pairs(before: Estate, after: Estate) -> list[tuple[Deployment | None, Deployment | None]]:
    """Each deployment before and after, matched by the names that it is installed as."""

    def installed_as(deployment: Deployment) -> tuple[str, str]:
        return deployment.cluster.installed_as, deployment.service.installed_as

    old = {installed_as(deployment): deployment for deployment in before.deployments}
    new = {installed_as(deployment): deployment for deployment in after.deployments}
    return [(old.get(key), new.get(key)) for key in old | new]


def _keep_identities(draft: Draft, after: Estate) -> None:
    """Write out each namespace and release that the new name would change."""
    earlier = {new: old for old, new in _pairs(draft.before, after) if old and new}
    for key in _IDENTITY:
        was = {new: getattr(old.settings, key) for new, old in earlier.items()}
        changed = [new for new in earlier if getattr(new.settings, key) != was[new]]
        if not changed:
            continue
        texts = {new: _for_all_instances(was[new], old.service) for new, old in earlier.items()}
        lines = _lines_that_keep(key, texts, changed)
        _write_lines(draft, after.spec, lines)
        heirs = _heirs_of(lines, draft, after.spec)
        inheriting = [new for new in earlier if new.service.definition in heirs]
        _write_lines(draft, after.spec, _lines_that_keep(key, texts, inheriting))


def _for_all_instances(text: str, service: Service) -> str:
    """The text with a reference in place of an instance's key, so that one line serves them all."""
    if not service.item or service.name not in text:
        return text
    return SpecText(text.replace(service.name, f"{service.definition}-<< each.key >>"))


def _lines_that_keep(key: str, texts: dict[Deployment, str], changed: list[Deployment]) -> _Lines:
    """The lines that give each changed deployment its text for a setting.

    One line in the service will do if all its clusters agree, and no override sets the key.
    """
    texts_by_service = defaultdict(set)
    for deployment, text in texts.items():
        texts_by_service[deployment.service.definition].add(text)
    lines = {}
    for deployment in changed:
        name = deployment.service.definition
        given = deployment.settings.value.data.get(key)
        is_overridden = given and given.layer.kind != "defaults" and given.layer.name
        is_common = len(texts_by_service[name]) == 1 and not is_overridden
        layer = () if is_common else ("overrides", deployment.cluster.entry.name)
        lines[name, *layer, key] = texts[deployment]
    return lines


def _write_lines(draft: Draft, spec: Spec, lines: _Lines) -> None:
    patches: dict[str, Patch] = defaultdict(Patch)
    for path, text in lines.items():
        patches[spec.definitions[path[0]].place.file.name].put(("services", *path), text)
    draft.splice(patches)


def _heirs_of(lines: _Lines, draft: Draft, spec: Spec) -> set[str]:
    """The services that get one of another service's lines through an alias or a merge key."""
    services_in = cache(lambda file: _entries_in(draft, file, "services"))
    heirs = set()
    for name, *path in lines:
        services = services_in(spec.definitions[name].place.file.name)
        line = descend(services[name], path)
        heirs |= {other for other in services if descend(services[other], path) is line} - {name}
    return heirs


def _refuse_differences(before: Estate, after: Estate) -> None:
    comparer = Comparer(before, after)
    problems = Problems()
    for old, new in _pairs(before, after):
        if not (old and new):
            either = old or new
            assert either
            message = "the rename would switch this on or off"
            problems.error(message, either.service.place, **either.on)
            continue
        for field in comparer.fields(old, new):
            is_expected = field.key in _EXPECTED and len(old.waits_for) == len(new.waits_for)
            if not is_expected and (value := field.new or field.old):
                change = "\n".join(lines_of(field)).strip()
                problems.error(f"the rename would change {change}", value.place, **new.on)
    if problems.failed:
        help = "write the old name out there, or let it come from a shared value, and rename then"
        raise GitopsmithError(*problems, Problem("a rename must change no deployment", help=help))


def _check_listed_files(before: Estate, after: Estate, old: str, new: str) -> list[str]:
    """Raise unless each file that a service stops reading has a copy that it reads instead.

    A path with the name in it may lead to other files now. That may change no value today, but the
    next edit to the old file would reach no cluster.
    Returns the files that no service reads any more. Services that are switched off count too.
    """
    read = before.spec.source.read
    problems = Problems()
    old_scopes, new_scopes = _scopes(before), _scopes(after)
    dropped_anywhere: set[str] = set()
    read_anywhere: set[str] = set()
    for key, scope in new_scopes.items():
        if key not in old_scopes:
            continue
        old_files, new_files = _listed_files(before, old_scopes[key]), _listed_files(after, scope)
        dropped = [path for path in old_files if path not in new_files]
        gained = [path for path in new_files if path not in old_files]
        dropped_anywhere.update(dropped)
        read_anywhere.update(new_files)
        if list(map(read, dropped)) == list(map(read, gained)):
            continue
        if dropped:
            message = f"{some(dropped)} would no longer be read, since the path has the name in it"
            old_name = re.compile(rf"(?<![a-z0-9]){re.escape(old)}(?![a-z0-9])")
            copies = some(old_name.sub(new, path) for path in dropped)
            help = f"first make a copy as {copies}, or write the old name out in the path"
        else:
            message = f"{some(gained)} would be read too, since the path has the name in it"
            help = "move it away first, or choose another name"
        service = old_scopes[key].service
        cluster = old_scopes[key].parent.cluster.name
        problems.error(message, service.place, help, service=service.name, cluster=cluster)
    problems.raise_errors()
    return sorted(dropped_anywhere - read_anywhere)


def _scopes(estate: Estate) -> dict[tuple[str, str], ServiceScope]:
    """Each service on each cluster, by the names they are installed as, which no rename changes."""
    scopes = {}
    for cluster in estate.spec.clusters.values():
        cluster_scope = estate.scope(cluster.name)
        for service in estate.spec.services.values():
            if cluster.chosen and service.name not in estate.clusters[cluster.name]:
                continue  # another variant stands for it
            if scope := cluster_scope.service(service.name):
                scopes[cluster.installed_as, service.installed_as] = scope
    return scopes


def _listed_files(estate: Estate, scope: ServiceScope) -> list[str]:
    """The values files and manifests that a service lists, in their order."""
    files = estate.layers.files
    paths: list[str] = []
    for listing in (*scope.plan.values, *scope.plan.manifests, *scope.plan.manifests_before):
        if not isinstance(listing, FileList):
            continue
        with suppress(GitopsmithError, InvalidReference, Undefined):  # it is switched off
            if listing.key == "valuesFiles":
                paths += [term.open(scope).node.file.name for term in files.values(listing, scope)]
            else:
                objects = files.objects(listing.key, listing.term.evaluate(scope))
                paths += [slot.rpartition("#")[0] for slot, _ in objects if slot]
    return list(dict.fromkeys(paths))
