"""Select deployments, and give them as plain data in the shape of `show --format json`."""

from collections.abc import Callable
from dataclasses import replace

from gitopsmith.analysis.cluster_choice import ClusterChoice, choose_clusters
from gitopsmith.analysis.variants import chosen_variants, is_as_plain
from gitopsmith.base.place import Place
from gitopsmith.base.trees import Json, Map
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import GitopsmithError, error, some, suggest
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.scope import ClusterScope
from gitopsmith.resolve.settings import ALWAYS_LISTED
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Cluster, Spec, last_to_set, names_in
from gitopsmith.spec.variants import completed

Selection = dict[str, dict[str, Deployment]]  # by cluster and service
_ALWAYS_IN_SYNC = ("auto", "prune", "selfHeal")


def select(estate: Estate, service: str | None = None, cluster: str | None = None) -> Selection:
    """The deployments of one service, of what `--cluster` names, of both or of all.

    A definition with `forEach` stands for its instances. The deployments are the estate's own, and
    each stands once, under the variant that names the chosen clusters among those that get it.
    """
    return select_chosen(estate, service, choose_clusters(estate.spec, cluster))


def select_chosen(estate: Estate, service: str | None, choice: ClusterChoice) -> Selection:
    spec = estate.spec
    if service is None:
        return _on_chosen(estate.clusters, choice)
    if service not in spec.services and service not in spec.definitions:
        raise error(f"{service} is not a service", help=_service_help(spec, service))
    names = set(spec.made_by.get(service, [service]))
    everywhere = _filtered(estate.clusters, lambda deployment: deployment.service.name in names)
    selection = {name: row for name, row in _on_chosen(everywhere, choice).items() if row}
    if selection or choice.typed is None:
        return selection
    cases = (completed(share.variant) for share in choice.shares.values())
    reasons = dict.fromkeys(_why_not_deployed(estate, service, case) for case in cases)
    message = f"{service} is not deployed on {choice.typed}: {'; '.join(reasons)}"
    raise error(message, help=f"it is on {some(everywhere) or 'none'}")


def _on_chosen(selection: Selection, choice: ClusterChoice) -> Selection:
    """The deployments that a chosen cluster can get. Each chosen entry has a row, even if empty."""
    rows: dict[Cluster, Selection] = {
        entry: {share.variant.name: {}} for entry, share in choice.shares.items()
    }
    for deployments in selection.values():
        for service, deployment in deployments.items():
            variant = deployment.cluster
            if choice.meets(variant, deployment.outside if deployment.axes else ()):
                row = rows[variant.entry].setdefault(choice.narrowed(variant).name, {})
                row[service] = deployment
    return {name: row for of_entry in rows.values() for name, row in of_entry.items()}


def waiting_on_chosen(deployment: Deployment, choice: ClusterChoice) -> Deployment:
    """A deployment without its optional waits for services that no chosen cluster gets."""
    entry = deployment.cluster.entry
    if not entry.label_groups:
        return deployment
    waits = {
        other: given
        for other, given in deployment.waits_for.items()
        if other.cluster.entry is not entry or choice.meets(other.cluster, other.outside)
    }
    return replace(deployment, waits_for=waits)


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
    if names_in(typed)[0] in spec.entries:
        return f"it is a cluster: write --cluster {typed}"
    name, _, key = typed.removeprefix("services.").partition(".")
    if name in spec.services and key:
        return f"for one key, write: gitopsmith explain {name} {key}"
    return suggest(typed, spec.services)


def _why_not_deployed(estate: Estate, name: str, cluster: Cluster) -> str:
    service = estate.spec.services.get(name) or estate.spec.definitions[name]

    def place(key: str) -> Place:
        return last_to_set(key, service.bodies).keys[key].place

    if service.only is not None and not any(map(cluster.is_in, service.only)):
        return f"`only` leaves it out, at {place('only')}"
    if not service.goes_to(cluster):
        return f"`except` leaves it out, at {place('except')}"
    if service.for_each and not ClusterScope(estate.layers, cluster).service(name):
        return f"`forEach` makes no such instance there, at {place('forEach')}"
    return "`enabled` is false there"


def as_data(selection: Selection, shared: bool = False) -> dict[str, dict[str, Map]]:
    """Deployments as data. `shared` makes equal parts one object: quick, but not to be changed."""
    plain = _PlainCache().__getitem__ if shared else Value.plain
    return {
        cluster: {name: deployment_data(deployment, plain) for name, deployment in here.items()}
        for cluster, here in selection.items()
    }


def shown_data(
    estate: Estate, selection: Selection, choice: ClusterChoice, shared: bool = False
) -> dict[str, dict[str, Map]]:
    """The data of `show --format json`.

    A service is for every cluster that has at least the label groups of its row, unless a row with
    more of them has it too. So `notOn` names the variants with more groups that lack it.
    """
    data = as_data(selection, shared)
    lacking = {pair: _lacking(estate, choice, *pair) for pair in estate.axes}
    for cluster, row in selection.items():
        for service, deployment in row.items():
            variant = deployment.cluster
            if not variant.label_groups:
                continue
            shown = data[cluster][service]
            shown["dependsOn"] = waiting_on_chosen(deployment, choice).listed_waits
            without = lacking.get((variant.entry, service), ())
            if finer := [other for other in without if is_as_plain(variant, other)]:
                shown["notOn"] = [choice.narrowed(other).name for other in finer]
    return data


def _lacking(estate: Estate, choice: ClusterChoice, entry: Cluster, service: str) -> list[Cluster]:
    variants = chosen_variants(estate, choice, entry, service)
    return [variant for variant, deployment in variants.items() if deployment is None]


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
