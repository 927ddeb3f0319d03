"""The rows that were asked for. A name that leads to none is an error, never an empty answer."""

from gitopsmith.engines.observing import StatusRow
from gitopsmith.problems.problem import error, suggest
from gitopsmith.spec.model import Spec, layer_name


def chosen(
    rows: list[StatusRow], spec: Spec, service: str | None, layer: str | None
) -> list[StatusRow]:
    """A service that the spec no longer has may be asked for as long as it is left over."""
    if layer == "":
        raise error("--cluster is empty", help="name a cluster, a stage or a group")
    if layer is not None:
        clusters = set(spec.clusters_of(layer_name(layer)))
        rows = [each for each in rows if each.cluster in clusters]
    if service is not None:
        names = spec.made_by.get(service, [service])
        rows = [each for each in rows if each.service in names]
    if rows:
        return rows
    if service is not None and service not in spec.services | spec.definitions:
        raise error(f"{service} is not a service", help=suggest(service, spec.services))
    subject = f"{service} is not" if service else "nothing is"
    raise error(f"{subject} deployed {f'on {layer}' if layer else 'anywhere'}")
