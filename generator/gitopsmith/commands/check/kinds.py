"""Whether a cluster serves an object's kind in time, and accepts the object."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from gitopsmith.base.yaml.nodes import plain_map
from gitopsmith.commands.check import places
from gitopsmith.commands.check.crds import Crd
from gitopsmith.commands.check.kubernetes import REMOVED_IN, Api
from gitopsmith.commands.check.schemas import Schema, SchemaViolation
from gitopsmith.commands.check.sites import Applied, Hit, RenderedCluster
from gitopsmith.commands.check.stricter import beyond_the_schema
from gitopsmith.engines.parts import SUFFIXES
from gitopsmith.kube.object import HELM_HOOK
from gitopsmith.problems.problem import Problems, nearest, some
from gitopsmith.problems.rule import Finding, Rule
from gitopsmith.render.objects import RenderedObject
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.references import KeyPath

_ORDER = list(SUFFIXES)


class Kinds:
    """What cannot be checked goes to `notes`."""

    def __init__(self, notes: Problems) -> None:
        self._notes, self._faults = notes, cache(_faults)

    def check(self, site: RenderedCluster) -> Iterator[Hit]:
        aggregated = {x.object.text("spec", "group") for x in site.objects if _is_api_service(x)}
        for applied in site.objects:
            for finding in self._findings(applied, site, aggregated):
                yield Hit(applied.deployment, finding)

    def _findings(
        self, applied: Applied, site: RenderedCluster, aggregated: set[str]
    ) -> Iterable[Finding]:
        rendered, api = applied.object, applied.result.api
        if not rendered.api_version:
            return [_invalid(applied, SchemaViolation((), "needs apiVersion"))]
        if (rendered.api_version, rendered.kind) in api.served:
            schema = api.schema(rendered.api_version, rendered.kind)
            return [_invalid(applied, each) for each in self._faults(rendered, schema, None)]
        if crd := site.crds.get((rendered.group, rendered.kind)):
            return [*self._custom(applied, crd), *_order(applied, site)]
        if rendered.group in api.groups:
            return self._not_served(applied, site)
        if site.elsewhere.provides(rendered.group) or rendered.group in aggregated:
            return []
        finding = _unknown(applied, [kind for group, kind in site.crds if group == rendered.group])
        if failed := [each.deployment.service.name for each in site.results if each.failures]:
            return [
                replace(finding, help=f"its CRD may be in what does not render: {some(failed)}")
            ]
        return [finding]

    def _custom(self, applied: Applied, crd: Crd) -> list[Finding]:
        rendered = applied.object
        if rendered.api_version not in crd.api_versions:
            message = f"{rendered}: its CRD does not serve {rendered.api_version}"
            return [_removed(applied, message, crd.api_versions)]
        if not (schema := crd.schema(rendered.api_version)):
            self._notes.warn(
                f"{rendered.kind} is not checked: its CRD has no schema that we can use"
            )
        faults = self._faults(rendered, schema, applied.result.api.metadata)
        return [_invalid(applied, each) for each in faults]

    def _not_served(self, applied: Applied, site: RenderedCluster) -> list[Finding]:
        rendered, api, facts = applied.object, applied.result.api, applied.result.facts
        others = sorted(version for version, kind in api.served if kind == rendered.kind)
        removal = REMOVED_IN.get((rendered.api_version, rendered.kind))
        if not others and not removal:
            return [_unknown(applied, _kinds_in(api, rendered.group))]
        is_asked_for = rendered.template and facts and rendered.api_version in facts.asks_for
        if is_asked_for and site.rendering.makes_releases:
            # `helm template` claims every old version. On the cluster, the chart hears the truth.
            message = f"{rendered} is not checked: its chart tests for {rendered.api_version}"
            self._notes.warn(message, None, "", **applied.deployment.on)
            return []
        message = (
            f"{rendered}: Kubernetes 1.{api.minor} does not serve it as {rendered.api_version}"
        )
        if removal:
            message = f"{rendered}: {rendered.api_version} was removed in Kubernetes 1.{removal}"
        return [_removed(applied, message, others)]


def _faults(
    rendered: RenderedObject, schema: Schema | None, metadata: Schema | None
) -> list[SchemaViolation]:
    body = {key: item for key, item in rendered.body.items() if key != "status"}
    found = schema.faults(body) if schema else []
    if metadata:
        own = metadata.faults(plain_map(body.get("metadata")))
        found += [each._replace(path=("metadata", *each.path)) for each in own]
    return found + list(beyond_the_schema(rendered))


def _is_api_service(applied: Applied) -> bool:
    return applied.object.kind == "APIService"


def _kinds_in(api: Api, group: str) -> list[str]:
    return sorted(kind for version, kind in api.served if version.rpartition("/")[0] == group)


INVALID_OBJECT = Rule(
    "invalid-object",
    "error",
    "An object breaks its schema.",
    "That is the schema of Kubernetes or of its CRD. A field that is not in it counts too.",
)


def _invalid(applied: Applied, fault: SchemaViolation) -> Finding:
    subject = f"{applied.object}: {KeyPath(fault.path)}" if fault.path else applied.object
    place = places.of_field(applied, fault.path)
    finding = INVALID_OBJECT.at(place, f"{subject} {fault.text}", places.origin(applied))
    return replace(finding, hides_line=applied.object.kind == "Secret")


REMOVED_API = Rule("removed-api", "error", "The cluster does not serve an API version.")


def _removed(applied: Applied, message: str, served: list[str]) -> Finding:
    help = f"it is served as {some(served)}" if served else "no other version has this kind"
    help = "; ".join(filter(None, [help, places.origin(applied)]))
    return REMOVED_API.at(places.of_field(applied, ("apiVersion",)), message, help)


UNKNOWN_KIND = Rule("unknown-kind", "warning", "Nothing on the cluster installs a kind.")


def _unknown(applied: Applied, in_its_group: list[str]) -> Finding:
    rendered = applied.object
    message = f"nothing on the cluster installs {rendered.kind} of {rendered.api_version}"
    help = (
        "deploy its CRD, or add it to project.check.schemas, or its group to project.check.provided"
    )
    if match := nearest(rendered.kind, in_its_group, 0.8):
        message, help = f"{message}: did you mean {match}?", ""
    return UNKNOWN_KIND.at(places.of_object(applied), message, help)


CRD_ORDER = Rule(
    "crd-order",
    "warning",
    "An object does not wait for its CRD.",
    "On Fleet, it also finds a CRD among the Helm templates of the same release.",
)


def _order(applied: Applied, site: RenderedCluster) -> list[Finding]:
    rendered, deployment = applied.object, applied.deployment
    kind = rendered.group, rendered.kind
    if kind in site.crds_from_elsewhere or site.elsewhere.provides(rendered.group):
        return []
    providers = site.providers[kind]
    if any(_comes_first(each, applied, site) for each in providers):
        return []
    provider = providers[0]
    if provider.deployment is not deployment:
        name, entry = provider.deployment.service.name, provider.deployment.cluster
        message = (
            f"the CRD of {rendered.kind} comes from {name}, which this service does not wait for"
        )
        wait = name if entry is deployment.cluster else f"{{name: {name}, entry: {entry.name}}}"
        help = f"add {wait} to its dependsOn"
    elif provider.part == applied.part:
        message = (
            f"{rendered.kind} is in the same Helm release as its CRD, which Helm cannot install"
        )
        help = "move the CRD to the chart's crds/, or the object to `manifests`"
    else:
        message = f"{rendered.kind} is deployed before its CRD, which the same service brings"
        help = "move the object to `manifests`, or the CRD to a service that this one waits for"
    return [CRD_ORDER.at(places.of_object(applied), message, help)]


def _comes_first(crd: Applied, applied: Applied, site: RenderedCluster) -> bool:
    if crd.deployment is not applied.deployment:
        return _waits_for(applied.deployment, crd.deployment)
    if crd.part != applied.part:
        is_retried = (applied.part, crd.part) == ("secrets", "manifestsBefore")
        return is_retried or _ORDER.index(crd.part) < _ORDER.index(applied.part)
    is_later = applied.object.annotations.get(HELM_HOOK, "").startswith("post-")
    return is_later or crd.object.is_in_crds or not site.rendering.makes_releases


def _waits_for(deployment: Deployment, other: Deployment) -> bool:
    """Directly, or through others."""
    seen, pending = {deployment}, [deployment]
    while pending and other not in seen:
        further = pending.pop().waits_for.keys() - seen
        seen |= further
        pending += further
    return other in seen
