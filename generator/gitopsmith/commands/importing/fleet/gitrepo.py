"""Translate the GitRepos of one installation into an outline."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.commands.importing.fleet import choice, entries, releases, switch
from gitopsmith.commands.importing.fleet.choice import command_for, origin
from gitopsmith.commands.importing.fleet.installed import FATAL, InstalledBundles
from gitopsmith.commands.importing.model import ImportedRelease, Outline, Skipped
from gitopsmith.commands.importing.spelling import slug
from gitopsmith.engines.fleet.scan import FleetScan, GitRepo
from gitopsmith.engines.fleet.scan import scan as scan_repo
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
    everything = scan_repo(repo, inventory)
    installation = choice.one_installation(everything)
    project = _project(installation)
    scan, unplaceable = entries.without_unplaceable(installation)
    listed = entries.entry_clusters(scan, project["fleet"].get("workspace", "fleet-default"))
    if not listed:
        names = some(dict.fromkeys(gitrepo.name for gitrepo in scan.gitrepos))
        help = "check its paths and targets with `gitopsmith inspect`"
        raise error(f"the GitRepo {names} deploys nothing to any cluster", help=help)
    inventory = replace(inventory, clusters=tuple(cluster for _, cluster in listed))
    outline = Outline(project, inventory, [entry for entry, _ in listed])
    outline.revision = origin(installation.gitrepos[0]).revision
    outline.commands = choice.commands_for(installation, can_be_one=True)

    sites = {entry.name: InstalledBundles(scan, cluster) for entry, cluster in listed}
    _add_releases(outline, scan, sites, dict(unplaceable))
    _settle_gitrepos(outline)
    releases.add_order(outline.releases, sites)
    entries.join_copies(outline)
    outline.notes = [*_notes_on_bundles(scan, sites.values()), *_notes_on_scan(scan, unplaceable)]
    is_in_deploy = any(bundle.path.startswith("deploy/") for bundle in scan.bundles)
    outline.was_generated = is_in_deploy and bool(repo.kind(f"deploy/{LOCK}"))
    switch.plan(outline, installation)
    for gitrepo in everything.gitrepos:
        if gitrepo not in installation.gitrepos:
            address, branch, revision = origin(gitrepo)
            why = f"this GitRepo reads {revision or branch} of {address}. On a checkout of that:"
            command = command_for(installation, gitrepo)
            outline.skipped.append(Skipped(gitrepo.full_name, f"{why}\n{command}"))
    return outline


def _add_releases(
    outline: Outline, scan: FleetScan, sites: dict[str, InstalledBundles], reasons: dict[str, str]
) -> None:
    """Add each bundle's releases, or skip all of them if one fails or `reasons` has the bundle."""
    services = releases.service_names(scan.bundles, outline.project["name"], sites.values())
    is_stand_in = not scan.inventory.of("fleet")
    made: list[ImportedRelease] = []
    for entry, site in zip(outline.entries, sites.values(), strict=True):
        for name in site.services:
            try:
                made.append(releases.release_of(name, services[name], site, entry, is_stand_in))
            except GitopsmithError as failure:
                reasons.setdefault(name, failure.problems[0].message)
    plain = {release.name for release in made if release.objects}
    for release in made:
        if release.name in plain and not release.objects:
            reasons[release.name] = "it is plain manifests on only some of its clusters"
    reached = {name for site in sites.values() for name in site.deployments}
    for bundle in scan.bundles:
        if bundle.name not in reached and not bundle.skipped:
            reasons[bundle.name] = "it reaches no cluster"
    outline.releases = [release for release in made if release.name not in reasons]
    outline.skipped = [Skipped(name, why) for name, why in reasons.items()]


def _settle_gitrepos(outline: Outline) -> None:
    """Name a release's GitRepo only where there are others, and drop those with no release."""
    project = outline.project
    used = {release.settings["names"]["gitRepo"] for release in outline.releases}
    options = project["fleet"].pop("gitRepos")
    if needed := {name: keys for name, keys in options.items() if name in used and keys}:
        project["fleet"]["gitRepos"] = needed
    if used == {project.get("rootName", project["name"])}:
        for release in outline.releases:
            del release.settings["names"]


def _project(scan: FleetScan) -> Map:
    """The spec's `project`, after the GitRepo that has most bundles."""
    # A repo that gitopsmith generated keeps its way of delivering values, under the same names.
    of_values = [bundle for bundle in scan.bundles if VALUES_LABEL in bundle.labels]
    generated_name = of_values[0].labels[VALUES_LABEL] if of_values else ""
    sizes = Counter(bundle.gitrepo for bundle in of_values or scan.bundles)
    main = max(scan.gitrepos, key=lambda gitrepo: sizes[gitrepo])
    address, branch, _ = origin(main)
    is_alone = all(gitrepo.name == main.name for gitrepo in scan.gitrepos)
    name = generated_name or slug(main.name if is_alone else address.rpartition("/")[2][:24])
    project: Map = {"name": name, "repo": main.url}
    if branch != "main":
        project["branch"] = branch
    if name != main.name:
        project["rootName"] = main.name
    if secret := text_at(main.spec, "clientSecretName"):
        project["credentials"] = {"git": secret}
    return project | {"fleet": _fleet_options(scan, main, is_generated=bool(generated_name))}


def _fleet_options(scan: FleetScan, main: GitRepo, *, is_generated: bool) -> Map:
    """The spec's `project.fleet`, with what each GitRepo has beyond a generated one."""
    fleet: Map = {"values": "configmap" if is_generated else "inline"}
    workspaces = {gitrepo.workspace for gitrepo in scan.gitrepos} - {"fleet-local"}
    if workspaces and "fleet-default" not in workspaces:
        fleet["workspace"] = min(workspaces)
    options: dict[str, Map] = {}
    for gitrepo in scan.gitrepos:
        kept = {key: item for key, item in gitrepo.spec.plain().items() if key not in _REPLACED}
        for key in ("repo", "clientSecretName"):
            if text_at(gitrepo.spec, key) != text_at(main.spec, key):
                kept[key] = text_at(gitrepo.spec, key) or None
        if options.setdefault(gitrepo.name, kept) != kept:
            commands = [
                command_for(scan, twin) for twin in scan.gitrepos if twin.name == gitrepo.name
            ]
            help = "\n    ".join(["run one of these for each:", *commands])
            raise error(f"the GitRepo {gitrepo.name} differs between workspaces", help=help)
    if of_main := options.pop(main.name):
        fleet["gitRepo"] = of_main
    return fleet | {"gitRepos": options}


def _notes_on_scan(scan: FleetScan, unplaceable: Collection[str]) -> Iterator[str]:
    yield from (f"{mistake.place}: {mistake.message}" for mistake in scan.mistakes)
    if scan.inventory.of("fleet"):
        yield "the spec names the exported clusters: any other gets nothing, or loses it"
    if unplaceable:
        yield f"for the bundles whose clusters are not known, {entries.EXPORT}"


def _notes_on_bundles(scan: FleetScan, sites: Collection[InstalledBundles]) -> list[str]:
    def given(key: str) -> Iterator[str]:
        return filter(None, (text_at(gitrepo.spec, key) for gitrepo in scan.gitrepos))

    bundles = scan.bundles
    idle = _idle_customizations(scan, sites)
    mistakes = (mistake for bundle in bundles for mistake in bundle.folder.mistakes)
    ignoring = {mistake.place.file.name: None for mistake in mistakes if mistake.rule not in FATAL}
    empty = {name: None for site in sites for name in site.empty}
    bare = [bundle.path for bundle in bundles if bundle.skipped]
    revisions = dict.fromkeys(given("revision"))
    secrets = dict.fromkeys(given("helmSecretNameForPaths"))
    of_values = [bundle.name for bundle in bundles if VALUES_LABEL in bundle.labels]
    links = [bundle.path for bundle in bundles if is_link(scan.reader, bundle.path)]
    others = {gitrepo.name: None for gitrepo in switch.siblings(scan)}
    notes = {
        "these folders have a fleet.yaml, but no imported GitRepo reads them: {}": scan.unread,
        "these customizations apply to none of the clusters, and are left out: {}": idle,
        "what Fleet ignores in {} is left out: `gitopsmith lint` says what": ignoring,
        "these bundles install nothing on some clusters, and are left out there: {}": empty,
        "Fleet makes no bundle of these folders, which carry no file: {}": bare,
        "the GitRepo is pinned to {}: the pin goes": revisions,
        "the Secret {} lists bundles by path: add those of the generated ones": secrets,
        "the bundles of values ({}) are made anew, named after the new entries": of_values,
        "these bundles are symlinks, whose files Fleet 0.16.1 drops and the spec keeps: {}": links,
        "other GitRepos read this repo ({}): copy these files in before the next import": others,
    }
    return [text.format(some(names)) for text, names in notes.items() if names]


def _idle_customizations(scan: FleetScan, sites: Collection[InstalledBundles]) -> list[str]:
    """The names of the target customizations that would deploy, but apply on no cluster."""
    deployments = (deployment for site in sites for deployment in site.deployments.values())
    applied = {custom for deployment in deployments for custom in deployment.customizations}
    every = (custom for bundle in scan.bundles for custom in bundle.folder.customizations)
    idle = (custom.name for custom in every if custom not in applied and custom.deploys)
    return list(dict.fromkeys(idle))
