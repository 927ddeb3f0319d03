"""The GitRepo of each workspace: the one thing that is applied by hand."""

import json
import re
import shlex

from gitopsmith.engines.fleet.write.bundles import Bundles
from gitopsmith.engines.tree import Installed, Reader, Tree
from gitopsmith.errors import Problems
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Project, Spec
from gitopsmith.trees import Json, add_to

# Each bundle names its own clusters. Without targets, a GitRepo would mean the group `default`.
_NO_CLUSTER = {
    "name": "set-by-each-bundle",
    "clusterSelector": {"matchLabels": {"gitopsmith/none": "none"}},
}


def write_git_repos(spec: Spec, bundles: Bundles, tree: Tree) -> None:
    project = spec.project
    name = project.root_name or project.name
    for workspace in bundles.workspaces or [project.engine_options["workspace"]]:
        root = bundles.root(workspace)
        folder = f"{tree.location}/{root}"
        generated = {
            "repo": project.repo,
            "branch": project.branch,
            "paths": [folder],
            **_credentials(project),
            "targets": [_NO_CLUSTER],
        }
        git_repo = {
            "apiVersion": "fleet.cattle.io/v1alpha1",
            "kind": "GitRepo",
            "metadata": {"name": name, "namespace": workspace},
            "spec": add_to(generated, project.engine_options.get("gitRepo", {})),
        }
        path = f"bootstrap/gitrepo{root.removeprefix('bundles')}.yaml"
        tree.add_yaml(path, f"project.fleet.gitRepo ({project.node.place})", git_repo)
        tree.readers[path] = _reader(name, workspace, folder)
        if bundles.workspaces:
            tree.installed.append(Installed.root("fleet", name, workspace))


def _reader(name: str, workspace: str, folder: str) -> Reader:
    """While a GitRepo lists both folders, bundles can move between them, and nothing happens."""
    patch = json.dumps([{"op": "add", "path": "/spec/paths/-", "value": folder}])
    command = ["kubectl", "patch", "gitrepo", name, "-n", workspace, "--type=json", "-p", patch]
    return Reader(f"the GitRepo {name} in {workspace}", folder, shlex.join(command))


def forced_namespace(project: Project) -> str:
    """The GitRepo's `targetNamespace`, which outranks that of every bundle."""
    return str(project.engine_options.get("gitRepo", {}).get("targetNamespace") or "")


def check_namespaces(estate: Estate, problems: Problems) -> None:
    if not (forced := forced_namespace(estate.spec.project)):
        return
    for deployment in estate.deployments:
        if deployment.settings.namespace != forced:
            message = f"the GitRepo's targetNamespace would move this release to {forced}"
            help = f"set `namespace: {forced}`"
            problems.error(message, deployment.service.place, help, **deployment.on)


def _credentials(project: Project) -> dict[str, Json]:
    fields = {}
    if git := project.credentials.get("git"):
        fields["clientSecretName"] = git
    if charts := project.credentials.get("charts"):
        fields["helmSecretName"] = charts["secret"]
        fields["helmRepoURLRegex"] = _url_pattern(charts["repos"])
    return fields


def _url_pattern(repos: list[str]) -> str:
    """Anchored at both ends, so that example.com.other.test and charts-other get nothing."""

    def either_spelling(repo: str) -> str:
        # After a bare host, `.git` would make it another host.
        stem, suffix = repo.removesuffix(".git"), r"(\.git)?"
        has_path = "/" in repo.rpartition("://")[2]
        return re.escape(stem) + suffix if has_path else re.escape(repo)

    choices = "|".join(either_spelling(repo.rstrip("/")) for repo in repos)
    return f"^(git::)?({choices})([/?].*)?$"


def check_credentials(estate: Estate, problems: Problems) -> None:
    """Warn of private charts that Fleet would ask for without logging in."""
    charts = estate.spec.project.credentials.get("charts")
    if not charts:
        return
    is_private = re.compile(_url_pattern(charts["repos"])).match
    for deployment in estate.deployments:
        chart = deployment.settings.local_chart
        for repo in filter(is_private, chart.repos if chart else ()):
            message = f"Fleet sends no credentials for a chart's dependency, here from {repo}"
            help = "run `helm dependency build`, and commit charts/"
            place = deployment.settings.value.at("chart").place
            problems.warn(message, place, help, **deployment.on)
