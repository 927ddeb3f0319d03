"""From the name of a bundle or an Application, as an engine shows it, back to the spec."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gitopsmith import engines
from gitopsmith.engines.installed import names_in
from gitopsmith.output.past import Snapshot
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.estate import Estate

_CLUSTER_NAME = re.compile(r"\{\{.*?\}\}")  # where the engine fills in a real cluster's name


class NamedUnit(NamedTuple):
    """A bundle or an Application of a service on an entry, by the spec's names."""

    name: str
    kind: str
    service: str
    entry: str

    @property
    def fixed_parts(self) -> list[str]:
        """The parts of its name that are the same for every cluster."""
        return _CLUSTER_NAME.split(self.name)


def units_named(estate: Estate, typed: str) -> list[NamedUnit]:
    """The units that may have a name, which may start with `NAMESPACE/`.

    `p-api-gw-shop1` could be `api` on a cluster named `gw-shop1`. It is taken for `api-gw`, whose
    name leaves the least to the cluster's.
    """
    name = typed.rpartition("/")[2]
    fitting = {
        unit: len("".join(unit.fixed_parts))
        for part in estate.installations.values()
        for unit in _units_of(part)
        if re.fullmatch(".+".join(map(re.escape, unit.fixed_parts)), name)
    }
    longest = max(fitting.values(), default=0)
    return [unit for unit, length in fitting.items() if length == longest]


def _units_of(installation: Estate) -> Iterator[NamedUnit]:
    spec = installation.spec
    stored = Snapshot.within(spec.source, spec.project.path)
    tree = engines.build(installation, Problems(), stored.naming_choices)
    kind = engines.named(spec.project.engine).part_kind
    services = names_in(spec.services)
    entries = names_in(spec.entries)
    for unit in tree.list_units():
        service = services[unit.deployment.service.name]
        yield NamedUnit(unit.name, kind, service, entries[unit.deployment.cluster.entry.name])
