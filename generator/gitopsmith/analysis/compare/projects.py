"""What differs in two specs beside their deployments: the project, installations and groups."""

from gitopsmith.analysis.compare.fields import Field, hidden_fields
from gitopsmith.analysis.compare.installations import InstallationPair, has_moved
from gitopsmith.base.trees import Map
from gitopsmith.engines.addresses import address, paired, rivals_of, unordered
from gitopsmith.kube.selector import Selector
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.value import DEFAULT, build
from gitopsmith.spec.model import Cluster, Project, Spec


def project_fields(old: Estate, new: Estate) -> list[Field]:
    """The changes that can reach a cluster while every deployment stays the same.

    With `installations`, what each of them can set is left to `installation_fields`.
    """
    was, now = old.spec.project, new.spec.project
    before, after = _common_options(was), _common_options(now)
    if "" in old.spec.installations and "" in new.spec.installations:
        before |= _own_options(was, now)
        after |= _own_options(now, was)
    old_entries, new_entries = _entries(old, new)
    groups = {name for estate in (old, new) for axes in estate.axes.values() for name in axes}
    return _fields(
        {"project": before, "clusters": old_entries, "groups": _selectors(old.spec, groups)},
        {"project": after, "clusters": new_entries, "groups": _selectors(new.spec, groups)},
        now,
    )


def installation_fields(pair: InstallationPair) -> list[Field]:
    """The options of an installation that differ. Of one that comes or goes, all that are set."""
    old, new = pair
    before = {pair.name: _own_options(old, new)} if old else {}
    after = {pair.name: _own_options(new, old)} if new else {}
    return _fields({"installations": before}, {"installations": after}, pair.latest)


def _fields(old: Map, new: Map, project: Project) -> list[Field]:
    return hidden_fields(build(old, project.node, DEFAULT), build(new, project.node, DEFAULT))


def _common_options(project: Project) -> Map:
    return {"name": project.name, "repo": project.repo, "branch": project.branch}


def _own_options(project: Project, other: Project | None) -> Map:
    """The options that an installation can set, as far as they compare with the other side's."""
    options: Map = {
        "path": project.path,
        "engine": project.engine,
        "rootName": project.root_name,
        "credentials": project.credentials,
    }
    if other is None or other.engine == project.engine:
        options[project.engine] = project.engine_options
    return options if other else {key: option for key, option in options.items() if option}


def _selectors(spec: Spec, names: set[str]) -> Map:
    """The selectors of some groups, each as one text whose order does not count."""
    return {
        name: {"selector": ",".join(sorted(map(str, group.selector.requirements))) or "{}"}
        for name, group in spec.groups.items()
        if name in names and group.selector
    }


def _entries(old: Estate, new: Estate) -> tuple[Map, Map]:
    """What no deployment shows of the cluster entries, in the old and in the new estate."""
    in_use = _entries_in_use(old) | _entries_in_use(new)
    old_entries: Map = {}
    new_entries: Map = {}
    for old_name, new_name in paired(old.spec, new.spec):
        was, now = old.spec.entries.get(old_name), new.spec.entries.get(new_name)
        is_idle = was not in in_use and now not in in_use
        for spec, cluster, entries in (old.spec, was, old_entries), (new.spec, now, new_entries):
            if cluster and is_idle:  # then no deployment shows its address
                stays = was and now and not has_moved(was, now, old.spec, new.spec)
                entries[cluster.name] = _whereabouts(cluster, with_installation=not stays)
            elif cluster and cluster.selector is not None and was and now:
                entries[new_name] = {"outrankedBy": _outranking(cluster, spec)}
    return old_entries, new_entries


def _entries_in_use(estate: Estate) -> set[Cluster]:
    rows = estate.clusters.items()
    return {estate.spec.clusters[name].entry for name, deployments in rows if deployments}


def _whereabouts(entry: Cluster, with_installation: bool) -> Map:
    parts = {key: part for key, part in address(entry).items() if part is not None}
    if with_installation and entry.project.installation:
        parts["installation"] = entry.project.installation
    return parts


def _outranking(entry: Cluster, spec: Spec) -> list[str]:
    """The targets and selectors whose clusters a selector entry does not get."""
    rivals = rivals_of(entry, spec)
    return sorted({rival.target or str(Selector.of(unordered(rival.selector))) for rival in rivals})
