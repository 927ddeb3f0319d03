"""The losses that were accepted with --allow-removal, each for the clusters that had it then."""

from collections.abc import Iterable, Iterator

from gitopsmith.analysis.reach import GroupCondition, Reach, simplified
from gitopsmith.engines.coverage import without
from gitopsmith.kube.selector import Selector
from gitopsmith.output.lock import labels_in, labels_text

_IF = " if "  # in a key, before the labels of the clusters that it is limited to


class Consent:
    """What some keys of records accept."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._conditions: dict[str, list[GroupCondition]] = {}
        for key in keys:
            loss, _, text = key.partition(_IF)
            if labels := labels_in(text) if text else Selector():
                self._conditions.setdefault(loss, []).append(
                    GroupCondition("", labels, is_inside=True)
                )

    def covers(self, loss: str, reach: Reach) -> bool:
        """Whether the loss with a key was accepted for all of some clusters."""
        accepted = [Reach(reach.entry, (labels,)) for labels in self._conditions.get(loss, ())]
        return reach.lies_within(accepted)


def keys_for(loss: str, reaches: list[Reach]) -> Iterator[str]:
    """The keys that accept a loss for some clusters of one entry, and for no others."""
    for reach in simplified(reaches):
        inside = Selector.all_of(reach.selectors(is_inside=True))
        for labels in without(inside, reach.selectors(is_inside=False), reach.entry.labels_asked):
            yield f"{loss}{_IF}{labels_text(labels)}" if labels.requirements else loss
