"""The steps that hand running Applications to the new root, as in docs/guides/adopt-argocd.md.

No Application that deploys a service is deleted, so no finalizer of theirs ever runs.
"""

import json
import shlex
from itertools import groupby

from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.commands.importing.argocd.clusters import with_star
from gitopsmith.commands.importing.argocd.family import Member
from gitopsmith.commands.importing.model import Data
from gitopsmith.engines.argocd.scan import Application
from gitopsmith.problems.problem import some

_APPLICATIONS, _SETS = "applications.argoproj.io", "applicationsets.argoproj.io"
_PAUSE = {"spec": {"syncPolicy": {"automated": None}}}
# In one patch, or a root that heals itself would put its finalizer back.
_DISARM = {"metadata": {"finalizers": None}, **_PAUSE, "operation": None}
# With `Reverse`, the controller itself deletes a set's Applications, orphans or not.
_NO_ORDER = {"spec": {"strategy": {"deletionOrder": None}}}
_OUTSIDERS = (
    "If something outside this repo applies the Applications or sets, such as another root "
    "or Terraform, make it let go of them without deleting them."
)


def precautions(
    project: Data,
    retired: list[Member],
    imported: list[Application],
    closed: list[str],
    overwrites: bool,
) -> list[str]:
    """`retired` are the old sets and parents, each before those that it makes.

    `closed` are the AppProjects that may not allow this repo.
    """
    kubectl, found = _kubectl(project), [_OUTSIDERS]
    if closed:
        what = f"In the AppProject {some(closed, 20)}, allow {project['repo']} in sourceRepos"
        found.append(f"{what}: on the cluster, and in the new files if they have it.")
    if retired:
        what = "Delete the old roots and sets in this way, which leaves all that they made running:"
        found.append(_step(what, *_retiring(kubectl, retired)))
    if overwrites:
        what = "Pause the Applications, since the files that they read are about to change:"
        found.append(_step(what, _patch(kubectl, _APPLICATIONS, _names(imported), _PAUSE)))
    return found


def steps(project: Data, added: list[str]) -> list[str]:
    """`added` are the services that have no Application yet."""
    start = []
    if project.get("argocd", {}).get("layout") == "applications":
        start += ["kubectl apply -f deploy/apps/_project.yaml", _replacing(added)]
    start.append("kubectl apply -f deploy/bootstrap/")
    return [
        _step("Start the new root, which takes the Applications over:", *start),
        "Once they are all Synced, delete the old files that no Application or set still reads.",
    ]


def _replacing(added: list[str]) -> str:
    """An apply would leave the old `source` and `server` beside the new fields."""
    if not added:
        return "kubectl replace -f deploy/apps/"
    others = " ".join(f"! -name {name}.yaml" for name in added)
    return f"find deploy/apps -name '*.yaml' {others} | xargs -n1 kubectl replace -f"


def letting_go(project: Data, retired: list[Member], imported: list[Application]) -> list[str]:
    """For a move to another engine, the Applications have to go too."""
    kubectl = _kubectl(project)
    what = "Delete the roots, sets and Applications in this way, which leaves the workloads:"
    commands = [*_retiring(kubectl, retired), _orphaning(kubectl, _names(imported))]
    return [_OUTSIDERS, _step(what, *commands)]


def _kubectl(project: Data) -> str:
    return f"kubectl -n {shlex.quote(project.get('argocd', {}).get('namespace', 'argocd'))}"


def _names(applications: list[Application]) -> list[str]:
    """CLUSTER stands for the name of each cluster that a selector matches."""
    names = (with_star(each.name, each.destination.cluster) for each in applications)
    return list(dict.fromkeys(name.replace("*", "CLUSTER") for name in names))


def _orphaning(kubectl: str, names: list[str]) -> str:
    delete = f"{kubectl} delete {_APPLICATIONS} {shlex.join(names)}"
    return f"{_patch(kubectl, _APPLICATIONS, names, _DISARM)} && {delete}"


def _retiring(kubectl: str, retired: list[Member]) -> list[str]:
    commands = []
    for is_parent, group in groupby(retired, lambda each: isinstance(each, Application)):
        members = {each.name: each for each in group}
        if is_parent:
            commands += [_orphaning(kubectl, [name]) for name in members]
            continue
        delete = f"{kubectl} delete {_SETS} --cascade=orphan {shlex.join(members)}"
        ordered = [x for x in members if text_at(members[x].node, "spec.strategy.deletionOrder")]
        if ordered:
            delete = f"{_patch(kubectl, _SETS, ordered, _NO_ORDER)} && {delete}"
        commands.append(delete)
    return commands


def _patch(kubectl: str, kind: str, names: list[str], patch: Data) -> str:
    body = shlex.quote(json.dumps(patch, separators=(",", ":")))
    return f"{kubectl} patch {kind} --type merge -p {body} {shlex.join(names)}"


def _step(what: str, *commands: str) -> str:
    return "\n".join([what, *commands])
