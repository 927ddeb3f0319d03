"""Write an estate as Argo CD applications. docs/explanations/argocd.md gives the reasons."""

from collections.abc import Mapping

from gitopsmith.engines.argocd import ENGINE
from gitopsmith.engines.argocd.write.apps import App, Apps
from gitopsmith.engines.argocd.write.bootstrap import write_bootstrap
from gitopsmith.engines.argocd.write.live_folders import in_live_folder
from gitopsmith.engines.argocd.write.namespaces import check_namespace_labels
from gitopsmith.engines.argocd.write.plain import write_applications
from gitopsmith.engines.argocd.write.projects import Projects
from gitopsmith.engines.argocd.write.server_side import annotate_large_objects
from gitopsmith.engines.argocd.write.sets import set_name, write_set
from gitopsmith.engines.layers import split
from gitopsmith.engines.parts import Part, parts_of
from gitopsmith.engines.tree import Tree, Unit
from gitopsmith.errors import Problems
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.mistakes import Mistakes


def write(estate: Estate, tree: Tree, pins: Mapping[str, str], problems: Problems) -> None:
    spec = estate.spec
    layout, layers = spec.project.engine_options["layout"], estate.layers
    apps, projects = Apps(spec, tree, problems), Projects(spec, problems)
    services: dict[str, list[Part]] = {}
    for part in parts_of(estate, problems):
        annotated = annotate_large_objects(part, problems)
        services.setdefault(part.service.name, []).append(in_live_folder(annotated, tree, pins))
    plain: dict[str, list[App]] = {}
    every_app: list[App] = []
    for name, parts in services.items():
        group = [app for part in parts for app in apps.of(part, split(part.installs, layers))]
        projects.admit(name, group)
        every_app += group
        # An Application goes with the set that owns it, even if another set then makes its name.
        owner = "" if layout == "applications" else f"{set_name(spec.project, name)}/"
        for app in group:
            tree.record(app.install, f"argocd-{layout}", owner + app.name, ENGINE.keeps)
            if tree.units is not None:
                file = f"apps/{name}.yaml"
                tree.units.append(Unit(app.install.deployment, app.name, file, app.spec, app.live))
        if layout == "applications":
            plain[name] = group
        else:
            write_set(spec, group, tree, problems)
    if layout == "applications":
        write_applications(estate, plain, tree, problems)
    check_namespace_labels(every_app, Mistakes(spec.source, problems))
    projects.write(tree)
    write_bootstrap(spec.project, tree, problems)
