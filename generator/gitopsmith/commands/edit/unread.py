"""Refuse a value that nothing reads, since the edit would succeed and deploy nothing new."""

import re
from collections.abc import Sequence

from gitopsmith.analysis.trace.users import usage
from gitopsmith.commands.edit.value_edit import deployed
from gitopsmith.problems.problem import error, nearest, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.references import KeyPath, may_overlap

_ALLOW_UNUSED = "--allow-unused writes it all the same"
_FOR_A_CHART = ("values", "valuesFiles", "valuesFrom")


def refuse_unread_value(after: Estate, name: str, clusters: Sequence[str], path: KeyPath) -> None:
    """Raise unless a chart or a reference reads a service's value on one of the clusters."""
    service = after.spec.definitions[name]
    deployments = deployed(after, service, clusters)
    if path[0] not in _FOR_A_CHART or not deployments:
        return
    for deployment in deployments:
        if deployment.settings.chart or _is_referred_to(deployment, path, after):
            return

    settings = deployments[0].settings
    if settings.has_own_source:
        place = settings.value.at(settings.engine).place
        reason = f"what it deploys is written out under `{settings.engine}`"
        help = "make the change there, or in the files that it names"
    else:
        place = service.place
        reason = "it has no chart"
        help = "make the change in its manifests or its kustomization"
    message = f"nothing reads {path} of {name}: {reason}"
    raise error(message, place, f"{help}; {_ALLOW_UNUSED}")


def refuse_unread_shared(path: KeyPath, clusters: Sequence[str], after: Estate) -> None:
    """Raise unless a service on one of the clusters, or a rule, reads the shared value."""
    referenced = [key for key in after.layers.compiler.referenced if key[0] == "shared"]
    is_referenced = any(may_overlap(path, key) for key in referenced)
    has_services = any(after.clusters[cluster] for cluster in clusters)
    if is_referenced and (not has_services or usage(after, path, list(clusters)).users):
        return
    for rule in after.spec.rules.values():
        if {"shared", path[1]} <= set(re.findall(r"[\w-]+", rule.assertion.text)):
            return

    help = "a service gets it only through a reference"
    if not is_referenced and (match := nearest(str(path), map(str, referenced), 0.8)):
        help = f"did you mean {match}?"
    where = f" on {some(clusters)}" if is_referenced else ""
    raise error(f"nothing{where} reads {path}", help=f"{help}\n        {_ALLOW_UNUSED}")


def _is_referred_to(deployment: Deployment, path: KeyPath, estate: Estate) -> bool:
    """Whether a reference names the deployment's value."""
    if path[0] == "valuesFrom":
        return False
    in_values = path[1:] if path[0] == "values" else ()
    wanted = "services", deployment.service.name, "values", *in_values
    return any(may_overlap(key, wanted) for key in estate.layers.compiler.referenced)
