"""Hold an Application against the one that the spec makes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from gitopsmith.base.trees import Map, find, rebuilt
from gitopsmith.base.yaml.nodes import as_go
from gitopsmith.engines.argocd.status.objects import LiveApplication
from gitopsmith.engines.live import MISSING_PREFIX
from gitopsmith.engines.observing import RegisteredCluster
from gitopsmith.engines.tree import EngineUnit
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.resolve.value import Live, LiveField

_LIVE = ".helm.values"
_NAMESPACE_LABELS = "syncPolicy", "managedNamespaceMetadata"


def difference(unit: EngineUnit, app: LiveApplication, cluster: RegisteredCluster | None) -> str:
    """The first field that decides what is deployed, and is not as it should be. Less the URLs."""
    wanted, found, entry = unit.spec or {}, app.spec, unit.deployment.cluster
    destination = found.get("destination", {})
    if entry.target and entry.target not in (destination.get("name"), destination.get("server")):
        return "destination"
    for path in ("project",), ("destination", "namespace"), _NAMESPACE_LABELS:
        if find(wanted, path) != find(found, path):
            return ".".join(path)
    return _difference_in_sources(unit, wanted["sources"], found.get("sources", []), cluster)


def _difference_in_sources(
    unit: EngineUnit, ours: list[Map], theirs: list[Map], cluster: RegisteredCluster | None
) -> str:
    if ours == theirs and not unit.live:
        return ""
    if len(ours) != len(theirs):
        return "sources"
    if _is_stopped(theirs[0]):
        return ""  # its own error names the label that the cluster lacks
    for index, pair in enumerate(zip(ours, theirs, strict=True)):
        one, other = (dict(_leaves(each, "")) for each in pair)
        if unit.live and cluster and not index:
            one[_LIVE] = rebuilt(unit.live, partial(_filled, cluster))
            with suppress(GitopsmithError):
                other[_LIVE] = as_go(read_document(str(other.get(_LIVE)).encode(), "", Problems()))
        for key in one | other:
            if one.get(key) != other.get(key) and key != ".repoURL":
                return f"sources[{index}]{key}"
    return ""


def _is_stopped(source: Map) -> bool:
    files = find(source, ("helm", "valueFiles")) or ()
    return any(file.startswith(f"$values/{MISSING_PREFIX}") for file in files)


def _filled(cluster: RegisteredCluster, data: object) -> object:
    def text(part: str | LiveField) -> str:
        if isinstance(part, str):
            return part
        if part.field == "name":
            return cluster.name
        fields = cluster.labels if part.field == "labels" else cluster.annotations
        return fields.get(part.key, part.default or "")

    return "".join(map(text, data.parts)) if isinstance(data, Live) else data


def _leaves(data: object, path: str) -> Iterator[tuple[str, object]]:
    """Argo CD leaves out what is false or empty."""
    if isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _leaves(item, f"{path}.{key}")
    elif data:
        yield path, data


def own_source(sources: list[Map], repo: str) -> int | None:
    """The index of one that reads this repo."""
    return next((at for at, each in enumerate(sources) if each.get("repoURL") == repo), None)


def files_read(sources: list[Map], location: str) -> list[str]:
    """The generated folders and files of values."""
    paths = [each.get("path", "") for each in sources]
    paths += (
        x.removeprefix("$values/")
        for each in sources
        for x in find(each, ("helm", "valueFiles")) or ()
    )
    return [x.removeprefix(f"{location}/") for x in paths if x.startswith(f"{location}/")]
