"""One GitRepo as a spec."""

from collections.abc import Iterator
from dataclasses import replace

from gitopsmith.engines.fleet.scan import Bundle, GitRepo, Scan, scan
from gitopsmith.engines.fleet.scan.gitrepos import is_link
from gitopsmith.engines.fleet.write.values import VALUES_LABEL
from gitopsmith.engines.inventory import Inventory
from gitopsmith.errors import GitopsmithError, Problem, error, some
from gitopsmith.importing.fleet import switch
from gitopsmith.importing.fleet.copies import join_copies
from gitopsmith.importing.fleet.entries import members
from gitopsmith.importing.fleet.installed import FATAL, Site
from gitopsmith.importing.fleet.units import add_order, service_names, unit
from gitopsmith.importing.model import NO_GITREPO, Data, Outline, Skipped, Unit
from gitopsmith.importing.names import slug
from gitopsmith.output.lock import LOCK
from gitopsmith.source import Source
from gitopsmith.yaml.nodes import text_at

# The spec says these in its own way.
_REPLACED = (
    *("repo", "branch", "revision", "paths", "bundles", "targets", "clientSecretName"),
    *switch.FOR_EACH_BUNDLE,
)
_ADD_GITREPO = "pass --clusters with the output of `kubectl get gitrepos -A -o yaml` in it"


def translate(source: Source, inventory: Inventory, root: str | None) -> Outline:
    found = scan(source, inventory, root)
    gitrepo = _the_one(found, root)
    project = _project(found, gitrepo)
    listed = members(found, project["fleet"].get("workspace", "fleet-default"))
    if not listed:
        help = "check its paths and targets with `gitopsmith inspect`"
        raise error(f"the GitRepo {gitrepo.name} deploys nothing to any cluster", help=help)
    inventory = replace(inventory, clusters=tuple(each.cluster for each in listed))
    outline = Outline(project, inventory, [each.entry for each in listed])
    sites = {each.entry.name: Site(found, each.cluster) for each in listed}

    services = service_names(found.bundles, project["name"])
    reasons: dict[str, str] = {}
    for member, site in zip(listed, sites.values(), strict=True):
        for name, seen in site.services.items():
            try:
                outline.units.append(unit(site, member, seen, services[name]))
            except GitopsmithError as failure:
                reasons.setdefault(name, failure.problems[0].message)
    reasons.update(_left_out(found, outline.units, list(sites.values())))
    outline.units = [each for each in outline.units if each.name not in reasons]
    outline.skipped = [Skipped(*each) for each in reasons.items()]
    add_order(outline.units, sites)
    join_copies(outline)
    outline.notes = _notes(found, list(sites.values()), listed[0].is_stand_in)
    is_generated = any(each.path.startswith("deploy/") for each in found.bundles)
    outline.regenerates = is_generated and bool(source.kind(f"deploy/{LOCK}"))
    switch.plan(outline, found)
    return outline


def _left_out(found: Scan, units: list[Unit], sites: list[Site]) -> Iterator[Skipped]:
    """For reasons that no one cluster shows."""
    plain = {each.name for each in units if each.objects}
    for each in units:
        if each.name in plain and not each.objects:
            yield Skipped(each.name, "it is plain manifests on only some of its clusters")
    reached = {name for site in sites for name in site.deployments}
    for bundle in found.bundles:
        if bundle.name not in reached and not bundle.skipped:
            yield Skipped(bundle.name, "it reaches no cluster")


def _the_one(found: Scan, root: str | None) -> GitRepo:
    """GitRepos that differ only in their workspace and in what goes where count as one."""
    first = next(iter(found.gitrepos), None)
    if first is None or not first.name:
        others = some(sorted({each.name for each in found.foreign}), 24)
        message = f"there is no GitRepo {root or 'for this repo'}"
        help = f"--gitrepo can name {others}" if others else _ADD_GITREPO
        raise GitopsmithError(Problem(message, help=help, kind=NO_GITREPO))
    shapes = {(x.name, x.url, text_at(x.spec, "branch"), repr(_kept(x))) for x in found.gitrepos}
    if len(shapes) > 1 or len({each.workspace for each in found.gitrepos}) < len(found.gitrepos):
        names = sorted({each.name for each in found.gitrepos})
        if len(names) == 1:
            files = {each.place.file.name for each in found.gitrepos}
            names = sorted(files if len(files) > 1 else {x.full_name for x in found.gitrepos})
        message = f"a spec stands for one GitRepo, and there are {len(found.gitrepos)}"
        raise error(message, help=f"choose one with --gitrepo: {', '.join(names)}")
    return first


def _kept(gitrepo: GitRepo) -> Data:
    return {key: item for key, item in gitrepo.spec.plain().items() if key not in _REPLACED}


def _project(found: Scan, gitrepo: GitRepo) -> Data:
    # A repo that gitopsmith generated keeps its way of delivering values, under the same names.
    of_values = (each for each in found.bundles if VALUES_LABEL in each.labels)
    generated = next((each.labels[VALUES_LABEL] for each in of_values), "")
    project: Data = {"name": generated or slug(gitrepo.name), "repo": gitrepo.url}
    if (branch := text_at(gitrepo.spec, "branch") or "master") != "main":
        project["branch"] = branch
    if project["name"] != gitrepo.name:
        project["rootName"] = gitrepo.name
    if secret := text_at(gitrepo.spec, "clientSecretName"):
        project["credentials"] = {"git": secret}
    fleet: Data = {"values": "configmap" if generated else "inline"}
    workspaces = {each.workspace for each in found.gitrepos} - {"fleet-local"}
    if workspaces and "fleet-default" not in workspaces:
        fleet["workspace"] = min(workspaces)
    if kept := _kept(gitrepo):
        fleet["gitRepo"] = kept
    return project | {"fleet": fleet}


def _notes(found: Scan, sites: list[Site], are_stand_ins: bool) -> list[str]:
    def given(key: str) -> dict[str, None]:
        return {text: None for each in found.gitrepos if (text := text_at(each.spec, key))}

    bundles = found.bundles
    mistakes = (x for each in bundles for x in each.folder.mistakes if x.kind not in FATAL)
    idle = _idle_customizations(bundles, sites)
    pins, secrets = given("revision"), given("helmSecretNameForPaths")
    ignoring = {each.place.file.name: None for each in mistakes if each.place}
    empty = {name: None for site in sites for name in site.empty}
    bare = [each.path for each in bundles if each.skipped]
    of_values = [each.name for each in bundles if VALUES_LABEL in each.labels]
    links = [each.path for each in bundles if is_link(found.reader, each.path)]
    others = {each.name: None for each in switch.siblings(found)}
    notes = {
        "these folders have a fleet.yaml, but this GitRepo does not read them: {}": found.unread,
        "these customizations apply to none of the clusters, and are left out: {}": idle,
        "what Fleet ignores in {} is left out: `gitopsmith lint` says what": ignoring,
        "these bundles install nothing on some clusters, and are left out there: {}": empty,
        "Fleet makes no bundle of these folders, which carry no file: {}": bare,
        "the GitRepo is pinned to {}, which is taken to be this checkout; the pin goes": pins,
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


def _idle_customizations(bundles: list[Bundle], sites: list[Site]) -> list[str]:
    applied = {x for site in sites for y in site.deployments.values() for x in y.customizations}
    every = (each for bundle in bundles for each in bundle.folder.customizations)
    return list(dict.fromkeys(x.name for x in every if x not in applied and x.deploys))
