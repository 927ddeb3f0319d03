"""Read `groups` and `clusters`: which clusters there are, and what each belongs to."""

from collections import Counter
from collections.abc import Iterable

from gitopsmith.base import meter
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.nodes import map_at, place_of, text_at
from gitopsmith.base.yaml.write import flow
from gitopsmith.kube.selector import Selector, can_match
from gitopsmith.problems.problem import Problems, suggest
from gitopsmith.spec.format import Format
from gitopsmith.spec.model import Cluster, Entry, Group, Project
from gitopsmith.spec.names import LABEL_VALUE
from gitopsmith.spec.services import scalars_in


class ClusterReader:
    """Reads the groups, and then the clusters, each from its entry and its checked data."""

    def __init__(
        self, format: Format, installations: dict[str, Project], problems: Problems
    ) -> None:
        self._format, self._installations, self._problems = format, installations, problems
        self._groups: dict[str, Group] = {}
        self._selectors_so_far: Counter[Project] = Counter()

    def groups(self, entries: Iterable[tuple[Entry, Map]]) -> dict[str, Group]:
        self._groups = {entry.name: self._group(entry, data) for entry, data in entries}
        return self._groups

    def clusters(self, entries: Iterable[tuple[Entry, Map]]) -> dict[str, Cluster]:
        clusters = {entry.name: self._cluster(entry, data) for entry, data in entries}
        for cluster in clusters.values():
            self._check_yielding(cluster, clusters)
        return clusters

    def _group(self, entry: Entry, data: Map) -> Group:
        self._check_installation(entry)
        if "selector" not in map_at(entry.node):
            return Group(**vars(entry), selector=None)
        selector = Selector.of(data.get("selector"))
        if self._check_selector(entry, data) and not can_match([selector]):
            message = f"no labels can match the selector of {entry.name}"
            help = "a cluster must meet all of its conditions: remove one that contradicts another"
            self._problems.error(message, place_of(entry.node, "selector"), help)
        if "installation" in data:
            message = "a label cannot choose a cluster's installation"
            help = "set it on the cluster entry, or on a group without a selector"
            self._problems.error(message, place_of(entry.node, "installation"), help)
        return Group(**vars(entry), selector=selector)

    def _cluster(self, entry: Entry, data: Map) -> Cluster:
        selector = data.get("selector")
        if "selector" in map_at(entry.node):
            self._check_selector(entry, data)
        target = None if selector is not None else data.get("target", entry.name)
        groups = self._listed_groups(entry, is_selector=target is None)
        highest_first = [entry, *(self._groups[name] for name in reversed(groups))]
        project = self._project_of(highest_first)
        if target and project.target_label and not LABEL_VALUE.accepts(target):
            message = f"{target} cannot be a value of the label {project.target_label}"
            place = (entry.node.get("target") or entry.key).place
            self._problems.error(message, place, LABEL_VALUE.rule)
        if not target:
            self._selectors_so_far[project] += 1
        engine = self._format.engines[project.engine]
        return Cluster(
            **vars(entry),
            groups=groups,
            kubernetes=_first_text(highest_first, "kubernetes"),
            target=target,
            selector=selector,
            rank=0 if target else self._selectors_so_far[project],
            workspace=engine.workspace(project.engine_options, target, data.get("workspace")),
            project=project,
            label_groups={} if target else self._label_groups(Selector.of(selector)),
        )

    def _listed_groups(self, entry: Entry, is_selector: bool) -> tuple[str, ...]:
        groups: dict[str, None] = {}
        for node in scalars_in(entry.node.get("groups")):
            if node.text not in self._groups:
                help = suggest(node.text, self._groups) or "define it under `groups` or `clusters`"
                self._problems.error(f"{node.text} is not a group", node.place, help)
            elif is_selector and self._groups[node.text].selector:
                message = f"a selector entry cannot list {node.text}, which goes by labels"
                help = "remove it here: each cluster whose labels match is in that group"
                self._problems.error(message, node.place, help)
            else:
                groups[node.text] = None
        return tuple(groups)

    def _label_groups(self, selector: Selector) -> dict[str, Group]:
        """The label groups that can hold a cluster which a selector matches."""
        meter.charge(len(self._groups) // 8)
        return {
            name: group
            for name, group in self._groups.items()
            if group.selector and group.selector.overlaps(selector)
        }

    def _project_of(self, highest_first: list[Entry]) -> Project:
        """The installation of a cluster entry, which comes first among its layers."""
        entry = highest_first[0]
        self._check_installation(entry)
        name = _first_text(highest_first, "installation")
        if not name and "" not in self._installations and not entry.flawed:
            help = (
                f"give it or one of its groups an `installation`: {', '.join(self._installations)}"
            )
            self._problems.error(f"{entry.name} is in no installation", entry.place, help)
        return self._installations.get(name) or next(iter(self._installations.values()))

    def _check_installation(self, entry: Entry) -> None:
        node = entry.node.get("installation")
        if node and node.text and node.text not in self._installations:
            help = suggest(node.text, filter(None, self._installations))
            help = help or "define it under `installations`"
            self._problems.error(f"{node.text} is not an installation", node.place, help)

    def _check_selector(self, entry: Entry, data: Map) -> bool:
        """Report what is wrong with an entry's selector, and give whether its terms are valid."""
        node = entry.node.data["selector"]
        if "target" in data:
            self._problems.error("a cluster has `target` or `selector`, not both", node.place)
        if node.data is None:
            self._problems.error("this selector is empty", node.place, "write {} to match all")
        for key, value in map_at(node, "matchLabels").items():
            if value.data is None:
                self._problems.error(f"the label {key} has no value", value.place, 'write ""')
        is_valid = True
        for term in data.get("selector", {}).get("matchExpressions", ()):
            if bool(term.get("values")) != (term["operator"] in ("In", "NotIn")):
                help = "In and NotIn need values; Exists and DoesNotExist take none"
                self._problems.error(f"{flow(term)} is not a valid requirement", node.place, help)
                is_valid = False
        return is_valid

    def _check_yielding(self, entry: Cluster, clusters: dict[str, Cluster]) -> None:
        for node in scalars_in(entry.node.get("yieldsTo")):
            rival = clusters.get(node.text)
            if rival is None:
                help = suggest(node.text, clusters)
                self._problems.error(f"{node.text} is not a cluster", node.place, help)
            elif not rival.outranks(entry):
                message = f"{rival.name} takes no cluster from {entry.name}"
                help = "of two selector entries, the earlier gets the clusters that match both"
                self._problems.error(message, node.place, help)


def _first_text(entries: list[Entry], key: str) -> str:
    return next(filter(None, (text_at(entry.node, key) for entry in entries)), "")
