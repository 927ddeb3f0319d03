"""Select deployments, and give them as plain data in the shape of `show --format json`."""

from collections.abc import Callable

from gitopsmith.base.place import Place
from gitopsmith.base.trees import Json, Map
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import GitopsmithError, error, some, suggest
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.settings import ALWAYS_LISTED
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Cluster, Spec, last_to_set

Selection = dict[str, dict[str, Deployment]]  # by cluster and service
_ALWAYS_IN_SYNC = ("auto", "prune", "selfHeal")


def select(estate: Estate, service: str | None = None, cluster: str | None = None) -> Selection:
    """The deployments of one service, of one cluster, of both or of all.

    A definition with `forEach` stands for its instances.
    """
    spec = estate.spec
    if service is not None and service not in spec.services and service not in spec.definitions:
        raise error(f"{service} is not a service", help=_service_help(spec, service))
    if cluster is not None and cluster not in spec.clusters:
        raise error(f"{cluster} is not a cluster", help=_cluster_help(spec, cluster))
    if service is None:
        return estate.clusters if cluster is None else {cluster: estate.clusters[cluster]}
    names = set(spec.made_by.get(service, [service]))
    everywhere = _filtered(estate.clusters, lambda deployment: deployment.service.name in names)
    if cluster is not None and cluster not in everywhere:
        reason = _why_not_deployed(estate, service, spec.clusters[cluster])
        message = f"{service} is not deployed on {cluster}: {reason}"
        raise error(message, help=f"it is on {some(everywhere) or 'none'}")
    return everywhere if cluster is None else {cluster: everywhere[cluster]}


def labelled(selection: Selection, selector: Selector) -> Selection:
    return _filtered(selection, lambda deployment: selector.matches(deployment.settings.labels))


def none_labelled(selector: Selector, *estates: Estate) -> GitopsmithError:
    """The error for labels that match nothing. An empty answer would pass for "no change"."""
    labels = [deployment.settings.labels for estate in estates for deployment in estate.deployments]
    known = sorted({f"{key}={text}" for given in labels for key, text in given.items()})
    help = suggest(str(selector), known) or "give services `labels`"
    return error(f"no deployment here has labels that match {selector}", help=help)


def _filtered(selection: Selection, test: Callable[[Deployment], bool]) -> Selection:
    kept = {}
    for cluster, deployments in selection.items():
        if passing := {name: item for name, item in deployments.items() if test(item)}:
            kept[cluster] = passing
    return kept


def _service_help(spec: Spec, typed: str) -> str:
    if typed in spec.clusters:
        return f"it is a cluster: write --cluster {typed}"
    name, _, key = typed.removeprefix("services.").partition(".")
    if name in spec.services and key:
        return f"for one key, write: gitopsmith explain {name} {key}"
    return suggest(typed, spec.services)


def _cluster_help(spec: Spec, typed: str) -> str:
    members = [name for name, cluster in spec.clusters.items() if typed in cluster.groups]
    return f"it is a group, of {some(members, 12)}" if members else suggest(typed, spec.clusters)


def _why_not_deployed(estate: Estate, name: str, cluster: Cluster) -> str:
    service = estate.spec.services.get(name) or estate.spec.definitions[name]

    def place(key: str) -> Place:
        return last_to_set(key, service.bodies).keys[key].place

    if service.only is not None and not any(map(cluster.is_in, service.only)):
        return f"`only` leaves it out, at {place('only')}"
    if not service.goes_to(cluster):
        return f"`except` leaves it out, at {place('except')}"
    if service.for_each and not estate.scope(cluster.name).service(name):
        return f"`forEach` makes no such instance there, at {place('forEach')}"
    return "`enabled` is false there"


def as_data(selection: Selection, shared: bool = False) -> dict[str, dict[str, Map]]:
    """Deployments as data. `shared` makes equal parts one object: quick, but not to be changed."""
    plain = _PlainCache().__getitem__ if shared else Value.plain
    return {
        cluster: {name: deployment_data(deployment, plain) for name, deployment in here.items()}
        for cluster, here in selection.items()
    }


class _PlainCache(dict[Value, Json]):
    def __missing__(self, value: Value) -> Json:
        data: Json = value.data
        if type(data) is dict:
            data = {key: self[item] for key, item in data.items()}
        elif type(data) is list:
            data = [self[item] for item in data]
        self[value] = data
        return data


def deployment_data(deployment: Deployment, plain: Callable[[Value], Json] = Value.plain) -> Map:
    """The keys that every deployment has, then the settings that are set to something."""
    settings = deployment.settings
    sync = settings.listed["sync"]
    data = settings.listed | {
        "chart": settings.chart and dict(settings.chart),
        "dependsOn": deployment.listed_waits,
        "values": plain(deployment.values),
        "manifests": [plain(manifest.body) for manifest in deployment.manifests],
        "sync": {key: item for key, item in sync.items() if item or key in _ALWAYS_IN_SYNC},
        "manifestsBefore": [plain(manifest.body) for manifest in deployment.manifests_before],
        "externalSecret": settings.external_secret and plain(settings.external_secret.body),
        "namespaceLabels": deployment.namespace_labels,
    }
    return {key: item for key, item in data.items() if item or key in ALWAYS_LISTED}
