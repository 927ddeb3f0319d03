"""The Kubernetes objects that clusters get, through real helm and kustomize."""

from collections.abc import Callable, Iterable, Sequence

from gitopsmith.base.trees import Map
from gitopsmith.problems.problem import Problems
from gitopsmith.render.live import LiveCluster
from gitopsmith.render.renderer import ClusterFacts, Renderer, RenderResult
from gitopsmith.render.work import working
from gitopsmith.resolve.estate import Deployment, Estate

Parts = dict[str, list[Map]]  # by kind of part, in the order of installing


def render_all(
    estate: Estate,
    deployments: Iterable[Deployment],
    problems: Problems,
    *,
    live: LiveCluster | None = None,
    kube_version: str | None = None,
    api_versions: Sequence[str] = (),
    on_done: Callable[[], None] = lambda: None,
) -> dict[Deployment, Parts]:
    """Each deployment's objects. No file of the repo is read.

    Raises all errors together; warnings are left in `problems`. Without `live`, live values stay
    placeholders. Deployments may share objects, so do not change them.
    """
    deployments = list(deployments)
    with working() as work:
        renderer = Renderer(estate.spec.project.engine, work)

        def render(each: Deployment) -> RenderResult:
            version = kube_version or each.cluster.kubernetes
            return renderer.render(each, ClusterFacts(live, version, tuple(api_versions)))

        outcomes = work.each(render, deployments, on_done)
    rendered = {}
    for deployment, (parts, found) in zip(deployments, outcomes, strict=True):
        rendered[deployment] = {kind: [x.body for x in objects] for kind, objects in parts.items()}
        for problem in found:
            problems.add(problem, **deployment.on)
    problems.raise_errors()
    return rendered


def in_order(parts: Parts) -> list[Map]:
    return [each for objects in parts.values() for each in objects]
