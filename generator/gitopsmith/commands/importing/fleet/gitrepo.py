"""The GitRepos of one installation as a spec."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.commands.importing.fleet import switch
from gitopsmith.commands.importing.fleet.choice import (
    command_for,
    commands_for,
    installation,
    origin,
)
from gitopsmith.commands.importing.fleet.copies import join_copies
from gitopsmith.commands.importing.fleet.entries import EXPORT, members, what_can_be_told
from gitopsmith.commands.importing.fleet.installed import FATAL, InstalledBundles
from gitopsmith.commands.importing.fleet.units import add_order, service_names, unit
from gitopsmith.commands.importing.model import Data, ImportedRelease, Outline, Skipped
from gitopsmith.commands.importing.names import slug
from gitopsmith.engines.fleet.scan import FleetScan, GitRepo, ScannedBundle, scan
from gitopsmith.engines.fleet.scan.gitrepos import is_link
from gitopsmith.engines.fleet.write.bundles import VALUES_LABEL
from gitopsmith.engines.inventory import Inventory
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.output.lock import LOCK
from gitopsmith.problems.problem import GitopsmithError, error, some

# The spec says these in its own way.
_REPLACED = (
    *("repo", "branch", "revision", "paths", "bundles", "targets", "clientSecretName"),
    *switch.FOR_EACH_BUNDLE,
)


def translate(repo: ExistingRepo, inventory: Inventory) -> Outline:
    everything = scan(repo, inventory)
    whole = installation(everything)
    project = _project(whole)
    found, untold = what_can_be_told(whole)
    listed = members(found, project["fleet"].get("workspace", "fleet-default"))
    if not listed:
        names = some(dict.fromkeys(each.name for each in found.gitrepos))
        help = "check its paths and targets with `gitopsmith inspect`"
        raise error(f"the GitRepo {names} deploys nothing to any cluster", help=help)
    inventory = replace(inventory, clusters=tuple(each.cluster for each in listed))
    outline = Outline(project, inventory, [each.entry for each in listed])
    outline.pin = origin(whole.gitrepos[0])[2]
    outline.commands = commands_for(whole, can_be_one=True)
    sites = {each.entry.name: InstalledBundles(found, each.cluster) for each in listed}

    services = service_names(found.bundles, project["name"], list(sites.values()))
    reasons = dict(untold)
    for member, site in zip(listed, sites.values(), strict=True):
        for name, seen in site.services.items():
            try:
                outline.units.append(unit(site, member, seen, services[name]))
            except GitopsmithError as failure:
                reasons.setdefault(name, failure.problems[0].message)
    reasons.update(_left_out(found, outline.units, list(sites.values())))
    outline.units = [each for each in outline.units if each.name not in reasons]
    outline.skipped = [Skipped(*each) for each in reasons.items()]
    _settle_gitrepos(outline)
    add_order(outline.units, sites)
    join_copies(outline)
    outline.notes = _notes(found, list(sites.values()), listed[0].is_stand_in)
    outline.notes += [f"for the bundles whose clusters are not known, {EXPORT}"] if untold else []
    is_generated = any(each.path.startswith("deploy/") for each in found.bundles)
    outline.regenerates = is_generated and bool(repo.kind(f"deploy/{LOCK}"))
    switch.plan(outline, whole)
    outline.skipped += _of_other_revisions(everything, whole)
    return outline


def _of_other_revisions(everything: FleetScan, imported: FleetScan) -> Iterator[Skipped]:
    for gitrepo in everything.gitrepos:
        if gitrepo not in imported.gitrepos:
            address, branch, revision = origin(gitrepo)
            why = f"this GitRepo reads {revision or branch} of {address}. On a checkout of that:"
            yield Skipped(gitrepo.full_name, f"{why}\n{command_for(imported, gitrepo)}")


def _settle_gitrepos(outline: Outline) -> None:
    """Name a unit's GitRepo only where there are others, and drop those that keep no unit."""
    project, fleet = outline.project, outline.project["fleet"]
    used = {each.settings["names"]["gitRepo"] for each in outline.units}
    if others := {name: x for name, x in fleet.pop("gitRepos").items() if name in used and x}:
        fleet["gitRepos"] = others
    if used == {project.get("rootName", project["name"])}:
        for each in outline.units:
            del each.settings["names"]


def _left_out(
    found: FleetScan, units: list[ImportedRelease], sites: list[InstalledBundles]
) -> Iterator[Skipped]:
    """For reasons that no one cluster shows."""
    plain = {each.name for each in units if each.objects}
    for each in units:
        if each.name in plain and not each.objects:
            yield Skipped(each.name, "it is plain manifests on only some of its clusters")
    reached = {name for site in sites for name in site.deployments}
    for bundle in found.bundles:
        if bundle.name not in reached and not bundle.skipped:
            yield Skipped(bundle.name, "it reaches no cluster")


def _kept(gitrepo: GitRepo) -> Data:
    return {key: item for key, item in gitrepo.spec.plain().items() if key not in _REPLACED}


def _project(found: FleetScan) -> Data:
    # A repo that gitopsmith generated keeps its way of delivering values, under the same names.
    of_values = [each for each in found.bundles if VALUES_LABEL in each.labels]
    sizes = Counter(each.gitrepo for each in of_values or found.bundles)
    main = max(found.gitrepos, key=lambda each: sizes[each])
    generated = of_values[0].labels[VALUES_LABEL] if of_values else ""
    is_alone = all(each.name == main.name for each in found.gitrepos)
    name = generated or slug(main.name if is_alone else origin(main)[0].rpartition("/")[2][:24])
    project: Data = {"name": name, "repo": main.url}
    if (branch := origin(main)[1]) != "main":
        project["branch"] = branch
    if name != main.name:
        project["rootName"] = main.name
    if secret := text_at(main.spec, "clientSecretName"):
        project["credentials"] = {"git": secret}
    return project | {"fleet": _fleet_options(found, main, is_generated=bool(generated))}


def _fleet_options(found: FleetScan, main: GitRepo, *, is_generated: bool) -> Data:
    """The spec's `project.fleet`."""
    fleet: Data = {"values": "configmap" if is_generated else "inline"}
    workspaces = {each.workspace for each in found.gitrepos} - {"fleet-local"}
    if workspaces and "fleet-default" not in workspaces:
        fleet["workspace"] = min(workspaces)
    options = _options(found, main)
    if kept := options.pop(main.name):
        fleet["gitRepo"] = kept
    return fleet | {"gitRepos": options}


def _options(found: FleetScan, main: GitRepo) -> dict[str, Data]:
    """By each GitRepo's name, what it has beyond the generated spec."""
    options: dict[str, Data] = {}
    for each in found.gitrepos:
        kept = _kept(each)
        for key in ("repo", "clientSecretName"):
            if text_at(each.spec, key) != text_at(main.spec, key):
                kept[key] = text_at(each.spec, key) or None
        if options.setdefault(each.name, kept) != kept:
            commands = [command_for(found, x) for x in found.gitrepos if x.name == each.name]
            help = "\n    ".join(["run one of these for each:", *commands])
            raise error(f"the GitRepo {each.name} differs between workspaces", help=help)
    return options


def _notes(found: FleetScan, sites: list[InstalledBundles], are_stand_ins: bool) -> list[str]:
    def given(key: str) -> dict[str, None]:
        return {text: None for each in found.gitrepos if (text := text_at(each.spec, key))}

    bundles = found.bundles
    idle = _idle_customizations(bundles, sites)
    pins, secrets = given("revision"), given("helmSecretNameForPaths")
    ignoring = _files_with_ignored_parts(bundles)
    empty = {name: None for site in sites for name in site.empty}
    bare = [each.path for each in bundles if each.skipped]
    of_values = [each.name for each in bundles if VALUES_LABEL in each.labels]
    links = [each.path for each in bundles if is_link(found.reader, each.path)]
    others = {each.name: None for each in switch.siblings(found)}
    notes = {
        "these folders have a fleet.yaml, but no imported GitRepo reads them: {}": found.unread,
        "these customizations apply to none of the clusters, and are left out: {}": idle,
        "what Fleet ignores in {} is left out: `gitopsmith lint` says what": ignoring,
        "these bundles install nothing on some clusters, and are left out there: {}": empty,
        "Fleet makes no bundle of these folders, which carry no file: {}": bare,
        "the GitRepo is pinned to {}: the pin goes": pins,
        "the Secret {} lists bundles by path: add those of the generated ones": secrets,
        "the bundles of values ({}) are made anew, named after the new entries": of_values,
        "these bundles are symlinks, whose files Fleet 0.16.1 drops and the spec keeps: {}": links,
        "other GitRepos read this repo ({}): copy these files in before the next import": others,
    }
    lines = [text.format(some(names)) for text, names in notes.items() if names]
    lines += [f"{each.place}: {each.message}" for each in found.mistakes]
    if not are_stand_ins:
        lines.append("the spec names the exported clusters: any other gets nothing, or loses it")
    return lines


def _files_with_ignored_parts(bundles: list[ScannedBundle]) -> dict[str, None]:
    mistakes = (mistake for bundle in bundles for mistake in bundle.folder.mistakes)
    return {mistake.place.file.name: None for mistake in mistakes if mistake.rule not in FATAL}


def _idle_customizations(bundles: list[ScannedBundle], sites: list[InstalledBundles]) -> list[str]:
    applied = {x for site in sites for y in site.deployments.values() for x in y.customizations}
    every = (each for bundle in bundles for each in bundle.folder.customizations)
    return list(dict.fromkeys(x.name for x in every if x not in applied and x.deploys))
