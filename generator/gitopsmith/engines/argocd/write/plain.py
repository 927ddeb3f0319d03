"""The `applications` layout: plain Applications, in sync waves that follow `dependsOn`."""

from graphlib import TopologicalSorter

from gitopsmith.base.resources import TEMPLATES
from gitopsmith.base.trees import Json, add_to
from gitopsmith.base.yaml.write import compact
from gitopsmith.engines.argocd.write.apps import WAVE, App
from gitopsmith.engines.parts import origin_of, waits_for
from gitopsmith.engines.tree import Tree
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Project

HEALTH_CHECK = "argocd-cm.patch.yaml"


def write_applications(
    estate: Estate, services: dict[str, list[App]], tree: Tree, problems: Problems
) -> None:
    spec = estate.spec
    for cluster in spec.clusters.values():
        if cluster.selector is not None:
            message = "a selector needs an ApplicationSet, and the layout is `applications`"
            problems.error(message, cluster.place, "name the clusters, or use the default layout")
    waves = _waves([app for apps in services.values() for app in apps])
    namespace = spec.project.engine_options["namespace"]
    for name, apps in services.items():
        documents = (_application(app, spec.project, waves[app]) for app in apps)
        tree.add_yaml(f"apps/{name}.yaml", origin_of(spec.services[name]), *documents, owner=name)
    # Not in bootstrap/: applying part of argocd-cm would delete the installation's other settings.
    script = (TEMPLATES / "generated/application-health.lua").read_text()
    patch = {"data": {"resource.customizations.health.argoproj.io_Application": script}}
    tree.add_yaml(HEALTH_CHECK, "your own copy of it", patch)
    tree.manual_steps[HEALTH_CHECK] = (
        f"kubectl patch configmap argocd-cm -n {namespace} "
        f"--patch-file {spec.project.path}/{HEALTH_CHECK}"
    )


def _part_of(app: App) -> tuple[str, str, str]:
    deployment = app.install.deployment
    return deployment.cluster.name, deployment.service.name, app.install.kind


def _waves(apps: list[App]) -> dict[App, int]:
    by_part = {_part_of(app): app for app in apps}
    graph = {app: list(filter(None, map(by_part.get, waits_for(app.install)))) for app in apps}
    waves: dict[App, int] = {}
    for app in TopologicalSorter(graph).static_order():
        waves[app] = max((waves[other] + 1 for other in graph[app]), default=0)
    return waves


def _application(app: App, project: Project, wave: int) -> dict[str, Json]:
    namespace = project.engine_options["namespace"]
    metadata: dict[str, Json] = {"name": app.name, "namespace": namespace}
    metadata["annotations"] = {WAVE: str(wave)}
    destination = ({"name": app.cluster_name} if app.cluster_name else {}) | app.spec["destination"]
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": compact(add_to(metadata, app.metadata)),
        "spec": compact(app.whole_spec(project) | {"destination": destination}),
    }
