"""The steps that hand running Applications to the new root. docs/adopting-argocd.md has them too.

No Application that deploys a service is deleted, so no finalizer of theirs ever runs.
"""

from __future__ import annotations

import json
import shlex
from itertools import groupby

from gitopsmith.adopt.model import Data
from gitopsmith.engines.argocd.lower.family import Member
from gitopsmith.engines.argocd.scan import Application
from gitopsmith.engines.argocd.scan.nodes import text
from gitopsmith.errors import some

_APPLICATIONS, _SETS = "applications.argoproj.io", "applicationsets.argoproj.io"
_PAUSE = {"spec": {"syncPolicy": {"automated": None}}}
# In one patch, or a root that heals itself would put its finalizer back.
_DISARM = {"metadata": {"finalizers": None}, **_PAUSE, "operation": None}
# With `Reverse`, the controller itself deletes a set's Applications, orphans or not.
_NO_ORDER = {"spec": {"strategy": {"deletionOrder": None}}}


def steps(project: Data, retired: list[Member], imported: list[Application]) -> list[str]:
    """`retired` are the old sets and parents, each before those that it makes."""
    argocd, path = project.get("argocd", {}), project.get("path", "deploy")
    kubectl = f"kubectl -n {shlex.quote(argocd.get('namespace', 'argocd'))}"
    found = [
        "Push nothing yet. If anything outside this repo applies these Applications or sets (a "
        "root, Terraform, a Helm release), make it let go of them without deleting them."
    ]
    if others := sorted({each.project for each in imported} - {"default", project["name"]}):
        found.append(f"See that sourceRepos allows {project['repo']} in {some(others, 20)}.")
    if retired:
        what = "Delete the old roots and sets in this way, which leaves all that they made running:"
        found.append(_step(what, *_retiring(kubectl, retired)))
    if syncing := [each.name for each in imported if "automated" in each.sync_policy]:
        what = "Pause the Applications while their files move. The new repo resumes them:"
        found.append(_step(what, _patch(kubectl, _APPLICATIONS, syncing, _PAUSE)))
    found.append(
        f"Push the new files to {project['repo']}, at {project.get('branch', 'main')}. "
        "Keep the old files of what was not imported."
    )
    start = [f"kubectl apply -f {path}/bootstrap/"]
    if argocd.get("layout") == "applications":
        # An apply would leave the old `source` and `server` beside the new fields.
        start[:0] = [
            f"kubectl apply -f {path}/apps/_project.yaml",
            f"kubectl replace -f {path}/apps/",
        ]
    return [*found, _step("Start the new root, which takes the Applications over:", *start)]


def _retiring(kubectl: str, retired: list[Member]) -> list[str]:
    commands = []
    for is_parent, group in groupby(retired, lambda each: isinstance(each, Application)):
        members = {each.name: each for each in group}
        if is_parent:
            for name in members:
                delete = f"{kubectl} delete {_APPLICATIONS} {shlex.quote(name)}"
                commands.append(f"{_patch(kubectl, _APPLICATIONS, [name], _DISARM)} && {delete}")
            continue
        delete = f"{kubectl} delete {_SETS} --cascade=orphan {shlex.join(members)}"
        ordered = [
            x.name for x in members.values() if text(x.node, "spec", "strategy", "deletionOrder")
        ]
        commands.append(
            f"{_patch(kubectl, _SETS, ordered, _NO_ORDER)} && " * bool(ordered) + delete
        )
    return commands


def _patch(kubectl: str, kind: str, names: list[str], patch: Data) -> str:
    body = shlex.quote(json.dumps(patch, separators=(",", ":")))
    return f"{kubectl} patch {kind} --type merge -p {body} {shlex.join(names)}"


def _step(what: str, *commands: str) -> str:
    return "\n  ".join([what, *commands])
