"""The AppProjects. The root syncs them, so a service with a new source needs no manual step."""

from collections.abc import Mapping

from gitopsmith.base import meter
from gitopsmith.base.place import Place
from gitopsmith.base.trees import Map, add_to
from gitopsmith.base.yaml.nodes import at, map_at, place_of, plain_list, text_of
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.write import Section, Sections, compact
from gitopsmith.engines.argocd.write.apps import WAVE, App
from gitopsmith.engines.argocd.write.permissions import (
    allows_cluster_object,
    allows_destination,
    allows_repo,
    leave_namespace_alone,
)
from gitopsmith.engines.argocd.write.unsupported import unknown_fields
from gitopsmith.engines.parts import objects_of
from gitopsmith.engines.refusals import refuse_unknown
from gitopsmith.engines.tree import PROJECT, Tree
from gitopsmith.kube.object import CLUSTER_SCOPED
from gitopsmith.problems.problem import Problems, nearest
from gitopsmith.resolve.files import identify
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.model import Project, Spec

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
    """The project's own AppProject, and those of `appProjects`."""

    def __init__(self, spec: Spec, problems: Problems) -> None:
        self._spec, self._problems = spec, problems
        self._mistakes = Mistakes(spec.source, problems)
        project = spec.project
        self._declared: dict[str, Map] = project.engine_options.get("appProjects", {})
        self._own: Map = project.engine_options.get("appProject", {})
        self._repos: dict[str, Repos] = {name: {} for name in (project.name, *self._declared)}
        self._rules = {name: _team_rules(project, given) for name, given in self._declared.items()}
        self._rules[project.name] = _rules(project, _OPEN, self._own)

    def admit(self, service: str, apps: list[App]) -> None:
        """Note the repos that a service's apps need, and refuse what their projects would.

        An app whose project allows no Namespace is changed, so that it does not try to make one.
        """
        own_name = self._spec.project.name
        alike = {(app.install.deployment.settings, app.install.kind): app for app in apps}
        for app in alike.values():
            repos = self._repos.get(text_of(app.spec["project"]), self._repos[own_name])
            repos.setdefault(service, {}).update(dict.fromkeys(app.repos))
        for app in apps if self._declared or self._own else ():
            name, deployment = text_of(app.spec["project"]), app.install.deployment
            if name in self._rules:
                self._check(app, name)
                namespace = deployment.settings.namespace
                if not allows_cluster_object(self._rules[name], "", "Namespace", namespace):
                    leave_namespace_alone(app)
            elif match := nearest(name, self._declared, 0.8):
                place = deployment.settings.value.at("argocd", "project").place
                message = f"the project {name} is not declared, so it must exist already"
                self._problems.warn(message, place, f"did you mean {match}?", **deployment.on)

    def _check(self, app: App, name: str) -> None:
        """Refuse what Argo CD would. It says so only on the Application, after the push."""
        deployment, rules = app.install.deployment, self._rules[name]
        settings = deployment.settings

        def refuse(what: str, place: Place, key: str) -> None:
            # A global project, or a cluster that belongs to the project, may allow more.
            message = f"the AppProject {name} does not allow {what}"
            help = f"change the service, or add it to {key} at {self._place(name)}"
            self._mistakes.refuse_unless_allowed(
                "outside-project", message, place, help, self._place(name), **deployment.on
            )

        namespace_setting = settings.value.at("namespace")
        if "namespace" not in settings.value.data:
            namespace_setting = settings.value.at("argocd", "project")
        namespaces = {app.spec["destination"].get("namespace", ""): namespace_setting.place}
        manifests = objects_of(deployment, app.install.kind) if app.install.kind != "chart" else ()
        for _, body in manifests:
            group, kind, namespace, object_name = identify(body, settings.namespace)
            if not CLUSTER_SCOPED.fullmatch(kind):
                namespaces.setdefault(namespace, body.at("metadata", "namespace").place)
            elif _is_built_in(group) and not allows_cluster_object(rules, group, kind, object_name):
                refuse(f"a {kind}", body.at("kind").place, "clusterResourceWhitelist")
        destinations = plain_list(rules.get("destinations"))
        meter.charge(20 * len(namespaces) * (1 + len(destinations)), deployment.service)
        for namespace, place in namespaces.items():
            if not allows_destination(rules, deployment.cluster.target, namespace):
                refuse(f"the namespace {namespace} there", place, "destinations")
        for repo in app.repos if self._has_own_repos(name) else ():
            if not allows_repo(rules, repo):
                place = settings.value.at("argocd", "project").place
                refuse(f"the repo {repo}", place, "sourceRepos")

    def write(self, tree: Tree) -> None:
        project = self._spec.project
        self._write(tree, project.name)
        for name, given in self._declared.items():
            if name in (project.name, f"{project.name}-root", "default"):
                message = f"the AppProject {name} exists already"
                help = "choose another; the project's own is set by `appProject`"
                self._problems.error(message, place_of(project.node, _team_key(name)), help)
                continue
            if "destinations" not in given:
                self._refuse_open(name)
            self._write(tree, name)

    def _refuse_open(self, name: str) -> None:
        """They are never derived: an Application that loses its destination leaves its pods."""
        message = f"the AppProject {name} has no destinations, so its team could deploy anywhere"
        help = (
            'list them, as in `destinations: [{name: "*", namespace: NAMESPACE}]`; '
            'if anywhere is meant, write `destinations: [{name: "*", server: "*", namespace: "*"}]`'
        )
        self._mistakes.refuse("open-project", message, self._place(name), help)

    def _write(self, tree: Tree, name: str) -> None:
        project, rules = self._spec.project, self._rules[name]
        if given := self._node(name):
            refuse_unknown(unknown_fields("AppProject", given), self._mistakes)
        body = argo_object("AppProject", name, project, rules)
        body["metadata"]["annotations"] = {WAVE: "-1"}
        if not self._has_own_repos(name) and isinstance(common := rules.get("sourceRepos"), list):
            rest = {key: compact(item) for key, item in rules.items() if key != "sourceRepos"}
            repos: list[object] | Sections = _by_service(self._spec, common, self._repos[name])
            if tree.is_kept_by_hand:  # the sections serve only to merge what is generated
                used = (repo for of_service in self._repos[name].values() for repo in of_service)
                repos = list(dict.fromkeys([*common, *used]))
            body["spec"] = {"sourceRepos": repos, **rest}
        file, key = f"_project-{name}", f"appProjects.{name}"  # no service starts with _
        if name == project.name:
            file, key = "_project", "appProject"
        origin = f"project.argocd.{key} ({project.node.place})"
        tree.add_sections(f"apps/{file}.yaml", origin, PROJECT, body)

    def _has_own_repos(self, name: str) -> bool:
        """Whether a team lists its `sourceRepos`, so that none is added for its services."""
        return name != self._spec.project.name and "sourceRepos" in self._declared[name]

    def _node(self, name: str) -> Node | None:
        """An AppProject's rules, as the spec has them."""
        project = self._spec.project
        if name == project.name:
            return at(project.node, "argocd.appProject")
        return map_at(project.node, "argocd.appProjects").get(name)

    def _place(self, name: str) -> Place:
        project = self._spec.project
        return place_of(
            project.node, "argocd.appProject" if name == project.name else _team_key(name)
        )


def _team_key(name: str) -> str:
    return f"argocd.appProjects.{name}"


def _rules(project: Project, defaults: Map, given: Map) -> Map:
    generated = {key: rules for key, rules in defaults.items() if key not in given}
    return dict(add_to({"sourceRepos": [project.repo], **generated}, given))


def _team_rules(project: Project, given: Map) -> Map:
    rules = _rules(project, _OF_A_TEAM, given)
    if "sourceRepos" in given:
        rules["sourceRepos"] = given["sourceRepos"] or []
    return rules


def _is_built_in(group: str) -> bool:
    """Whether an API group is Kubernetes' own. Another's Node, say, may be in a namespace."""
    return not group or group.endswith(".k8s.io")


def _by_service(spec: Spec, common: list[object], repos: Repos) -> Sections:
    """Each service lists its own, even if another has it too, so that branches never share a line.

    One that needs no more than the `common` ones repeats them. That keeps its place in the list.
    """
    meter.charge(2 * len(spec.services))
    sections = Sections([Section(PROJECT, common)])
    for name, needed in repos.items():
        further = [repo for repo in needed if repo not in common]
        sections.append(Section(name, further or [*needed] or [spec.project.repo], name))
    return sections
