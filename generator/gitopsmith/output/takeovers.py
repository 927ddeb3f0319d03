"""An entry that newly outranks a selector takes clusters from it, though both entries stay whole.

No labels are at hand. So it is sure only where one selector matches all that the other does.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gitopsmith import meter
from gitopsmith.engines.tree import Installed, Tree
from gitopsmith.errors import Problem, some
from gitopsmith.labels import Selector
from gitopsmith.spec.model import Cluster

_CLUSTER_NAME = re.compile(r"\{\{.*?\}\}")  # in the name of a selector's Application


class Takeover(NamedTuple):
    taker: Cluster
    loser: Cluster
    services: list[str]
    is_sure: bool

    def removal(self) -> str:
        clusters = f"the clusters that {self.taker.name} now takes from {self.loser.name}"
        return f"{some(self.services, 10)}, on {clusters}"

    def warning(self) -> Problem:
        cluster = self.taker.target or f"a cluster of {self.taker.name}"
        message = f"if {self.loser.name} selects {cluster}, it loses {some(self.services, 10)}"
        help = "a cluster keeps only what its new entry deploys under the same names"
        return Problem(message, self.taker.place, help, "warning")


def takeovers(installed: list[Installed], ranks: dict[str, int], tree: Tree) -> Iterator[Takeover]:
    """`installed` and `ranks` are those of before."""
    losers = [each for each in tree.entries if each.rank and ranks.get(each.name)]
    if not losers:
        return
    sites = {each.name: each.site for each in tree.entries}
    had, has = defaultdict(list), defaultdict(list)
    for each in installed:
        had[each.entry].append(each)
    for each in tree.installed:
        has[sites.get(each.entry)].append(each)
    selectors = {each: Selector.of(each.selector) for each in tree.entries}
    for loser in losers:
        old, new = _ahead_of(loser, tree.entries, ranks)
        for taker in new:
            mine, theirs = selectors[taker], selectors[loser]
            meter.charge(10 * len(old), taker)
            if taker.target:
                was_taken = any(each.site == taker.site for each in old)
            else:
                was_taken = any(selectors[each].covers(mine) for each in old if each.rank)
            if was_taken or not mine.overlaps(theirs):
                continue
            if lost := _lost(had[loser.name], has[taker.site], taker.target):
                is_sure = not taker.target and (mine.covers(theirs) or theirs.covers(mine))
                yield Takeover(taker, loser, lost, is_sure)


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


def _lost(old: list[Installed], new: list[Installed], target: str | None) -> list[str]:
    """The services with a part that does not go on under the same names."""

    def names(each: Installed) -> tuple[str, str, str]:
        name = _CLUSTER_NAME.sub(lambda _: target or "*", each.name)
        return name, each.namespace, each.release

    meter.charge(4 * (len(old) + len(new)))
    staying = set(map(names, new))
    return list(dict.fromkeys(each.service for each in old if names(each) not in staying))
