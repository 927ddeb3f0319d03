"""What a target deployment must take from its source to run the same versions."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from gitopsmith.analysis.versions.gaps import is_other_release
from gitopsmith.analysis.versions.slots import (
    CHART_VERSION_KEYS,
    engine_parameters,
    version_at,
    versions,
)
from gitopsmith.base.place import Place
from gitopsmith.commands.edit.draft import ALLOW_PARTIAL, Draft
from gitopsmith.commands.edit.patching import ABSENT, BY_HAND, child, plain
from gitopsmith.commands.edit.value_edit import value_at
from gitopsmith.kube.image import image_name, is_image_version, item_name, names_an_image
from gitopsmith.problems.problem import GitopsmithError, Problem, error
from gitopsmith.resolve.charts import chart_form
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.folders import LocalChart
from gitopsmith.resolve.pins import as_committed
from gitopsmith.resolve.value import LIVE, Value
from gitopsmith.spec.references import KeyPath

Versions = dict[KeyPath, object]
STAYS = "stays"  # the kind of a warning that names what cannot be moved


@dataclass
class Rollout:
    """Where the versions of one `promote` or `rollback` come from, and where they go."""

    draft: Draft
    goal: str  # the group or the cluster in whose override they go
    revision: str = ""  # the commit that they come from; empty if they come from other clusters
    keys: Sequence[KeyPath] = ()  # to be copied besides the versions
    installation: str | None = None  # the only one that may change
    _committed: dict[str, LocalChart] = field(default_factory=dict)

    def covers(self, deployment: Deployment) -> bool:
        """Whether a deployment is of an installation that may change."""
        return self.installation in (None, deployment.cluster.project.installation)

    def name_of(self, source: Deployment) -> str:
        """What a message calls a source: its commit, or else its cluster."""
        return self.revision[:8] or source.cluster.name

    def pinned(self, chart: LocalChart, place: Place) -> LocalChart:
        """A source's chart, with a ref by which a target can have it."""
        if chart.ref:
            return chart
        if chart.path not in self._committed:
            spec = self.draft.before.spec
            committed = as_committed(spec, chart.path, self.revision or "HEAD", place)
            self._committed[chart.path] = committed
            if committed.files != chart.files and not self.revision:
                message = f"{chart.path} has changes that are not committed, and those stay behind"
                help = "commit and push them, and then promote again"
                self.draft.warnings.add(Problem(message, place, help, "warning", STAYS))
        return self._committed[chart.path]

    def leave(self, what: object, target: Deployment, place: Place, reason: str, help: str) -> None:
        """Warn that something of a target differs from its source, and cannot be moved."""
        problem = Problem(f"{what} stays: {reason}", place, help, "warning", STAYS)
        self.draft.warnings.add(problem, **target.on)

    @property
    def leftovers(self) -> list[Problem]:
        """The warnings that each name a version that differs and cannot move."""
        return [warning for warning in self.draft.warnings if warning.kind == STAYS]

    def refuse_leftovers(self, is_allowed: bool) -> None:
        """Raise if a version differs and cannot move, unless a partial release `is_allowed`."""
        if is_allowed or not self.leftovers:
            return
        if self.draft.files:
            message = f"{self.goal} would get only some of the versions"
            help = "mend that, or add --allow-partial to move the others"
        else:
            message = f"nothing can move, though {self.goal} differs"
            help = f"mend that; {ALLOW_PARTIAL}"
        errors = [replace(leftover, severity="error") for leftover in self.leftovers]
        raise GitopsmithError(*errors, Problem(message, help=help))


class VersionComparison:
    """Pairs the chart and values of a source, which are `new`, with its target's `old` ones."""

    def __init__(self, source: Deployment, target: Deployment, rollout: Rollout) -> None:
        self._source, self._target = source, target
        self._rollout = rollout
        self._source_name = rollout.name_of(source)
        self._wanted: Versions = {}

    def wanted(self, parts: Collection[str]) -> Versions:
        """What the target should have of its "chart", its "values" or both, by its own paths.

        ABSENT stands for a key that must go.
        """
        if "chart" in parts:
            self._compare_charts()
        if "values" in parts:
            self._compare_images(self._source.values, self._target.values, ("values",))
        for path in self._rollout.keys:
            part = "chart" if path[0] == "chart" else "values"
            if part in parts and (new := value_at(self._source, path)):
                self._copy_whole(new, value_at(self._target, path), path)
        return self._wanted

    def _compare_charts(self) -> None:
        source, target = self._source.settings, self._target.settings
        if source.local_chart and target.local_chart:
            self._compare_local_charts(source.local_chart, target.local_chart)
            return
        new, old = source.chart or {}, target.chart or {}
        # The repo may be each environment's own mirror.
        is_same = chart_form(new) == chart_form(old) and new.get("name") == old.get("name")
        for key in CHART_VERSION_KEYS:
            if key in new and is_same and key != "url":
                self._wanted[KeyPath(("chart", key))] = new[key]
            elif new.get(key) != old.get(key) or (key in new and not is_same):
                self._leave_chart()

    def _compare_local_charts(self, new: LocalChart, old: LocalChart) -> None:
        """Want a ref for a chart of this repo, if one side is pinned or the past ran another."""
        if new.path != old.path:
            if new.files != old.files:
                self._leave_chart()
        elif new.ref or old.ref or (self._rollout.revision and is_other_release(new, old)):
            if new.files != old.files:
                new = self._rollout.pinned(new, self._target.settings.value.at("chart").place)
            if new.files != old.files or (new.ref and not old.ref):
                self._wanted[KeyPath(("chart", "ref"))] = new.ref

    def _leave_chart(self) -> None:
        chart = self._target.settings.value.at("chart")
        self._leave(["chart"], chart, f"{self._source_name} has another one")

    def _compare_images(self, new: Value | None, old: Value | None, path: tuple[str, ...]) -> None:
        """Walk two maps or lists of values in step, and compare each image version in them."""
        if not (new and old) and names_an_image(new or old):
            return  # an image that only one side runs belongs to that environment
        if old and _are_other_images(new, old):
            self._leave(path, old, f"{self._source_name} runs another image")
            return
        if old and not new and self._rollout.revision and _holds_only_versions(old, path):
            self._wanted[KeyPath(path)] = ABSENT  # or an empty map would be left
            return
        for step, new_item, old_item in _paired_children(new, old):
            item_path = KeyPath((*path, step))
            if (either := new_item or old_item) and isinstance(either.data, dict | list):
                self._compare_images(new_item, old_item, item_path)
            else:
                self._compare_scalars(new_item, old_item, item_path, parents=(new, old))

    def _compare_scalars(
        self, new: Value | None, old: Value | None, path: KeyPath, parents: Sequence[Value | None]
    ) -> None:
        new_image, old_image = version_at(path, new, parents), version_at(path, old, parents)
        if not (new_image and old_image):
            return
        if not new_image.name:
            self._compare_lone_versions(new, old, path, new_parent=parents[0])
        elif new and old and new_image.version != old_image.version:
            if new_image.short_name != old_image.short_name:
                self._leave(path, old, f"{self._source_name} runs another image")
            elif self._source_name.partition("+")[
                0
            ] in new_image.version and self._comes_from_source_cluster(new):
                self._leave(path, new, f"it is made from the name or labels of {self._source_name}")
            else:
                self._wanted[path] = old_image.name + new_image.version

    def _compare_lone_versions(
        self, new: Value | None, old: Value | None, path: KeyPath, new_parent: Value | None
    ) -> None:
        """Compare a tag or a digest that has a key of its own."""
        if new and self._comes_from_source_cluster(new) and not self._rollout.revision:
            self._leave(path, new, f"it is made from the name or labels of {self._source_name}")
        elif new:
            self._wanted[path] = new.plain()
        elif old and old.data:
            # An old digest would outrank the new tag, and a past without a tag ran the default.
            if child(new_parent, "tag") or child(new_parent, "digest") or self._rollout.revision:
                self._wanted[path] = ABSENT
            else:
                self._leave(path, old, f"{self._source_name} does not set it")

    def _copy_whole(self, new: Value | None, old: Value | None, path: KeyPath) -> None:
        """Want all that the source has at a path, in place of any versions that lie within it."""
        if new and old and isinstance(new.data, dict) and isinstance(old.data, dict):
            for step, new_item, old_item in _paired_children(new, old):
                self._copy_whole(new_item, old_item, KeyPath((*path, step)))
        elif new and new.varies_by & LIVE:
            raise error(f"{path} holds a live value", new.place, "copy it by hand")
        elif not any(path[:depth] in self._wanted for depth in range(1, len(path))):
            for inner_path in [key for key in self._wanted if key[: len(path)] == path]:
                del self._wanted[inner_path]
            self._wanted[path] = plain(new)

    def _comes_from_source_cluster(self, value: Value) -> bool:
        if value.layer.kind == "cluster" and value.layer.name == self._source.cluster.entry.name:
            return True
        return any(map(self._comes_from_source_cluster, value.sources))

    def _leave(self, path: Sequence[str], value: Value, reason: str) -> None:
        help = "use `gitopsmith set` if it should change"
        self._rollout.leave(KeyPath(path), self._target, value.place, reason, help)


def in_installation(estate: Estate, goal: str, clusters: list[str], name: str | None) -> list[str]:
    """Those of the goal's clusters that `--installation` leaves. Raises if it leaves none."""
    known = estate.within(name).clusters
    if not (narrowed := [cluster for cluster in clusters if cluster in known]):
        raise error(f"{goal} has no cluster in the installation {name}")
    return narrowed


def disagreement(
    source: Deployment, other: Deployment, target: Deployment, what: object
) -> GitopsmithError:
    if source.service is not other.service:
        message = f"{source.service.name} and {other.service.name} differ in {what}"
        return error(f"{message}, so {target.service.name} has none to follow", help=BY_HAND)
    names = f"{source.cluster.name} and {other.cluster.name}"
    message = f"{names} differ in {what} of {target.service.name}"
    return error(message, help="name one of them with --from")


def distinct_sources(sources: list[Deployment], keys: Sequence[KeyPath] = ()) -> list[Deployment]:
    """One source for each set of versions and `keys`, so that only that one need be compared."""

    def fingerprint(source: Deployment) -> str:
        chart = {key: text for key, text in (source.settings.chart or {}).items() if key != "repo"}
        slots = [
            (slot.label, slot.image.short_name, slot.version, slot.value is None)
            for slot in versions(source)
        ]
        # An engine's parameter hides a version in the values, which is promoted all the same.
        hidden = engine_parameters(source.settings) and source.values.plain()
        return repr((chart, slots, hidden, [plain(value_at(source, path)) for path in keys]))

    distinct = {}
    for source in sources:
        key = fingerprint(source)
        if key not in distinct or not source.cluster.chosen:  # the plainest variant names the rest
            distinct[key] = source
    return list(distinct.values())


def _are_other_images(one: Value | None, other: Value) -> bool:
    """Whether two maps name images with no word in common. `api-staging` may well be `api`."""
    if not (child(one, "repository") and child(other, "repository")):
        return False
    first, second = (set(re.findall("[a-z0-9]+", image_name(side))) for side in (one, other))
    return bool(first and second and first.isdisjoint(second))


def _holds_only_versions(value: Value, path: tuple[str, ...]) -> bool:
    return all(is_image_version(leaf_path, []) for leaf_path, _ in value.leaves(path))


def _paired_children(
    new: Value | None, old: Value | None
) -> Iterator[tuple[str, Value | None, Value | None]]:
    """The entries of two maps, or the items that two lists have in common, by name or by place."""
    new_data = new.data if new else {}
    old_data = old.data if old else {}
    if isinstance(new_data, dict) and isinstance(old_data, dict):
        yield from ((key, new_data.get(key), old_data.get(key)) for key in new_data | old_data)
    elif isinstance(new_data, list) and isinstance(old_data, list):
        named = {item_name(item) or index: item for index, item in enumerate(new_data)}
        for index, item in enumerate(old_data):
            if counterpart := named.get(item_name(item) or index):
                yield str(index), counterpart, item
