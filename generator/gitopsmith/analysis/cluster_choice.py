"""What `--cluster` stands for: a cluster entry, a variant, a group or a stage."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from gitopsmith.base.yaml.nodes import map_at
from gitopsmith.kube.selector import Selector, can_match
from gitopsmith.problems.problem import GitopsmithError, error, suggest
from gitopsmith.spec.model import Cluster, Spec, layer_name, names_in
from gitopsmith.spec.variants import completed, named_variant, selectors_of


class EntryShare(NamedTuple):
    """Some clusters of one entry: those that have a variant's labels, and match no `excluded`."""

    variant: Cluster
    excluded: tuple[Selector, ...] = ()


@dataclass(frozen=True)
class ClusterChoice:
    """The clusters that a user has named.

    An entry stands for all its clusters, whatever their labels, even if it is also a stage.
    A variant such as `shops+pi` stands for those that are in just its label groups.
    """

    typed: str | None  # None for all
    shares: dict[Cluster, EntryShare]  # by entry
    named: Cluster | None = None  # the entry or the variant, unless a group was named
    is_exact: bool = False  # its clusters all get the same

    @classmethod
    def exactly(cls, variant: Cluster) -> ClusterChoice:
        """The clusters that are in just a variant's label groups: for an entry, in none."""
        return cls(variant.name, {variant.entry: EntryShare(variant)}, variant, is_exact=True)

    def meets(self, variant: Cluster, outside: Collection[str] = ()) -> bool:
        """Whether a chosen cluster can be in a variant's label groups, and in none `outside`."""
        entry = variant.entry
        if (share := self.shares.get(entry)) is None:
            return False
        if not entry.label_groups:
            return True
        if self.is_exact:
            groups = set(completed(share.variant).chosen)
            return groups.issuperset(variant.chosen) and groups.isdisjoint(outside)
        required = [share.variant.labels_asked, variant.labels_asked]
        return can_match(required, [*share.excluded, *selectors_of(entry, outside)])

    def narrowed(self, variant: Cluster) -> Cluster:
        """The variant that names the chosen clusters among those of a variant that it `meets`."""
        chosen = self.shares[variant.entry].variant
        if self.is_exact or not variant.chosen:
            return chosen
        return chosen.variant([*chosen.chosen, *variant.chosen])


def choose_clusters(spec: Spec, typed: str | None) -> ClusterChoice:
    """The clusters that a text names, or all for None. A name that leads to none is an error."""
    if typed is None:
        return ClusterChoice(None, {entry: EntryShare(entry) for entry in spec.entries.values()})
    if not typed:
        raise error("--cluster is empty", help="name a cluster, a stage or a group")
    layer = layer_name(typed)
    if entry := spec.entries.get(layer):
        return ClusterChoice(typed, {entry: EntryShare(entry)}, entry, not entry.label_groups)
    for name in names_in(layer):
        if name not in spec.groups and name not in spec.entries:
            raise _unknown(spec, name)
    variant = named_variant(spec, typed)
    if stage := stage_choices(spec).get(layer):
        return ClusterChoice(typed, stage.shares, variant)
    if variant:
        return ClusterChoice.exactly(variant)
    if shares := _shares_in(spec, layer, []):
        return ClusterChoice(typed, shares)
    group = spec.groups.get(layer)
    raise error(f"no cluster is in the group {layer}", group.place if group else None)


@lru_cache(maxsize=4)
def stage_choices(spec: Spec) -> dict[str, ClusterChoice]:
    """The clusters of each stage that has any, in order. Those in none come last, under ""."""
    choices = {}
    for index, layer in enumerate([*spec.stage_layers, ""]):
        # A cluster belongs to the first stage that holds it.
        if shares := _shares_in(spec, layer, spec.stage_layers[:index]):
            choices[layer] = ClusterChoice(layer, shares)
    return choices


def variant_named(spec: Spec, name: str) -> Cluster | None:
    """The entry or variant of a name that we have made, even if no service tells it apart."""
    entry_name, *groups = names_in(name)
    entry = spec.entries.get(entry_name)
    return entry.variant(groups) if entry else None


def _shares_in(spec: Spec, layer: str, earlier_layers: list[str]) -> dict[Cluster, EntryShare]:
    shares = (_share_of(entry, layer, earlier_layers) for entry in spec.entries.values())
    return {share.variant.entry: share for share in shares if share}


def _share_of(entry: Cluster, layer: str, earlier_layers: list[str]) -> EntryShare | None:
    """The clusters of an entry that are in a layer, and in none of some others."""
    variant = _variant_in(entry, layer) if layer else entry
    taken = list(filter(None, (_variant_in(entry, earlier) for earlier in earlier_layers)))
    if variant is None or entry in taken:
        return None
    excluded = tuple(other.labels_asked for other in taken)
    if entry.label_groups and not can_match([variant.labels_asked], excluded):
        return None
    return EntryShare(variant, excluded)


def _variant_in(entry: Cluster, layer: str) -> Cluster | None:
    """The widest variant of an entry that is in a layer. None if no label can put one there."""
    variant = entry.variant(names_in(layer)) if entry.label_groups else entry
    return variant if variant.is_in(layer) else None


def _unknown(spec: Spec, name: str) -> GitopsmithError:
    if name in map_at(spec.node, "clusters"):  # the spec is narrowed to one installation
        return error(f"{name} is not in the installation {spec.project.installation}")
    help = suggest(name, [*spec.entries, *spec.groups])
    return error(f"{name or 'nothing'} is not a cluster, a group or a stage", help=help)
