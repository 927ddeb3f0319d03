"""One real cluster of a selector entry, and its live values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from gitopsmith.engines.addresses import is_required
from gitopsmith.engines.parts import PLAIN_PARTS, objects_of
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import Problem, error
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.value import LIVE, Live, LiveField, live_fields_in
from gitopsmith.spec.model import Cluster, Spec


@dataclass(frozen=True)
class LiveValues:
    """What a real cluster gives to live values. With no `name`, live.name stays a placeholder."""

    name: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    otherwise: str = ""  # for a key that it lacks, if the reference has no default

    def fill(self, data: object) -> object:
        return "".join(map(self._text, data.parts)) if isinstance(data, Live) else data

    def _text(self, part: str | LiveField) -> str:
        if isinstance(part, str):
            return part
        if part.field == "name":
            return self.name or str(part)
        fallback = self.otherwise if is_required(part) else part.default
        return self.map_for(part).get(part.key, fallback or "")

    def map_for(self, live: LiveField) -> Mapping[str, str]:
        """The labels or the annotations, whichever the field reads."""
        return self.labels if live.field == "labels" else self.annotations


def stand_in(entry: Cluster) -> LiveValues | None:
    """A made-up cluster of a selector entry, since a placeholder is no valid name or label."""
    if entry.selector is None:
        return None
    return LiveValues("example", entry.selector.get("matchLabels", {}), {}, "example")


def live_cluster(
    spec: Spec,
    entry: Cluster,
    name: str | None,
    labels: dict[str, str],
    annotations: dict[str, str],
) -> LiveValues | None:
    """The cluster that a user describes, which must be one that belongs to the entry."""
    if name is None and not labels and not annotations:
        return None
    if entry.selector is None:
        help = "--name, --label and --annotation describe a cluster of a `selector` entry"
        raise error(f"{entry.name} has no live values", help=help)
    labels = entry.selector.get("matchLabels", {}) | labels
    for requirement in Selector.of(entry.selector).requirements:
        if not requirement.holds(labels.get(requirement.key)):
            message = f"a cluster with these labels is not one of {entry.name}"
            raise error(message, entry.place, f"its selector requires {requirement}")
    known_as = {name, labels.get(spec.project.target_label or "")}
    for rival in spec.outranking(entry):
        is_selected = not rival.target and Selector.of(rival.selector).matches(labels)
        if is_selected or (rival.target and rival.target in known_as):
            message = f"this cluster belongs to {rival.name}, so it gets nothing from {entry.name}"
            raise error(message, rival.place, f"render it with --cluster {rival.name}")
    return LiveValues(name, labels, annotations)


def unfilled(deployment: Deployment, live: LiveValues | None) -> Iterator[Problem]:
    """A warning for each live value that stays a placeholder, and an error for each that fails."""
    values = [manifest.body for kind in PLAIN_PARTS for manifest in objects_of(deployment, kind)]
    if deployment.settings.chart:
        values.insert(0, deployment.values)
    with_live_fields = [value for value in values if value.varies_by & LIVE]
    for value in with_live_fields:
        for unknown, leaf in live_fields_in(value):
            if live is None or (unknown.field == "name" and not live.name):
                help = "describe a cluster with --name, --label and --annotation"
                yield Problem(f"{unknown} stays a placeholder", None, help, "warning")
            elif is_required(unknown) and unknown.key not in live.map_for(unknown):
                noun = unknown.field.removesuffix("s")
                message = f"this cluster lacks the {noun} {unknown.key}, so the engine would fail"
                help = f"pass --{noun} {unknown.key}=VALUE, or give the reference a `default`"
                yield Problem(message, leaf.place, help)
