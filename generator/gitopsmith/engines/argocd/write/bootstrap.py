"""The root Application, which is applied by hand, and the project of all the others."""

from collections.abc import Iterable, Mapping

from gitopsmith.engines.argocd.write.apps import own_repo, root_name
from gitopsmith.engines.argocd.write.plain import WAVE
from gitopsmith.engines.argocd.write.retry import retry_policy
from gitopsmith.engines.tree import PROJECT, Installed, Reader, Tree
from gitopsmith.errors import Problems
from gitopsmith.spec.model import Project, Spec
from gitopsmith.trees import Json, Map, add_to
from gitopsmith.yaml.write import Section, Sections

_HUB = "https://kubernetes.default.svc"  # a cluster Secret can give it any name


def _object(kind: str, name: str, project: Project, spec: Mapping[str, object]) -> Map:
    metadata = {"name": name, "namespace": project.engine_options["namespace"]}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def write_project(spec: Spec, repos: Mapping[str, Iterable[str]], tree: Tree) -> None:
    """It is synced by the root, so that a service with a new source needs no manual step."""
    project = spec.project
    extras = project.engine_options.get("appProject", {})
    # Open unless the user narrows them. An app that loses its destination keeps its workloads.
    open_rules = {
        # Old versions match a destination that is a server's URL only by `server`.
        "destinations": [{"name": "*", "server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    generated: dict[str, Json] = {"sourceRepos": [project.repo]}
    generated |= {key: rules for key, rules in open_rules.items() if key not in extras}
    body = _object("AppProject", project.name, project, add_to(generated, extras))
    body["metadata"]["annotations"] = {WAVE: "-1"}
    if isinstance(common := body["spec"].get("sourceRepos"), list):
        # Each service lists its own, even twice or none, so that two branches never share a line.
        sections = Sections([Section(PROJECT, common)])
        for name in spec.services:
            own = [repo for repo in repos.get(name, ()) if repo not in common]
            sections.append(Section((name, ""), own, name))
        rest = {key: item for key, item in body["spec"].items() if key != "sourceRepos"}
        body["spec"] = {"sourceRepos": sections, **rest}
    origin = f"project.argocd.appProject ({project.node.place})"
    tree.add_sections("apps/_project.yaml", origin, PROJECT, body)  # no service can have this name


def write_bootstrap(project: Project, tree: Tree, problems: Problems) -> None:
    name, own_project = root_name(project), f"{project.name}-root"
    hub = {"server": _HUB, "namespace": project.engine_options["namespace"]}
    if project.name == "default":
        message = "an AppProject of this name would replace Argo CD's own"
        problems.error(message, (project.node.get("name") or project.node).place, "choose another")
    rules = {"sourceRepos": [project.repo], "destinations": [hub]}
    folder = f"{tree.location}/apps"
    # It has no finalizer: deleting the root by mistake deletes nothing else.
    root = {
        "project": own_project,
        "source": {**own_repo(project), "path": folder},
        "destination": hub,
        "syncPolicy": {
            "automated": {"prune": True, "selfHeal": True},
            # A set with many rows is too large for the annotation of a client-side apply.
            "syncOptions": ["ServerSideApply=true"],
            "retry": retry_policy(in_set=False),
        },
    }
    tree.add_yaml(
        "bootstrap/root.yaml",
        f"project ({project.node.place})",
        _object("AppProject", own_project, project, rules),
        _object("Application", name, project, root),
    )
    # While its folder does not exist, the root neither adds nor prunes.
    apply = tree.manual_steps["bootstrap/"]
    tree.readers["bootstrap/root.yaml"] = Reader(f"the root Application {name}", folder, apply)
    tree.installed.append(Installed.root("argocd", name, hub["namespace"]))
