"""Write an estate as Argo CD applications. docs/explanations/argocd.md gives the reasons."""

from collections.abc import Iterator

from gitopsmith.engines.argocd import ENGINE
from gitopsmith.engines.argocd.write.apps import App, Apps
from gitopsmith.engines.argocd.write.bootstrap import write_bootstrap
from gitopsmith.engines.argocd.write.generate_paths import add_generate_paths
from gitopsmith.engines.argocd.write.permissions import check_namespace_labels
from gitopsmith.engines.argocd.write.plain import write_applications
from gitopsmith.engines.argocd.write.projects import Projects
from gitopsmith.engines.argocd.write.server_side import annotate_large_objects
from gitopsmith.engines.argocd.write.sets import set_name, write_set
from gitopsmith.engines.argocd.write.stamps import add_stamps
from gitopsmith.engines.layers import split
from gitopsmith.engines.parts import Part, parts_of
from gitopsmith.engines.tree import EngineUnit, Tree
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.model import Project


def write(estate: Estate, tree: Tree, problems: Problems) -> None:
    spec = estate.spec
    layout, layers = spec.project.engine_options["layout"], estate.layers
    apps, projects = Apps(spec, tree, problems), Projects(spec, problems)
    services: dict[str, list[Part]] = {}
    for part in parts_of(estate, problems):
        services.setdefault(part.service.name, []).append(annotate_large_objects(part, problems))
    apps_by_service: dict[str, list[App]] = {}
    for name, parts in services.items():
        group = [app for part in parts for app in apps.of(part, split(part.installs, layers))]
        apps_by_service[name] = group
        projects.admit(name, group)
        if not tree.is_kept_by_hand:
            add_stamps(estate, group, tree)
            add_generate_paths(group, tree.location, spec.project)
        # An Application goes with the set that owns it, even if another set then makes its name.
        owner = "" if layout == "applications" else f"{set_name(spec.project, name)}/"
        for app in group:
            tree.record(app.install, owner + app.name, ENGINE.keeps, layout)
        if layout != "applications":
            write_set(spec, group, tree, problems)
    if layout == "applications":
        write_applications(estate, apps_by_service, tree, problems)
    every_app = [app for group in apps_by_service.values() for app in group]
    check_namespace_labels(every_app, Mistakes(spec.source, problems))
    projects.write(tree)
    write_bootstrap(spec.project, tree, problems)
    tree.list_units = lambda: _units(every_app, spec.project)


def _units(apps: list[App], project: Project) -> Iterator[EngineUnit]:
    for app in apps:
        deployment = app.install.deployment
        file = f"apps/{deployment.service.name}.yaml"
        yield EngineUnit(deployment, app.name, file, app.whole_spec(project), app.live)
