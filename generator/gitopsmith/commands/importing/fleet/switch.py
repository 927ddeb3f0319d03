"""The steps that point a running GitRepo at the new files, and what could undo them."""

import json
from pathlib import PurePosixPath
from shlex import quote

from gitopsmith.base.trees import add_to
from gitopsmith.base.yaml.nodes import list_at
from gitopsmith.commands.importing.fleet.choice import origin
from gitopsmith.commands.importing.model import Data, Outline
from gitopsmith.engines.fleet.scan import FleetScan, GitRepo
from gitopsmith.engines.fleet.scan.gitrepos import read_gitrepos
from gitopsmith.engines.scanning.reader import join
from gitopsmith.kube.object import objects

FOR_EACH_BUNDLE = ("keepResources", "correctDrift")  # they become `protect` and `sync.selfHeal`
_STEPS = (
    "Replace each GitRepo in place, or in the file that you deploy it from. Never delete it. "
    "An `apply` could leave old fields behind:\n"
    "kubectl replace -f deploy/bootstrap/",
    "When every bundle is Ready, delete the old folders, "
    "but none that the spec still lists or that another GitRepo reads.",
)
# The agent goes by what the installed release says, so `keepResources` has to get there first.
_WAIT = (
    "Wait until every bundle is upgraded and Ready on every cluster. One that is paused, "
    "failing or offline is not, and would be uninstalled."
)
_OWN_GITREPO = (
    "it deploys the old GitRepo, which would undo the switch: "
    "make that copy equal to the generated one, and never remove it"
)


def plan(outline: Outline, found: FleetScan) -> None:
    for unit in outline.units:
        if any(_holds_gitrepo(found, path) for path, x in unit.files.items() if b"GitRepo" in x):
            unit.caveats.append(_OWN_GITREPO)
    for gitrepo in found.gitrepos:
        _plan_for_bundles_left_out(gitrepo, found, outline)
    own, others = (
        [_pinning(each) for each in gitrepos if _reads_new_files(each)]
        for gitrepos in (found.gitrepos, siblings(found))
    )
    outline.precautions = own + others
    outline.steps = list(_STEPS)
    outline.letting_go = others + [step for each in found.gitrepos for step in _letting_go(each)]


def siblings(found: FleetScan) -> list[GitRepo]:
    """The other GitRepos on the same branch of this repo."""
    own = {each.full_name for each in found.gitrepos}
    others = (each for each in found.foreign if each.full_name not in own)
    return [each for each in others if origin(each) == origin(found.gitrepos[0])]


def _holds_gitrepo(found: FleetScan, path: str) -> bool:
    held = read_gitrepos(list(objects(found.reader.parse(path).documents)))
    return any((x.name, x.url) == (own.name, own.url) for x in held for own in found.gitrepos)


def _plan_for_bundles_left_out(gitrepo: GitRepo, found: FleetScan, outline: Outline) -> None:
    """Record how each bundle of a GitRepo keeps running, should it not be imported.

    GitRepos in several workspaces can each have a bundle of one name, and each needs its own way.
    """
    bundles = found.bundles_of(gitrepo)
    imported = {unit.name for unit in outline.units}
    is_replaced = any(bundle.name in imported for bundle in bundles)
    readable = _readable_folders(gitrepo, found)
    for bundle in bundles:
        # The old folders of a generated repo are overwritten.
        if outline.regenerates or (is_replaced and bundle.path not in readable):
            outline.rescues.setdefault(bundle.name, []).extend(_rescue(gitrepo))
        elif is_replaced:
            so_far = outline.fallbacks.get(bundle.name, {})
            reading = _reading(bundle.path, gitrepo, outline.project)
            outline.fallbacks[bundle.name] = add_to(so_far, reading)


def _readable_folders(gitrepo: GitRepo, found: FleetScan) -> set[str]:
    """The old bundle folders that the new GitRepo can go on reading, without reading others."""
    has_namesake = sum(other.name == gitrepo.name for other in found.gitrepos) > 1
    if has_namesake or list_at(gitrepo.spec, "bundles"):
        return set()
    folders = {bundle.path for bundle in found.bundles_of(gitrepo)}
    outer = {str(parent) for folder in folders for parent in PurePosixPath(folder).parents}
    return folders - outer - {"."}


def _reading(folder: str, gitrepo: GitRepo, project: Data) -> Data:
    """What to add to `project`, so that the new GitRepo reads an old folder as the old one did.

    The old targets reach only such folders, since each generated bundle names its own.
    """
    spec: Data = {"paths": [folder]}
    spec |= {key: node.plain() for key in FOR_EACH_BUNDLE if (node := gitrepo.spec.get(key))}
    targets = [target.plain() for target in list_at(gitrepo.spec, "targets")]
    spec["targets"] = targets or [{"name": "default", "clusterGroup": "default"}]
    if gitrepo.name == project.get("rootName", project["name"]):
        return {"fleet": {"gitRepo": spec}}
    return {"fleet": {"gitRepos": {gitrepo.name: spec}}}


def _reads_new_files(gitrepo: GitRepo) -> bool:
    paths = [join(".", each.data) for each in list_at(gitrepo.spec, "paths")] or ["."]
    reads_root = any(path == "." or "*" in path.split("/")[0] for path in paths)
    return reads_root and not list_at(gitrepo.spec, "bundles")


def _pinning(gitrepo: GitRepo) -> str:
    return (
        f"The GitRepo {gitrepo.name} would deploy the new files too, so pin it to the commit "
        f"that it is at:\n{_patch(gitrepo, {'revision': 'COMMIT'})}"
    )


def _letting_go(gitrepo: GitRepo) -> list[str]:
    """The steps that delete a GitRepo, and leave all that it has installed."""
    return [_keeping(gitrepo), f"{_WAIT} Only then:\nkubectl delete {_address(gitrepo)}"]


def _rescue(gitrepo: GitRepo) -> list[str]:
    """The steps after which a bundle can leave a GitRepo without being uninstalled."""
    return [_keeping(gitrepo), f"{_WAIT} Only then go on with {gitrepo.full_name}."]


def _keeping(gitrepo: GitRepo) -> str:
    return (
        "Make Fleet keep the objects. If something else deploys the GitRepo, change it there:\n"
        + _patch(gitrepo, {"keepResources": True})
    )


def _patch(gitrepo: GitRepo, spec: Data) -> str:
    return f"kubectl patch {_address(gitrepo)} --type merge -p {quote(json.dumps({'spec': spec}))}"


def _address(gitrepo: GitRepo) -> str:
    return f"gitrepo {quote(gitrepo.name)} -n {quote(gitrepo.workspace)}"
