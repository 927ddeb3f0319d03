"""What a target deployment must take from its source to run the same versions."""

import re
from collections.abc import Iterator, Sequence

from gitopsmith.analysis.versions.gaps import is_other_release
from gitopsmith.analysis.versions.running import CHART_VERSION_KEYS, versions
from gitopsmith.analysis.versions.slots import version_at
from gitopsmith.base.place import Place
from gitopsmith.commands.edit.patch import ABSENT, child
from gitopsmith.commands.edit.value_edit import plain, value_at
from gitopsmith.kube.image import image_name, is_image_version, item_name, names_an_image
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems, error
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import LocalChart
from gitopsmith.resolve.pins import as_committed
from gitopsmith.resolve.plan import chart_form
from gitopsmith.resolve.value import LIVE, Value
from gitopsmith.spec.model import Spec
from gitopsmith.spec.references import KeyPath

Versions = dict[KeyPath, object]
BY_HAND = "make the change by hand"
STAYS = "stays"  # the kind of a warning that names what cannot be moved


class ReleaseOrigin:
    """Where versions come from: other clusters or, with a `revision`, that commit."""

    def __init__(self, spec: Spec, warnings: Problems, revision: str = "") -> None:
        self._spec, self.warnings, self.revision = spec, warnings, revision
        self._committed: dict[str, LocalChart] = {}

    def name_of(self, source: Deployment) -> str:
        return self.revision[:8] or source.cluster.name

    def pinned(self, chart: LocalChart, place: Place) -> LocalChart:
        """A source's chart, with a ref by which a target can have it."""
        if chart.ref:
            return chart
        if chart.path not in self._committed:
            found = as_committed(self._spec, chart.path, self.revision or "HEAD", place)
            self._committed[chart.path] = found
            if found.files != chart.files and not self.revision:
                message = f"{chart.path} has changes that are not committed, and those stay behind"
                help = "commit and push them, and then promote again"
                self.warnings.add(Problem(message, place, help, "warning", STAYS))
        return self._committed[chart.path]

    def leave(self, what: object, target: Deployment, place: Place, reason: str, help: str) -> None:
        problem = Problem(f"{what} stays: {reason}", place, help, "warning", STAYS)
        self.warnings.add(problem, **target.on)


class VersionComparison:
    """Pairs the chart and values of a source, which are `new`, with its target's `old` ones."""

    def __init__(self, source: Deployment, target: Deployment, origin: ReleaseOrigin) -> None:
        self._source, self._target, self._origin = source, target, origin
        self._source_name = origin.name_of(source)
        self._wanted: Versions = {}

    def wanted(self, keys: Sequence[KeyPath]) -> Versions:
        """By the target's own paths. ABSENT stands for a key that must go."""
        self._chart()
        self._images(self._source.values, self._target.values, ("values",))
        for path in keys:
            if new := value_at(self._source, path):
                self._whole(new, value_at(self._target, path), path)
        return self._wanted

    def _chart(self) -> None:
        new, old = self._source.settings.chart or {}, self._target.settings.chart or {}
        ours, theirs = self._source.settings.local_chart, self._target.settings.local_chart
        if ours and theirs:
            self._local_chart(ours, theirs)
            return
        # The repo may be each environment's own mirror.
        is_same = chart_form(new) == chart_form(old) and new.get("name") == old.get("name")
        for key in CHART_VERSION_KEYS:
            if key in new and is_same and key != "url":
                self._wanted[KeyPath(("chart", key))] = new[key]
            elif new.get(key) != old.get(key) or (key in new and not is_same):
                self._leave_chart()

    def _local_chart(self, new: LocalChart, old: LocalChart) -> None:
        if new.path != old.path:
            if new.files != old.files:
                self._leave_chart()
        elif new.ref or old.ref or (self._origin.revision and is_other_release(new, old)):
            if new.files != old.files:
                new = self._origin.pinned(new, self._target.settings.value.at("chart").place)
            if new.files != old.files or (new.ref and not old.ref):
                self._wanted[KeyPath(("chart", "ref"))] = new.ref

    def _leave_chart(self) -> None:
        chart = self._target.settings.value.at("chart")
        self._leave(["chart"], chart, f"{self._source_name} has another one")

    def _images(self, new: Value | None, old: Value | None, path: tuple[str, ...]) -> None:
        if not (new and old) and names_an_image(new or old):
            return  # an image that only one side runs belongs to that environment
        if old and _are_other_images(new, old):
            self._leave(path, old, f"{self._source_name} runs another image")
            return
        if old and not new and self._origin.revision and _holds_only_versions(old, path):
            self._wanted[KeyPath(path)] = ABSENT  # or an empty map would be left
            return
        for step, new_item, old_item in _pairs(new, old):
            item_path = KeyPath((*path, step))
            if (either := new_item or old_item) and isinstance(either.data, dict | list):
                self._images(new_item, old_item, item_path)
            else:
                self._scalar(new_item, old_item, item_path, parents=(new, old))

    def _scalar(
        self, new: Value | None, old: Value | None, path: KeyPath, parents: Sequence[Value | None]
    ) -> None:
        new_image, old_image = version_at(path, new, parents), version_at(path, old, parents)
        if not (new_image and old_image):
            return
        if not new_image.name:
            self._lone_version(new, old, path, new_parent=parents[0])
        elif new and old and new_image.version != old_image.version:
            if new_image.short_name != old_image.short_name:
                self._leave(path, old, f"{self._source_name} runs another image")
            elif self._source_name in new_image.version and self._is_of_its_cluster(new):
                self._leave(path, new, f"it is made from the name or labels of {self._source_name}")
            else:
                self._wanted[path] = old_image.name + new_image.version

    def _lone_version(
        self, new: Value | None, old: Value | None, path: KeyPath, new_parent: Value | None
    ) -> None:
        """Move a tag or a digest that has a key of its own."""
        if new and self._is_of_its_cluster(new) and not self._origin.revision:
            self._leave(path, new, f"it is made from the name or labels of {self._source_name}")
        elif new:
            self._wanted[path] = new.plain()
        elif old and old.data:
            # An old digest would outrank the new tag, and a past without a tag ran the default.
            if child(new_parent, "tag") or child(new_parent, "digest") or self._origin.revision:
                self._wanted[path] = ABSENT
            else:
                self._leave(path, old, f"{self._source_name} does not set it")

    def _whole(self, new: Value | None, old: Value | None, path: KeyPath) -> None:
        if new and old and isinstance(new.data, dict) and isinstance(old.data, dict):
            for step, ours, theirs in _pairs(new, old):
                self._whole(ours, theirs, KeyPath((*path, step)))
        elif new and new.varies_by & LIVE:
            raise error(f"{path} holds a live value", new.place, "copy it by hand")
        elif not any(path[:depth] in self._wanted for depth in range(1, len(path))):
            inside = [each for each in self._wanted if each[: len(path)] == path]
            for each in inside:
                del self._wanted[each]
            self._wanted[path] = plain(new)

    def _is_of_its_cluster(self, value: Value) -> bool:
        own = value.layer.kind == "cluster" and value.layer.name == self._source.cluster.name
        return own or any(map(self._is_of_its_cluster, value.sources))

    def _leave(self, path: Sequence[str], value: Value, reason: str) -> None:
        help = "use `gitopsmith set` if it should change"
        self._origin.leave(KeyPath(path), self._target, value.place, reason, help)


def disagreement(
    source: Deployment, other: Deployment, target: Deployment, what: object
) -> GitopsmithError:
    if source.service is not other.service:
        message = f"{source.service.name} and {other.service.name} differ in {what}"
        return error(f"{message}, so {target.service.name} has none to follow", help=BY_HAND)
    names = f"{source.cluster.name} and {other.cluster.name}"
    message = f"{names} differ in {what} of {target.service.name}"
    return error(message, help="name one of them with --from")


def distinct(sources: list[Deployment], keys: Sequence[KeyPath] = ()) -> list[Deployment]:
    """One source for each set of versions and `keys`, so that only that one need be compared."""

    def offer(source: Deployment) -> str:
        chart = {key: text for key, text in (source.settings.chart or {}).items() if key != "repo"}
        slots = [
            (slot.label, slot.image.short_name, slot.version, slot.value is None)
            for slot in versions(source)
        ]
        return repr((chart, slots, [plain(value_at(source, path)) for path in keys]))

    return list({offer(source): source for source in sources}.values())


def _are_other_images(one: Value | None, other: Value) -> bool:
    """`api-staging` and `api` may well be one image, in each environment's own repository."""
    if not (child(one, "repository") and child(other, "repository")):
        return False
    first, second = (set(re.findall("[a-z0-9]+", image_name(each))) for each in (one, other))
    return bool(first and second and first.isdisjoint(second))


def _holds_only_versions(value: Value, path: tuple[str, ...]) -> bool:
    return all(is_image_version(at, []) for at, _ in value.leaves(path))


def _pairs(
    new: Value | None, old: Value | None
) -> Iterator[tuple[str, Value | None, Value | None]]:
    """The entries of two maps, or the items that two lists have in common, by name or by place."""
    ours = new.data if new else {}
    theirs = old.data if old else {}
    if isinstance(ours, dict) and isinstance(theirs, dict):
        yield from ((key, ours.get(key), theirs.get(key)) for key in ours | theirs)
    elif isinstance(ours, list) and isinstance(theirs, list):
        named = {item_name(item) or index: item for index, item in enumerate(ours)}
        for index, item in enumerate(theirs):
            if counterpart := named.get(item_name(item) or index):
                yield str(index), counterpart, item
