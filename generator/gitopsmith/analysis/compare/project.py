"""What a diff compares apart from deployments: the project, and who gets which cluster."""

from gitopsmith.base.trees import Json
from gitopsmith.engines.addresses import address, paired, rivals_of, unordered
from gitopsmith.kube.selector import Selector
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.value import DEFAULT, Value, build
from gitopsmith.spec.model import Cluster, Project, Spec


def frames(old: Estate, new: Estate) -> tuple[Value, Value]:
    """For each side, all that can change a cluster while every deployment stays the same."""
    entries: tuple[dict[str, Json], dict[str, Json]] = {}, {}
    for names in paired(old.spec, new.spec):
        is_empty = not old.clusters.get(names[0]) and not new.clusters.get(names[1])
        for estate, name, found in zip((old, new), names, entries, strict=True):
            cluster = estate.spec.clusters.get(name)
            if cluster and is_empty:
                found[name] = {k: item for k, item in address(cluster).items() if item is not None}
            elif cluster and cluster.selector is not None and all(names):
                found[names[1]] = {"outrankedBy": _outranking(cluster, estate.spec)}
    same_engine = old.spec.project.engine == new.spec.project.engine
    before, after = (
        build({"project": _options(project, same_engine), "clusters": found}, project.node, DEFAULT)
        for project, found in zip((old.spec.project, new.spec.project), entries, strict=True)
    )
    return before, after


def _options(project: Project, with_engines_own: bool) -> dict[str, Json]:
    own = {project.engine: project.engine_options} if with_engines_own else {}
    return {
        "name": project.name,
        "repo": project.repo,
        "branch": project.branch,
        "path": project.path,
        "engine": project.engine,
        "rootName": project.root_name,
        "credentials": project.credentials,
        **own,
    }


def _outranking(entry: Cluster, spec: Spec) -> list[str]:
    """The targets and selectors whose clusters a selector entry does not get."""
    rivals = rivals_of(entry, spec)
    return sorted({rival.target or str(Selector.of(unordered(rival.selector))) for rival in rivals})
