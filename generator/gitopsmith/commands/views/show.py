"""Deployments for a terminal: the narrower the choice, the more is said of each."""

from gitopsmith.analysis.data import Selection, deployment_data
from gitopsmith.analysis.tables import (
    ABSENT,
    MOST_NAMES,
    ClusterNames,
    chart_name,
    columns,
    count,
    matrix,
)
from gitopsmith.analysis.trace.definitions import by_name, object_lists
from gitopsmith.analysis.versions.gaps import standings
from gitopsmith.analysis.versions.slots import version_of
from gitopsmith.base.groups import grouped
from gitopsmith.base.yaml.write import dump
from gitopsmith.problems.problem import some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Spec


def version_matrix(estate: Estate, width: int, part: Selection | None = None) -> list[str]:
    """The versions of all deployments, or of a part, with who is ahead and who is behind."""
    spec = estate.spec
    selection = estate.clusters if part is None else part
    present = {name for here in selection.values() for name in here}
    services = [name for name in spec.services if part is None or name in present]
    cells = {
        cluster: {name: str(version_of(deployment)) for name, deployment in here.items()}
        for cluster, here in selection.items()
    }
    lines = matrix(spec, services, cells, width, "VERSION")
    if spec.stages and (skews := [line for name in services if (line := _skew(estate, name))]):
        lines += ["", *skews]
    deployments = count(sum(map(len, selection.values())), "deployment")
    totals = f"{count(len(services), 'service')} on {count(len(selection), 'cluster')}"
    return [*lines, "", f"{totals}: {deployments}."]


def _skew(estate: Estate, service: str) -> str:
    """A line that says where a service is ahead and where behind. Empty if all run the same."""
    spec = estate.spec
    standing_on = standings(estate, service)

    def stage_or_cluster(cluster: str) -> str:
        stage = spec.stage_of[cluster]
        in_stage = {standing_on[name] for name in spec.stages.get(stage, ()) if name in standing_on}
        return stage if stage and in_stage <= {standing_on[cluster]} else cluster

    clauses = []
    for standing, word in ("ahead", "ahead"), ("behind", "behind"), ("differs", "different"):
        clusters = (cluster for cluster in standing_on if standing_on[cluster] == standing)
        if names := dict.fromkeys(map(stage_or_cluster, clusters)):
            clauses.append(f"{some(names, MOST_NAMES)} {'is' if len(names) == 1 else 'are'} {word}")
    return f"{service}: {'; '.join(clauses)}" if clauses else ""


def overview(spec: Spec, selection: Selection, by_service: bool) -> list[str]:
    """One row for each service of a cluster, or for each set of a service's clusters that agree."""
    clusters_with = grouped(
        (_overview_row(deployment), cluster)
        for cluster in spec.stage_of
        for deployment in selection.get(cluster, {}).values()
    )
    if not clusters_with:
        return ["Nothing is deployed there." if by_service else "It is not deployed anywhere."]
    head = ["NAMESPACE", "RELEASE", "CHART", "VERSION", "WAITS FOR"]
    if by_service:
        return columns([["SERVICE", *head], *clusters_with])
    names = ClusterNames(spec, MOST_NAMES)
    rows = [[names(clusters), *row[1:]] for row, clusters in clusters_with.items()]
    return columns([["CLUSTERS", *head], *rows])


def _overview_row(deployment: Deployment) -> tuple[str, ...]:
    settings = deployment.settings
    chart = chart_name(deployment) or ABSENT
    version = str(version_of(deployment))
    waits = ", ".join(
        wait if isinstance(wait, str) else f"{wait['name']} of {wait['entry']}"
        for wait in deployment.listed_waits
    )
    return deployment.service.name, settings.namespace, settings.release, chart, version, waits


def details(deployment: Deployment) -> str:
    """The final values, fit for `helm -f`, under the other settings as a comment.

    Without a chart there are no values, and the objects take their place.
    """
    data = deployment_data(deployment)
    values = data.pop("values")
    secret = [data["externalSecret"]] if "externalSecret" in data else []
    objects = [*secret, *data.get("manifestsBefore", ()), *data["manifests"]]
    data |= {key: list(by_name(bodies)) for key, bodies in object_lists(deployment).items()}
    settings = dump({key: item for key, item in data.items() if item}).removesuffix("\n")
    lines = [f"{deployment.service.name} on {deployment.cluster.name}", *settings.split("\n")]
    documents = [values] if deployment.settings.chart or not objects else objects
    comment = "".join(f"# {line}".rstrip() + "\n" for line in lines)
    return f"{comment}\n" + "---\n".join(map(dump, documents))
