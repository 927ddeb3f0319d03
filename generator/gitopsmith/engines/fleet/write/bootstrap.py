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
from gitopsmith.engines.tree import EntryPoint, Tree
from gitopsmith.problems.problem import Problem, Problems, nearest
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.model import Project, Spec

# Each bundle names its own clusters. Without targets, a GitRepo would mean the group `default`.
_NO_CLUSTER = {
    "name": "set-by-each-bundle",
    "clusterSelector": {"matchLabels": {"gitopsmith/none": "none"}},
}


def write_git_repos(spec: Spec, bundles: Bundles, tree: Tree, problems: Problems) -> None:
    project = spec.project
    used = dict.fromkeys((each.workspace, each.git_repo) for each in bundles.by_name.values())
    for workspace, other in used or [(project.engine_options["workspace"], "")]:
        name, root = other or project.root_name or project.name, bundles.root(workspace, other)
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
            "spec": add_to(generated, _options(project, other)),
        }
        path = f"bootstrap/gitrepo{root.removeprefix('bundles')}.yaml"
        setting = f"gitRepos.{other}" if other else "gitRepo"
        tree.add_yaml(path, f"project.fleet.{setting} ({project.node.place})", git_repo)
        tree.entry_points[path] = _entry_point(name, workspace, folder)
        if bundles.workspaces:
            tree.installed.append(InstalledRoot("fleet", name, workspace))
    _check_options(spec, {other for _, other in used if other}, problems)


def _check_options(spec: Spec, further: set[str], problems: Problems) -> None:
    """Refuse options that would not reach the GitRepo that they are meant for."""
    project, mistakes = spec.project, Mistakes(spec.source, problems)
    given = map_at(project.node, "fleet.gitRepos")
    for options in (at(project.node, "fleet.gitRepo"), *given.values()):
        if options:
            refuse_unknown(_unknown_fields(options), mistakes)
    without_options = sorted(further - given.keys())
    for name in given.keys() - further:
        message, place = f"no further GitRepo is called {name}", given[name].place
        if name == (project.root_name or project.name):
            help = "move the options of the project's own to project.fleet.gitRepo"
            mistakes.refuse("unused-git-repo", message, place, help)
        elif match := nearest(name, without_options, 0.8):
            mistakes.refuse("unused-git-repo", message, place, f"write {match}, or remove it")
        else:
            problems.warn(message, place, "name it in a service's `names.gitRepo`, or remove it")


def _unknown_fields(options: Node) -> Sequence[Problem]:
    from gitopsmith.engines.fleet.fields import GITREPO_SPEC, FleetDecoder

    decoder = FleetDecoder(GITREPO_SPEC)
    decoder.decode(options)
    return decoder.mistakes


def _options(project: Project, git_repo: str) -> Map:
    options = project.engine_options
    return (options.get("gitRepos", {}).get(git_repo) if git_repo else options.get("gitRepo")) or {}


def _entry_point(name: str, workspace: str, folder: str) -> EntryPoint:
    """While a GitRepo lists both folders, bundles can move between them, and nothing happens."""
    patch = json.dumps([{"op": "add", "path": "/spec/paths/-", "value": folder}])
    command = ["kubectl", "patch", "gitrepo", name, "-n", workspace, "--type=json", "-p", patch]
    return EntryPoint(f"the GitRepo {name} in {workspace}", folder, shlex.join(command))


def forced_namespace(project: Project, git_repo: str = "") -> str:
    """A GitRepo's `targetNamespace`, which outranks that of every bundle."""
    return str(_options(project, git_repo).get("targetNamespace") or "")


def check_namespaces(bundles: Bundles, problems: Problems) -> None:
    for bundle in bundles.by_name.values():
        forced = forced_namespace(bundles.spec.project, bundle.git_repo)
        for deployment in (each.deployment for each in bundle.installs if forced):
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
