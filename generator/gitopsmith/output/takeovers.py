"""An entry that newly outranks a selector takes clusters from it, though both entries stay whole.

No labels are at hand. So whatever the selector may have held counts as taken.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gitopsmith.base import meter
from gitopsmith.engines.addresses import address_of
from gitopsmith.engines.installed import Installed, InstalledOnCluster, without_roots
from gitopsmith.engines.tree import Tree
from gitopsmith.kube.selector import Selector
from gitopsmith.output.losses import Loss
from gitopsmith.spec.model import Cluster

_CLUSTER_NAME = re.compile(r"\{\{.*?\}\}")  # in the name of a selector's Application
_REASON = "a cluster keeps only what its new entry deploys under the same names"


class Handover(NamedTuple):
    """Clusters that may go from the entry `loser` to the entry `taker`."""

    taker: Cluster
    loser: Cluster

    @property
    def address(self) -> str:
        """Where the taker's releases are."""
        return address_of(self.taker)

    def on(self, loss: Loss) -> Loss:
        """A loss of the loser, narrowed to the clusters that change hands."""
        taker, loser = self.taker, self.loser
        where = f"the clusters that {taker.name} now takes from {loser.name}"
        if taker.target:
            where = f"{taker.target}, if {loser.name} selects it"
        return loss._replace(key=f"{loss.key} to {taker.name}", where=where)


def handovers(old_ranks: dict[str, int], tree: Tree) -> list[Handover]:
    entries = list(tree.spec.clusters.values())
    losers = [entry for entry in entries if entry.rank and old_ranks.get(entry.name)]
    selectors = {entry: Selector.of(entry.selector) for entry in entries} if losers else {}
    found = []
    for loser in losers:
        earlier_rivals, new_rivals = _ahead_of(loser, entries, old_ranks)
        for taker in new_rivals:
            meter.charge(10 * len(earlier_rivals), taker)
            if taker.target:
                was_taken = any(rival.site == taker.site for rival in earlier_rivals)
            else:
                earlier_selectors = (selectors[rival] for rival in earlier_rivals if rival.rank)
                was_taken = any(earlier.covers(selectors[taker]) for earlier in earlier_selectors)
            if not was_taken and selectors[taker].overlaps(selectors[loser]):
                found.append(Handover(taker, loser))
    return found


def lost_services(moving: list[Handover], before: list[Installed], tree: Tree) -> Iterator[Loss]:
    """The services that clusters lose as they change hands."""
    if not moving:
        return
    sites = {entry.name: entry.site for entry in tree.spec.clusters.values()}
    had, has = defaultdict(list), defaultdict(list)
    for old in without_roots(before):
        had[old.entry].append(old)
    for new in without_roots(tree.installed):
        has[sites.get(new.entry)].append(new)
    for handover in moving:
        taker, loser = handover
        for service in _lost(had[loser.name], has[taker.site], taker.target):
            key = f"service {service} {loser.name}"
            yield handover.on(Loss(key, service, loser.name, service, _REASON))


def _ahead_of(
    entry: Cluster, entries: list[Cluster], old_ranks: dict[str, int]
) -> tuple[list[Cluster], list[Cluster]]:
    """The entries that outrank this one: those that did so before, and the others."""
    meter.charge(len(entries), entry)
    old: list[Cluster] = []
    new: list[Cluster] = []
    for each in entries:
        if each.outranks(entry):
            was_ahead = each.name in old_ranks and old_ranks[each.name] < old_ranks[entry.name]
            (old if was_ahead else new).append(each)
    return old, new


def _lost(
    old: list[InstalledOnCluster], new: list[InstalledOnCluster], target: str | None
) -> list[str]:
    """The services with a part that does not go on under the same names."""

    def names(each: InstalledOnCluster) -> tuple[str, str, str]:
        name = _CLUSTER_NAME.sub(lambda _: target or "*", each.name)
        return name, each.namespace, each.release

    meter.charge(4 * (len(old) + len(new)))
    staying = set(map(names, new))
    return list(dict.fromkeys(each.service for each in old if names(each) not in staying))
