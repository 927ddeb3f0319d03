"""Deployments for a terminal: the narrower the choice, the more is said of each."""

from dataclasses import replace

from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Spec
from gitopsmith.views.data import Selection, deployment_data
from gitopsmith.views.origins import OBJECT_LISTS, bodies, by_name
from gitopsmith.views.versions import version_of
from gitopsmith.views.words import ClusterNames, chart_name, columns, count
from gitopsmith.yaml.write import dump

_ABSENT = "-"
_MOST_NAMES = 6


def matrix(estate: Estate, width: int, part: Selection | None = None) -> list[str]:
    """Services by clusters. Clusters that agree share a column; too many columns become rows."""
    spec, selection = estate.spec, estate.clusters
    if part is not None:
        present = {name for here in part.values() for name in here}
        services = {name: each for name, each in spec.services.items() if name in present}
        spec, selection = replace(spec, services=services), part
    folded: dict[tuple[str, ...], list[str]] = {}
    for cluster, here in selection.items():
        column = tuple([str(version_of(here[s])) if s in here else _ABSENT for s in spec.services])
        folded.setdefault(column, []).append(cluster)
    names = ClusterNames(spec, _MOST_NAMES)
    heads = [f"{first} +{len(rest)}" if rest else first for first, *rest in folded.values()]
    rows = [["SERVICE", *heads], *map(list, zip(spec.services, *folded, strict=True))]
    if sum(max(map(len, column)) + 2 for column in zip(*rows, strict=True)) - 2 <= width:
        groups = zip(heads, folded.values(), strict=True)
        legend = [f"{head}: {names(each)}" for head, each in groups if len(each) > 1]
        lines = [*columns(rows), "", *legend] if legend else columns(rows)
    else:
        lines = columns(_by_version(spec, folded, names))
    deployments = count(sum(map(len, selection.values())), "deployment")
    totals = f"{count(len(spec.services), 'service')} on {count(len(selection), 'cluster')}"
    return [*lines, "", f"{totals}: {deployments}."]


def _by_version(
    spec: Spec, folded: dict[tuple[str, ...], list[str]], names: ClusterNames
) -> list[list[str]]:
    rows = [["SERVICE", "VERSION", "CLUSTERS"]]
    order = {name: at for at, name in enumerate(spec.clusters)}
    for at, service in enumerate(spec.services):
        reach: dict[str, list[str]] = {}
        for column, clusters in folded.items():
            if column[at] != _ABSENT:
                reach.setdefault(column[at], []).extend(clusters)
        ranked = sorted(reach.items(), key=lambda each: -len(each[1])) or [(_ABSENT, [])]
        for index, (version, clusters) in enumerate(ranked):
            where = names(sorted(clusters, key=order.__getitem__))
            rows.append(["" if index else service, version, where])
    return rows


def overview(spec: Spec, selection: Selection, by_service: bool) -> list[str]:
    """One row for each service of a cluster, or for each set of a service's clusters that agree."""
    names = ClusterNames(spec, _MOST_NAMES)
    folded: dict[tuple[str, ...], list[str]] = {}
    for cluster, deployments in selection.items():
        for service, each in deployments.items():
            settings, chart = each.settings, chart_name(each) or _ABSENT
            cells = settings.namespace, settings.release, chart, str(version_of(each))
            folded.setdefault((service, *cells, _waits(each)), []).append(cluster)
    if not folded:
        return ["Nothing is deployed there." if by_service else "It is not deployed anywhere."]
    head = ["NAMESPACE", "RELEASE", "CHART", "VERSION", "WAITS FOR"]
    rows = [[row[0] if by_service else names(on), *row[1:]] for row, on in folded.items()]
    return columns([["SERVICE" if by_service else "CLUSTERS", *head], *rows])


def _waits(deployment: Deployment) -> str:
    waits = deployment.listed_waits
    return ", ".join(x if isinstance(x, str) else f"{x['name']} of {x['entry']}" for x in waits)


def details(deployment: Deployment) -> str:
    """The final values, fit for `helm -f`, under the other settings as a comment.

    Without a chart there are no values, and the objects take their place.
    """
    data = deployment_data(deployment)
    values = data.pop("values")
    secret = [data["externalSecret"]] if "externalSecret" in data else []
    objects = [*secret, *data.get("manifestsBefore", ()), *data["manifests"]]
    lists = deployment.manifests, deployment.manifests_before
    for key, manifests in zip(OBJECT_LISTS, lists, strict=True):
        data[key] = list(by_name(bodies(manifests, deployment.service.key)).data)
    settings = dump({key: item for key, item in data.items() if item}).removesuffix("\n")
    lines = [f"{deployment.service.name} on {deployment.cluster.name}", *settings.split("\n")]
    documents = [values] if deployment.settings.chart or not objects else objects
    comment = "".join(f"# {line}".rstrip() + "\n" for line in lines)
    return f"{comment}\n" + "---\n".join(map(dump, documents))
