"""The root Application, which is applied by hand."""

from gitopsmith.engines.argocd.write.apps import own_repo, root_name
from gitopsmith.engines.argocd.write.projects import argo_object
from gitopsmith.engines.argocd.write.retry import retry_policy
from gitopsmith.engines.installed import InstalledRoot
from gitopsmith.engines.tree import EntryPoint, Tree
from gitopsmith.problems.problem import Problems
from gitopsmith.spec.model import Project

HUB = "https://kubernetes.default.svc"  # a cluster Secret can give it any name


def write_bootstrap(project: Project, tree: Tree, problems: Problems) -> None:
    name, own_project = root_name(project), f"{project.name}-root"
    hub = {"server": HUB, "namespace": project.engine_options["namespace"]}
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
        argo_object("AppProject", own_project, project, rules),
        argo_object("Application", name, project, root),
    )
    # While its folder does not exist, the root neither adds nor prunes.
    apply = tree.manual_steps["bootstrap/"]
    tree.entry_points["bootstrap/root.yaml"] = EntryPoint(
        f"the root Application {name}", folder, apply
    )
    tree.installed.append(InstalledRoot("argocd", name, hub["namespace"]))
