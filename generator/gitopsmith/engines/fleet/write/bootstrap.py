"""The GitRepos of each workspace: the one thing that is applied by hand."""

import json
import re
import shlex
from collections.abc import Sequence

from gitopsmith.base.trees import Json, Map, add_to
from gitopsmith.base.yaml.nodes import at, map_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.write.bundles import Bundles
from gitopsmith.engines.installed import InstalledRoot
from gitopsmith.engines.refusals import refuse_unknown
from gitopsmith.engines.tree import EntryPoint
from gitopsmith.problems.problem import Problem, Problems, nearest
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Project

# Each bundle names its own clusters. Without targets, a GitRepo would mean the group `default`.
_NO_CLUSTER = {
    "name": "set-by-each-bundle",
    "clusterSelector": {"matchLabels": {"gitopsmith/none": "none"}},
}


def write_git_repos(bundles: Bundles) -> None:
    project = bundles.spec.project
    tree = bundles.tree
    used = dict.fromkeys((bundle.workspace, bundle.git_repo) for bundle in bundles.by_name.values())
    for workspace, other in used or [(project.engine_options["workspace"], "")]:
        name = other or project.root_name or project.name
        root = bundles.folder_for(workspace, other)
        folder = f"{tree.location}/{root}"
        source = {"repo": project.repo, "branch": project.branch, "paths": [folder]}
        generated = {**source, **_credentials(project), "targets": [_NO_CLUSTER]}
        git_repo = {
            "apiVersion": "fleet.cattle.io/v1alpha1",
            "kind": "GitRepo",
            "metadata": {"name": name, "namespace": workspace},
            "spec": add_to(generated, _options(project, other)),
        }
        path = f"bootstrap/gitrepo{root.removeprefix('bundles')}.yaml"
        setting = f"gitRepos.{other}" if other else "gitRepo"
        tree.add_yaml(path, f"project.fleet.{setting} ({project.node.place})", git_repo)
        # While a GitRepo lists both folders, bundles can move between them, and nothing happens.
        patch = json.dumps([{"op": "add", "path": "/spec/paths/-", "value": folder}])
        command = ["kubectl", "patch", "gitrepo", name, "-n", workspace, "--type=json", "-p", patch]
        title = f"the GitRepo {name} in {workspace}"
        tree.entry_points[path] = EntryPoint(title, folder, shlex.join(command))
        if bundles.workspaces:
            tree.installed.append(InstalledRoot("fleet", name, workspace))
    _check_options(bundles, {other for _, other in used if other})


def _check_options(bundles: Bundles, further: set[str]) -> None:
    """Refuse options that would not reach the GitRepo that they are meant for."""
    project = bundles.spec.project
    given = map_at(project.node, "fleet.gitRepos")
    for options in filter(None, [at(project.node, "fleet.gitRepo"), *given.values()]):
        refuse_unknown(_unknown_fields(options), bundles.mistakes)
    without_options = sorted(further - given.keys())
    for name in given.keys() - further:
        message = f"no further GitRepo is called {name}"
        place = given[name].place
        if name == (project.root_name or project.name):
            help = "move the options of the project's own to project.fleet.gitRepo"
            bundles.mistakes.refuse("unused-git-repo", message, place, help)
        elif match := nearest(name, without_options, 0.8):
            help = f"write {match}, or remove it"
            bundles.mistakes.refuse("unused-git-repo", message, place, help)
        else:
            help = "name it in a service's `names.gitRepo`, or remove it"
            bundles.problems.warn(message, place, help)


def _unknown_fields(options: Node) -> Sequence[Problem]:
    from gitopsmith.engines.fleet.fields import GITREPO_SPEC, FleetDecoder

    decoder = FleetDecoder(GITREPO_SPEC)
    decoder.decode(options)
    return decoder.mistakes


def _options(project: Project, git_repo: str) -> Map:
    options = project.engine_options
    return (options.get("gitRepos", {}).get(git_repo) if git_repo else options.get("gitRepo")) or {}


def forced_namespace(project: Project, git_repo: str = "") -> str:
    """A GitRepo's `targetNamespace`, which outranks that of every bundle."""
    return str(_options(project, git_repo).get("targetNamespace") or "")


def check_namespaces(bundles: Bundles) -> None:
    for bundle in bundles.by_name.values():
        forced = forced_namespace(bundles.spec.project, bundle.git_repo)
        for deployment in (install.deployment for install in bundle.installs):
            if forced and deployment.settings.namespace != forced:
                message = f"the GitRepo's targetNamespace would move this release to {forced}"
                help = f"set `namespace: {forced}`"
                bundles.problems.error(message, deployment.service.place, help, **deployment.on)


def _credentials(project: Project) -> dict[str, Json]:
    fields = {}
    if git := project.credentials.get("git"):
        fields["clientSecretName"] = git
    if charts := project.credentials.get("charts"):
        fields["helmSecretName"] = charts["secret"]
        fields["helmRepoURLRegex"] = _url_pattern(charts["repos"])
    return fields


def _url_pattern(repos: list[str]) -> str:
    """A pattern for the repos' URLs. It is anchored, so that example.com.other.test is not one."""
    choices = []
    for repo in (repo.rstrip("/") for repo in repos):
        has_path = "/" in repo.rpartition("://")[2]  # after a bare host, `.git` is another host
        with_optional_git = re.escape(repo.removesuffix(".git")) + r"(\.git)?"
        choices.append(with_optional_git if has_path else re.escape(repo))
    return f"^(git::)?({'|'.join(choices)})([/?].*)?$"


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
