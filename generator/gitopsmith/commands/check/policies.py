"""The spec's own rules, in CEL."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

from gitopsmith.base.place import Place
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.nodes import list_at, plain_map
from gitopsmith.commands.check import places, rules
from gitopsmith.commands.check.rules import Hit
from gitopsmith.commands.check.sites import Applied, CheckedEstate, RenderedCluster, Result
from gitopsmith.problems.problem import GitopsmithError, nearest
from gitopsmith.problems.rule import Finding, Rule
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.filters import InvalidReference
from gitopsmith.resolve.scope import ServiceScope
from gitopsmith.resolve.terms import Undefined
from gitopsmith.resolve.value import DEFAULT, Value
from gitopsmith.spec.model import Policy
from gitopsmith.spec.references import KeyPath

_OF_A_DEPLOYMENT = ("values", "shared", "service", "cluster")
_DECORATION = re.compile(r"^[A-Z_]+: (ERROR: <input>:\d+:\d+: )?| \(in container ''\)")


class Policies:
    """`broken` has a finding for each rule that cannot run at all."""

    def __init__(self, side: CheckedEstate) -> None:
        self._side = side
        self._programs: dict[Policy, cel.Expression] = {}
        self.broken: list[Finding] = []
        for policy in side.estate.spec.rules.values():
            if policy.name in (each.name for each in rules.BUILT_IN):
                message = f"{policy.name} is the name of a built-in rule"
                self.broken.append(_failure(policy, policy.place, message, "choose another"))
                continue
            environment = _environment(with_object=bool(policy.kinds))
            try:
                self._programs[policy] = environment.compile(policy.assertion.text)
            except RuntimeError as failure:
                message = f"this rule cannot run: {_words(str(failure))}"
                help = "only a rule with `kinds` has an object" if "'object" in message else ""
                self.broken.append(_failure(policy, policy.assertion.place, message, help))

    def check(self, site: RenderedCluster, wanted: Collection[Deployment]) -> Iterator[Hit]:
        objects: dict[Result, list[Applied]] = {result: [] for result in site.results}
        for applied in site.objects:
            objects[applied.result].append(applied)
        for result in site.results:
            deployment = result.deployment
            policies = [each for each in self._programs if each.goes_to(deployment.cluster)]
            if not policies or deployment not in wanted:
                continue
            data = self._variables(result, any(map(reads_shared, policies)))
            for policy in policies:
                for finding in self._findings(policy, result, objects[result], data):
                    yield Hit(deployment, finding)

    def misspelt_kinds(self, known: set[str]) -> Iterator[Finding]:
        """Such a rule would pass for ever, since it never runs."""
        for policy in self._programs:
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
            answer = self._programs[policy].eval(data=data | own)
            if answer.type() != cel.Type.BOOL:
                yield _without_answer(policy, answer, applied)
            elif not answer.value():
                yield _violation(policy, result.deployment, applied)


def _without_answer(policy: Policy, answer: cel.Value, applied: Applied | None) -> Finding:
    reason = "it gives neither true nor false"
    if answer.type() == cel.Type.ERROR:
        reason = _words(str(answer.value()))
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


@cache
def _environment(with_object: bool) -> cel.Env:
    names = ("object", *_OF_A_DEPLOYMENT) if with_object else _OF_A_DEPLOYMENT
    extensions = [
        ext_bindings.ExtBindings(),
        ext_lists.ExtLists(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ]
    return cel.NewEnv(variables=dict.fromkeys(names, cel.Type.DYN), extensions=extensions)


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


def _words(failure: str) -> str:
    return _DECORATION.sub("", failure.partition("\n")[0])


def _failure(policy: Policy, place: Place, message: str, help: str) -> Finding:
    """An error, whatever the rule's own severity."""
    return Rule(policy.name, "error", policy.message or policy.name).at(place, message, help)
