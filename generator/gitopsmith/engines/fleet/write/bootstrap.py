"""The GitRepo of each workspace: the one thing that is applied by hand."""

from __future__ import annotations

import re
from typing import Any

from gitopsmith.engines.fleet.write.bundles import Bundles
from gitopsmith.engines.tree import Installed, Tree
from gitopsmith.resolve.value import add_to
from gitopsmith.spec.model import Project, Spec

# Each bundle names its own clusters. Without targets, a GitRepo would mean the group `default`.
_NO_CLUSTER = {
    "name": "set-by-each-bundle",
    "clusterSelector": {"matchLabels": {"gitopsmith/none": "none"}},
}


def write_git_repos(spec: Spec, bundles: Bundles, tree: Tree) -> None:
    project = spec.project
    name = project.root_name or project.name
    for workspace in bundles.workspaces or [project.fleet["workspace"]]:
        root = bundles.root(workspace)
        generated = {
            "repo": project.repo,
            "branch": project.branch,
            "paths": [f"{project.path}/{root}"],
            **_credentials(project),
            "targets": [_NO_CLUSTER],
        }
        git_repo = {
            "apiVersion": "fleet.cattle.io/v1alpha1",
            "kind": "GitRepo",
            "metadata": {"name": name, "namespace": workspace},
            "spec": add_to(generated, project.fleet.get("gitRepo", {})),
        }
        path = f"bootstrap/gitrepo{root.removeprefix('bundles')}.yaml"
        tree.add_yaml(path, f"project.fleet.gitRepo ({project.node.place})", git_repo)
        if bundles.workspaces:
            tree.installed.append(Installed.root("fleet", name, workspace))


def _credentials(project: Project) -> dict[str, Any]:
    fields = {}
    if git := project.credentials.get("git"):
        fields["clientSecretName"] = git
    if charts := project.credentials.get("charts"):
        # Anchored at both ends, so that example.com.evil.test and charts-other get nothing.
        repos = "|".join(re.escape(repo.rstrip("/")) for repo in charts["repos"])
        fields["helmSecretName"] = charts["secret"]
        fields["helmRepoURLRegex"] = f"^(git::)?({repos})([/?].*)?$"
    return fields
