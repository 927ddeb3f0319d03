"""The AppProjects. The root syncs them, so a service with a new source needs no manual step."""

from collections.abc import Mapping

from gitopsmith import globs, meter
from gitopsmith.engines.argocd.write.apps import WAVE, App, is_server
from gitopsmith.engines.parts import objects_of
from gitopsmith.engines.tree import PROJECT, Tree
from gitopsmith.errors import Problems, nearest
from gitopsmith.kube.object import CLUSTER_SCOPED
from gitopsmith.places import Place
from gitopsmith.resolve.files import identify
from gitopsmith.spec.model import Project, Spec
from gitopsmith.trees import Map, add_to
from gitopsmith.yaml.nodes import place_of, text_of
from gitopsmith.yaml.write import Section, Sections

# Open unless the user narrows it. An app that loses its destination keeps its workloads.
# Old versions match a destination that is a server's URL only by `server`.
_ANYWHERE = [{"name": "*", "server": "*", "namespace": "*"}]
_OPEN = {"destinations": _ANYWHERE, "clusterResourceWhitelist": [{"group": "*", "kind": "*"}]}
# CreateNamespace=true needs this much.
_OF_A_TEAM = _OPEN | {"clusterResourceWhitelist": [{"group": "", "kind": "Namespace"}]}

Repos = dict[str, dict[str, None]]  # by service


def argo_object(kind: str, name: str, project: Project, spec: Mapping[str, object]) -> Map:
    metadata = {"name": name, "namespace": project.engine_options["namespace"]}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


class Projects:
    def __init__(self, spec: Spec, problems: Problems) -> None:
        self._spec, self._problems = spec, problems
        self._declared: dict[str, Map] = spec.project.engine_options.get("appProjects", {})
        self._repos: dict[str, Repos] = {name: {} for name in (spec.project.name, *self._declared)}

    def admit(self, service: str, apps: list[App]) -> None:
        """Note the repos that a service's apps need, and refuse what their projects would."""
        project, declared = self._spec.project, self._declared
        alike = {(app.install.deployment.settings, app.install.kind): app for app in apps}
        for app in alike.values():
            repos = self._repos.get(text_of(app.spec["project"]), self._repos[project.name])
            repos.setdefault(service, {}).update(dict.fromkeys(app.repos))
        for app in apps if declared else ():
            name, deployment = text_of(app.spec["project"]), app.install.deployment
            if name in declared:
                _check_app(app, name, declared[name], project, self._problems)
            elif name != project.name and (match := nearest(name, declared, 0.8)):
                place = deployment.settings.value.at("argocd", "project").place
                message = f"the project {name} is not declared, so it must exist already"
                self._problems.warn(message, place, f"did you mean {match}?", **deployment.on)

    def write(self, tree: Tree) -> None:
        project = self._spec.project
        rules = _rules(project, _OPEN, project.engine_options.get("appProject", {}))
        self._write(tree, project.name, rules, lists_repos=True)
        for name, given in self._declared.items():
            if name in (project.name, f"{project.name}-root", "default"):
                message = f"the AppProject {name} exists already"
                help = "choose another; the project's own is set by `appProject`"
                self._problems.error(message, _place(project, name), help)
                continue
            rules = _rules(project, _OF_A_TEAM, given)
            if "sourceRepos" in given:
                rules["sourceRepos"] = given["sourceRepos"] or []
            self._write(tree, name, rules, lists_repos="sourceRepos" not in given)

    def _write(self, tree: Tree, name: str, rules: Map, lists_repos: bool) -> None:
        project = self._spec.project
        body = argo_object("AppProject", name, project, rules)
        body["metadata"]["annotations"] = {WAVE: "-1"}
        if lists_repos and isinstance(common := rules.get("sourceRepos"), list):
            rest = {key: item for key, item in rules.items() if key != "sourceRepos"}
            repos = _by_service(self._spec, common, self._repos[name])
            body["spec"] = {"sourceRepos": repos, **rest}
        file, key = f"_project-{name}", f"appProjects.{name}"  # no service starts with _
        if name == project.name:
            file, key = "_project", "appProject"
        origin = f"project.argocd.{key} ({project.node.place})"
        tree.add_sections(f"apps/{file}.yaml", origin, PROJECT, body)


def _rules(project: Project, defaults: Map, given: Map) -> Map:
    generated = {key: rules for key, rules in defaults.items() if key not in given}
    return dict(add_to({"sourceRepos": [project.repo], **generated}, given))


def _by_service(spec: Spec, common: list[object], repos: Repos) -> Sections:
    """Each service lists its own, even twice or none, so that two branches never share a line."""
    meter.charge(2 * len(spec.services))
    sections = Sections([Section(PROJECT, common)])
    for name in spec.services:
        own = [repo for repo in repos.get(name, ()) if repo not in common]
        sections.append(Section((name, ""), own, name))
    return sections


def _place(project: Project, name: str) -> Place:
    return place_of(project.node, f"argocd.appProjects.{name}")


def _check_app(app: App, name: str, rules: Map, project: Project, problems: Problems) -> None:
    """Refuse what Argo CD is sure to. It would say so only on the Application, after the push."""
    deployment = app.install.deployment
    settings, target = deployment.settings, deployment.cluster.target
    namespaces = {app.spec["destination"].get("namespace", ""): settings.value.at("namespace")}
    if "namespace" not in settings.value.data:
        namespaces = dict.fromkeys(namespaces, settings.value.at("argocd", "project"))
    for _, body in objects_of(deployment, app.install.kind) if app.install.kind != "chart" else ():
        _, kind, namespace, _ = identify(body, settings.namespace)
        if not CLUSTER_SCOPED.fullmatch(kind):
            namespaces.setdefault(namespace, body.at("metadata", "namespace"))
    help = f"change the service, or that project at {_place(project, name)}"
    destinations = rules.get("destinations", _ANYWHERE) or []
    meter.charge(20 * len(namespaces) * (1 + len(destinations)), deployment.service)
    for namespace, value in namespaces.items():
        if not _may_allow(destinations, target, namespace):
            message = f"the AppProject {name} does not allow the namespace {namespace} there"
            problems.error(message, value.place, help, **deployment.on)
    if "sourceRepos" in rules:
        patterns = [_spelling(text_of(each)) for each in rules["sourceRepos"] or ()]
        for repo in app.repos:
            if not _passes(patterns, _spelling(repo)):
                message = f"the AppProject {name} does not allow the repo {repo}"
                place = settings.value.at("argocd", "project").place
                problems.error(message, place, help, **deployment.on)


def _may_allow(destinations: list[Map], target: str | None, namespace: str) -> bool:
    """The spec has a cluster's name, its server or neither. What it lacks may match any rule."""
    known = {"server" if is_server(target) else "name": target} if target else {}
    is_allowed = False
    for each in destinations:
        patterns = {key: text for key in ("name", "server") if (text := text_of(each.get(key)))}
        may_match = any(key not in known or _matches(patterns[key], known[key]) for key in patterns)
        pattern = text_of(each.get("namespace"))
        if may_match and _matches(pattern, namespace):
            is_allowed = True
        elif pattern.startswith("!") and patterns.get("server") == "*":
            return False  # a denial outranks every other rule
    return is_allowed


def _passes(patterns: list[str], text: str) -> bool:
    denials = (each for each in patterns if each.startswith("!"))
    return any(_matches(x, text) for x in patterns) and all(_matches(x, text) for x in denials)


def _matches(pattern: str, text: str) -> bool:
    return globs.any_choice(pattern.removeprefix("!"), text) != pattern.startswith("!")


def _spelling(url: str) -> str:
    return url.lower().rstrip("/").removesuffix(".git")
