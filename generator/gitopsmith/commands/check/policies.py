"""The spec's own rules, in CEL."""

import shlex
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from gitopsmith.base.place import Place
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.nodes import list_at, plain_map
from gitopsmith.commands.check import places, rules
from gitopsmith.commands.check.sites import Applied, CheckedEstate, Hit, RenderedCluster, Result
from gitopsmith.problems.problem import GitopsmithError, nearest
from gitopsmith.problems.rule import Finding, Rule
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.filters import InvalidReference
from gitopsmith.resolve.scope import ServiceScope
from gitopsmith.resolve.terms import Undefined
from gitopsmith.resolve.value import DEFAULT, Value
from gitopsmith.spec.model import Policy
from gitopsmith.spec.references import KeyPath

if TYPE_CHECKING:
    from gitopsmith.commands.check.assertions import Assertion


class Policies:
    """`broken` has a finding for each rule that cannot run at all."""

    def __init__(self, side: CheckedEstate) -> None:
        self._side = side
        self._assertions: dict[Policy, Assertion] = {}
        self.broken: list[Finding] = []
        for policy in side.estate.spec.rules.values():
            if failure := self._compile(policy):
                self.broken.append(failure)

    def _compile(self, policy: Policy) -> Finding | None:
        """Get a rule ready to run, or give the reason why it cannot."""
        if policy.name in (rule.name for rule in rules.BUILT_IN):
            message = f"{policy.name} is the name of a built-in rule"
            return _failure(policy, policy.place, message, "choose another")
        text, place = policy.assertion.text, policy.assertion.place
        try:
            from gitopsmith.commands.check.assertions import Assertion

            self._assertions[policy] = Assertion(text, with_object=bool(policy.kinds))
        except ImportError as failure:
            # Not `gitopsmith[rules]`: anyone may register our name on the public index.
            command = shlex.join([sys.executable, "-m", "pip", "install", "cel-expr-python"])
            message = f"this rule cannot run without the extra `rules`: {failure}"
            return _failure(policy, place, message, f"run `{command}`")
        except ValueError as failure:
            help = "only a rule with `kinds` has an object" if "'object" in str(failure) else ""
            return _failure(policy, place, f"this rule cannot run: {failure}", help)
        return None

    def check(self, site: RenderedCluster, wanted: Collection[Deployment]) -> Iterator[Hit]:
        objects: dict[Result, list[Applied]] = {result: [] for result in site.results}
        for applied in site.objects:
            objects[applied.result].append(applied)
        for result in site.results:
            deployment = result.deployment
            policies = [each for each in self._assertions if each.goes_to(deployment.cluster)]
            if not policies or deployment not in wanted:
                continue
            data = self._variables(result, any(map(reads_shared, policies)))
            for policy in policies:
                for finding in self._findings(policy, result, objects[result], data):
                    yield Hit(deployment, finding)

    def misspelt_kinds(self, known: set[str]) -> Iterator[Finding]:
        """Such a rule would pass for ever, since it never runs."""
        for policy in self._assertions:
            for node in list_at(policy.node, "kinds"):
                if node.text not in known and (match := nearest(node.text, sorted(known), 0.88)):
                    message = f"no object has the kind {node.text}: did you mean {match}?"
                    yield _failure(policy, node.place, message, "")

    def _variables(self, result: Result, with_shared: bool) -> Map:
        deployment = result.deployment
        settings, cluster = deployment.settings, deployment.cluster
        service = {
            "name": deployment.service.name,
            "namespace": settings.namespace,
            "labels": settings.labels,
            "chart": settings.chart or {},
        }
        shared = shared_in(self._side.scope(deployment)) if with_shared else None
        return {
            "values": result.target.filled(deployment.values),
            "shared": result.target.filled(shared) if shared else {},
            "service": service,
            "cluster": {"name": cluster.name, "groups": list(cluster.groups)},
        }

    def _findings(
        self, policy: Policy, result: Result, objects: list[Applied], data: Map
    ) -> Iterator[Finding]:
        subjects: list[Applied | None] = [None]
        if policy.kinds:
            subjects = [each for each in objects if each.object.kind in policy.kinds]
        for applied in subjects:
            own = {"object": _as_admitted(applied)} if applied else {}
            try:
                if not self._assertions[policy].holds(data | own):
                    yield _violation(policy, result.deployment, applied)
            except ValueError as failure:
                yield _without_answer(policy, str(failure), applied)


def _without_answer(policy: Policy, reason: str, applied: Applied | None) -> Finding:
    if applied and applied.object.kind == "Secret":
        reason = reason.partition(":")[0].strip()  # the rest may quote a value
    message = f"this rule fails on {applied.object if applied else 'a deployment'}: {reason}"
    help = (
        "read each step that may be absent with .?, as in a.?b.?c" if "not found" in reason else ""
    )
    return _failure(policy, policy.assertion.place, message, help)


def _violation(policy: Policy, deployment: Deployment, applied: Applied | None) -> Finding:
    text = policy.message or f"{' '.join(policy.assertion.text.split())} is false"
    rule, help = Rule(policy.name, policy.severity, text), f"the rule is at {policy.place}"
    if applied:
        return rule.at(places.of_object(applied), f"{applied.object}: {text}", help)
    return rule.at(deployment.service.place, text, help)


def shared_in(scope: ServiceScope) -> Value:
    """The cluster's shared values, less those that have no meaning for this service."""
    found = {}
    for key in scope.parent.shared.open(scope).data:
        with suppress(GitopsmithError, InvalidReference, Undefined):
            found[key] = scope.lookup(KeyPath(("shared", key)))
    return Value(found, scope.service.node, DEFAULT)


def reads_shared(policy: Policy) -> bool:
    return "shared" in policy.assertion.text


def _as_admitted(applied: Applied) -> Map:
    """With the namespace that it lands in, and with no nulls, so that has() tells the truth."""
    body = _without_nulls(applied.object.body)
    if applied.namespace:
        body["metadata"] = plain_map(body.get("metadata")) | {"namespace": applied.namespace}
    return body


def _without_nulls(data: Map) -> Map:
    def cleaned(item: object) -> object:
        if isinstance(item, list):
            return list(map(cleaned, item))
        return _without_nulls(item) if isinstance(item, dict) else item

    return {key: cleaned(item) for key, item in data.items() if item is not None}


def _failure(policy: Policy, place: Place, message: str, help: str) -> Finding:
    """An error, whatever the rule's own severity."""
    return Rule(policy.name, "error", policy.message or policy.name).at(place, message, help)
