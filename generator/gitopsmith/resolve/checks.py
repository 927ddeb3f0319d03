"""Checks across services. They leave the estate sound, so that an engine can add its errors."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

from gitopsmith.base.yaml.nodes import is_set
from gitopsmith.kube.object import ObjectId
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.files import identify
from gitopsmith.resolve.plan import SettingsLayer
from gitopsmith.resolve.value import Value
from gitopsmith.spec.mistakes import Mistakes, is_allowed
from gitopsmith.spec.model import Entry, Spec

_KEYS_OF_VALUES = ["values", "valuesFiles", "valuesFrom"]
_NO_CHART = "only a chart reads values: remove them, or for manifests use << shared.KEY >>"
_SHARED_OBJECT = "shared-object"


def deploys_something(spec: Spec, deployment: Deployment, problems: Problems) -> bool:
    """Whether a deployment has a chart or anything else. If not, that is reported."""
    settings, service = deployment.settings, deployment.service
    objects = deployment.manifests or deployment.manifests_before or settings.external_secret
    if settings.chart or objects or settings.kustomization or settings.has_own_source:
        return True
    if not (service.flawed or deployment.cluster.flawed or spec.flawed):
        help = "give it `chart`, `kustomize`, `manifests` or `secrets`, or `enabled: false`"
        problems.error("there is nothing to deploy", service.place, help, **deployment.on)
    return False


def unread_values(
    estate: Estate, chartless: list[Deployment], referenced: set[Deployment], mistakes: Mistakes
) -> None:
    """Refuse a layer's values if no chart reads them on any cluster, and no reference either.

    `referenced` are the deployments without a chart whose values a reference reads.
    """
    if not chartless:
        return
    stacks = {each.layers for each in estate.deployments if each.settings.chart}
    read_by_chart = {layer for stack in stacks for layer in stack}
    read_by_reference = {layer for deployment in referenced for layer in deployment.layers}
    for deployment in chartless:
        for layer in _own_layers(deployment):
            if layer in read_by_chart:
                continue
            keys = ["valuesFrom"] if layer in read_by_reference else _KEYS_OF_VALUES
            for key in keys:
                if is_set(layer.node, key):
                    message = f"`{key}` has no effect without a chart"
                    place = layer.node.keys[key].place
                    mistakes.refuse_unless_allowed(
                        "unused", message, place, _NO_CHART, **deployment.on
                    )


def _own_layers(deployment: Deployment) -> tuple[SettingsLayer, ...]:
    """Those above what a service inherits, and above a chart that a higher layer drops."""
    layers, service = deployment.layers, deployment.service
    starts = [at for at, x in enumerate(layers) if x.node is service.node or "chart" in x.options]
    return layers[starts[-1] :]


def external_secret(deployment: Deployment, mistakes: Mistakes) -> None:
    secret = deployment.settings.external_secret
    spec = secret.body.data["spec"].data if secret else {}
    if secret and not any(spec[key].data for key in ("data", "dataFrom") if key in spec):
        message = "External Secrets refuses an ExternalSecret that fetches nothing"
        help = "add `keys` or spec.dataFrom"
        place = deployment.settings.value.at("secrets", "spec").place
        mistakes.refuse_unless_allowed("no-keys", message, place, help, **deployment.on)


def installed_names(spec: Spec, problems: Problems) -> None:
    """Generated files go by these names, so two with one name would overwrite each other."""
    for entries in spec.clusters.values(), spec.services.values():
        taken: dict[str, Entry] = {}
        for entry in entries:
            first = taken.setdefault(entry.installed_as, entry)
            if first is not entry:
                message = (
                    f"{first.name} and {entry.name} are both installed as {entry.installed_as}"
                )
                help = "a name stays taken while it is an `installedAs`: choose another"
                problems.error(message, entry.place, help)
                problems.raise_errors()


def across_entries(estate: Estate, problems: Problems, mistakes: Mistakes) -> None:
    """Entries may share a cluster, and with it releases and namespaces."""
    sites: dict[tuple[str, str], list[Deployment]] = defaultdict(list)
    for name, deployments in estate.clusters.items():
        sites[estate.spec.clusters[name].site] += deployments.values()
    identity = cache(_identity)
    for site in sites.values():
        _shared_objects(site, identity, mistakes)
        releases: dict[tuple[str, str], Deployment] = {}
        labels: dict[str, dict[str, str]] = {}
        for deployment in site:
            settings = deployment.settings
            first = releases.setdefault((settings.namespace, settings.release), deployment)
            if first is not deployment:
                _release_clash(first, deployment, problems)
                del estate.clusters[deployment.cluster.name][deployment.service.name]
            if settings.namespace_labels:
                _share_labels(deployment, labels.setdefault(settings.namespace, {}), problems)


def _identity(body: Value, namespace: str) -> ObjectId | None:
    """A manifest's identity, or None for a hook that gets a new name each time."""
    return identify(body, namespace) if "name" in body.at("metadata").data else None


def _shared_objects(
    site: list[Deployment],
    identity: Callable[[Value, str], ObjectId | None],
    mistakes: Mistakes,
) -> None:
    """Each part is a release of its own, and an object can belong to only one."""
    owners: dict[ObjectId, tuple[Deployment, Value]] = {}
    for deployment in site:
        secret = deployment.settings.external_secret
        objects = deployment.manifests_before + deployment.manifests
        for _, body in (secret, *objects) if secret else objects:
            key = identity(body, deployment.settings.namespace)
            if key and key in owners:
                _refuse_shared_object(*owners[key], deployment, body, mistakes)
            elif key:
                owners[key] = deployment, body


def _refuse_shared_object(
    first: Deployment, first_body: Value, second: Deployment, body: Value, mistakes: Mistakes
) -> None:
    if is_allowed(_SHARED_OBJECT, first_body.place):
        return
    _, kind, _, name = identify(body, "")
    entry = "" if first.cluster is second.cluster else f" of {first.cluster.name}"
    message = f"{first.service.name}{entry} deploys the {kind} {name} too"
    help = "keep it in one: Fleet refuses the second, and on Argo CD they overwrite each other"
    mistakes.refuse_unless_allowed(_SHARED_OBJECT, message, body.place, help, **second.on)


def _release_clash(first: Deployment, second: Deployment, problems: Problems) -> None:
    settings = second.settings
    message = f"the release {settings.release} in the namespace {settings.namespace} is taken"
    if first.cluster is second.cluster:
        message += f" by {first.service.name}"
        help = "give one of them another `release` or `namespace`"
    else:
        message += f" by {first.service.name} of {first.cluster.name}, which has the same target"
        help = "let the namespace differ, as in `namespace: app-<< cluster.name >>`"
    problems.error(message, second.service.place, help, **second.on)


def _share_labels(deployment: Deployment, labels: dict[str, str], problems: Problems) -> None:
    """Both engines remove the labels that a service does not list, so each lists them all."""
    for key, text in deployment.settings.namespace_labels.items():
        if labels.setdefault(key, text) != text:
            place = deployment.settings.value.at("namespaceLabels", key).place
            message = f"another service in this namespace sets {key} to {labels[key]!r}"
            problems.error(message, place, "let them agree", **deployment.on)
    deployment.namespace_labels = labels
