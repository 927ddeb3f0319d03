"""The kinds of cluster that one of the spec's own rules can tell apart within a deployment.

A service need not vary by a label group for a rule to ask about that group.
"""

import re
from contextlib import suppress
from functools import cache

from gitopsmith.analysis.reach import Reach
from gitopsmith.base import limits
from gitopsmith.problems.problem import GitopsmithError
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.labelled import LabelledEntry
from gitopsmith.resolve.scope import ClusterScope, ServiceScope
from gitopsmith.resolve.terms import InvalidReference, Undefined
from gitopsmith.resolve.value import DEFAULT, Value
from gitopsmith.spec.model import Cluster, Policy, Service
from gitopsmith.spec.references import KeyPath
from gitopsmith.spec.variants import axes_of_layers, axes_on

_SHARED = re.compile(r"""\bshared\b(?:\.\??(\w+)\b(?!\s*\()|\[\??["']([^"'\\]+)["']\])?""")
_MEMBERSHIP = re.compile(r"""["']([\w.-]+)["']\s+in\s+cluster\.groups\b""")
_OTHER_USE_OF_CLUSTER = re.compile(r"(?<![.?])\bcluster\b(?!\.name\b)")
_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")


class RuleCases:
    """`sampled` gets each rule that reads too many groups to be tried on all their combinations."""

    def __init__(self, estate: Estate) -> None:
        self._labelled = cache(lambda entry: LabelledEntry(estate.layers, entry))
        self._groups_read = cache(self._find_groups_read)
        self.sampled: dict[Policy, None] = {}

    def of(self, policy: Policy, deployment: Deployment, reach: Reach) -> list[Reach]:
        """The parts of a reach that a rule applies to. Within each, it reads the same."""
        entry = reach.entry
        if not entry.label_groups:
            return [reach] if policy.goes_to(entry) else []
        named = set(_MEMBERSHIP.findall(policy.assertion.text))
        directing = axes_of_layers(entry, [*(policy.only or ()), *policy.excluded])
        read = self._groups_read(policy, entry, deployment.service)
        groups = (*axes_on(entry, directing | named), *axes_on(entry, read - directing - named))
        cases = [reach]
        for position, group in enumerate(groups):
            if len(cases) * 2 > limits.VARIANTS:
                self.sampled[policy] = None
                cases += _samples(reach, groups, position)
                break
            cases = [part for case in cases for part in case.split_by([group])]
        return [case for case in cases if policy.goes_to(case.case)]

    def _find_groups_read(self, policy: Policy, entry: Cluster, service: Service) -> set[str]:
        """The label groups that may change what an assertion reads, other than by naming them."""
        text = policy.assertion.text
        if _OTHER_USE_OF_CLUSTER.search(_QUOTED.sub("", _MEMBERSHIP.sub("", text))):
            return set(entry.label_groups)
        keys = {dotted or quoted for dotted, quoted in _SHARED.findall(text)}
        if not keys:
            return set()

        def read_shared(cluster: ClusterScope) -> None:
            if scope := cluster.service(service.name):
                for key in keys:
                    _lookup(scope, ("shared", key) if key else ("shared",))
                if "" in keys:  # it may read any
                    shared_in(scope)

        try:
            axes, _ = self._labelled(entry).explore(service, read_shared)
        except GitopsmithError:  # they are too many to be found
            return set(entry.label_groups)
        return set(axes)


def _samples(reach: Reach, groups: tuple[str, ...], first: int) -> list[Reach]:
    """Clusters that are in one of the later groups, and one that is in as many as it can be."""
    samples = list(filter(None, map(reach.in_group, groups[first:])))
    for group in groups:
        reach = reach.in_group(group) or reach
    return [*samples, reach]


def reads_shared(policy: Policy) -> bool:
    return "shared" in policy.assertion.text


def shared_in(scope: ServiceScope) -> Value:
    """The cluster's shared values, less those that have no meaning for this service."""
    values = {key: _lookup(scope, ("shared", key)) for key in scope.parent.shared.open(scope).data}
    shared = {key: value for key, value in values.items() if value is not None}
    return Value(shared, scope.service.node, DEFAULT)


def _lookup(scope: ServiceScope, path: tuple[str, ...]) -> Value | None:
    with suppress(GitopsmithError, InvalidReference, Undefined):
        return scope.lookup(KeyPath(path))
    return None
