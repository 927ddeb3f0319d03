"""Deployments for a terminal: the narrower the choice, the more is said of each."""

from gitopsmith.analysis.data import Selection, deployment_data
from gitopsmith.analysis.matrix import ABSENT, table
from gitopsmith.analysis.trace.origins import OBJECT_LISTS, bodies, by_name
from gitopsmith.analysis.versions.gaps import standings
from gitopsmith.analysis.versions.running import version_of
from gitopsmith.analysis.words import ClusterNames, chart_name, columns, count
from gitopsmith.base.yaml.write import dump
from gitopsmith.problems.problem import some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Spec

_MOST_NAMES = 6


def matrix(estate: Estate, width: int, part: Selection | None = None) -> list[str]:
    spec = estate.spec
    selection = estate.clusters if part is None else part
    present = {name for here in selection.values() for name in here}
    services = [name for name in spec.services if part is None or name in present]
    cells = {
        cluster: {name: str(version_of(each)) for name, each in here.items()}
        for cluster, here in selection.items()
    }
    lines = table(spec, services, cells, width, "VERSION")
    if spec.stages and (skew := [x for name in services for x in _skew(estate, name)]):
        lines += ["", *skew]
    deployments = count(sum(map(len, selection.values())), "deployment")
    totals = f"{count(len(services), 'service')} on {count(len(selection), 'cluster')}"
    return [*lines, "", f"{totals}: {deployments}."]


def _skew(estate: Estate, service: str) -> list[str]:
    """One line that says who is ahead and who is behind, or none."""
    spec, found = estate.spec, standings(estate, service)
    said = []
    for standing in ("ahead", "behind", "differs"):
        names: dict[str, None] = {}
        for cluster in (name for name in found if found[name] == standing):
            stage = spec.stage_of[cluster]
            is_whole = stage and all(found.get(x, standing) == standing for x in spec.stages[stage])
            names[stage if is_whole else cluster] = None
        if names:
            verb = "is" if len(names) == 1 else "are"
            word = "different" if standing == "differs" else standing
            said.append(f"{some(names, _MOST_NAMES)} {verb} {word}")
    return [f"{service}: {'; '.join(said)}"] if said else []


def overview(spec: Spec, selection: Selection, by_service: bool) -> list[str]:
    """One row for each service of a cluster, or for each set of a service's clusters that agree."""
    names = ClusterNames(spec, _MOST_NAMES)
    folded: dict[tuple[str, ...], list[str]] = {}
    for cluster in filter(selection.__contains__, spec.stage_of):
        for service, each in selection[cluster].items():
            settings, chart = each.settings, chart_name(each) or ABSENT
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
