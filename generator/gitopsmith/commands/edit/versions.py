"""What one deployment must take from another to run the same versions."""

import re
from collections.abc import Iterator, Sequence

from gitopsmith.analysis.versions.images import image_name, item_name, split_image
from gitopsmith.analysis.versions.object_images import uses_of
from gitopsmith.analysis.versions.running import is_other_release
from gitopsmith.base.place import Place
from gitopsmith.commands.edit.keys import plain, value_at
from gitopsmith.commands.edit.patch import ABSENT, child, descend
from gitopsmith.commands.edit.pinning import as_committed
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems, error
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import LocalChart
from gitopsmith.resolve.images import is_image_version, names_an_image
from gitopsmith.resolve.plan import chart_form
from gitopsmith.resolve.value import LIVE, Value
from gitopsmith.spec.model import Spec
from gitopsmith.spec.references import KeyPath

Versions = dict[KeyPath, object]
STAYS = "stays"  # the kind of a warning that names what cannot be moved


class Models:
    """Where versions come from: other clusters or, with a `revision`, that commit."""

    def __init__(self, spec: Spec, warnings: Problems, revision: str = "") -> None:
        self._spec, self.warnings, self.revision = spec, warnings, revision
        self._committed: dict[str, LocalChart] = {}

    def name_of(self, model: Deployment) -> str:
        return self.revision[:8] or model.cluster.name

    def pinned(self, chart: LocalChart, place: Place) -> LocalChart:
        """A model's chart, with a ref by which a copy can have it."""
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

    def leave(self, what: object, copy: Deployment, place: Place, reason: str, help: str) -> None:
        problem = Problem(f"{what} stays: {reason}", place, help, "warning", STAYS)
        self.warnings.add(problem, **copy.on)


class VersionComparison:
    """`new` values are those of the model, and `old` ones those of its copy."""

    def __init__(self, model: Deployment, copy: Deployment, models: Models) -> None:
        self._model, self._copy, self._models = model, copy, models
        self._origin = models.name_of(model)
        self._found: Versions = {}

    def versions(self, keys: Sequence[KeyPath]) -> Versions:
        """By the copy's own paths. ABSENT stands for a key that must go."""
        self._chart()
        self._images(self._model.values, self._copy.values, ("values",))
        for path in keys:
            if new := value_at(self._model, path):
                self._whole(new, value_at(self._copy, path), path)
        return self._found

    def _chart(self) -> None:
        new, old = self._model.settings.chart or {}, self._copy.settings.chart or {}
        ours, theirs = self._model.settings.local_chart, self._copy.settings.local_chart
        if ours and theirs:
            self._local_chart(ours, theirs)
            return
        # The repo may be each environment's own mirror.
        is_same = chart_form(new) == chart_form(old) and new.get("name") == old.get("name")
        for key in ("version", "ref", "url"):
            if key in new and is_same and key != "url":
                self._found[KeyPath(("chart", key))] = new[key]
            elif new.get(key) != old.get(key) or (key in new and not is_same):
                self._leave_chart()

    def _local_chart(self, new: LocalChart, old: LocalChart) -> None:
        if new.path != old.path:
            if new.files != old.files:
                self._leave_chart()
        elif new.ref or old.ref or (self._models.revision and is_other_release(new, old)):
            if new.files != old.files:
                new = self._models.pinned(new, self._copy.settings.value.at("chart").place)
            if new.files != old.files or (new.ref and not old.ref):
                self._found[KeyPath(("chart", "ref"))] = new.ref

    def _leave_chart(self) -> None:
        chart = self._copy.settings.value.at("chart")
        self._leave(["chart"], chart, f"{self._origin} has another one")

    def _images(self, new: Value | None, old: Value | None, path: tuple[str, ...]) -> None:
        if not (new and old) and names_an_image(new or old):
            return  # an image that only one side runs belongs to that environment
        if old and _are_other_images(new, old):
            self._leave(path, old, f"{self._origin} runs another image")
            return
        if old and not new and self._models.revision and _holds_only_versions(old, path):
            self._found[KeyPath(path)] = ABSENT  # or an empty map would be left
            return
        for step, ours, theirs in _pairs(new, old):
            at, either = KeyPath((*path, step)), ours or theirs
            if either and isinstance(either.data, dict | list):
                self._images(ours, theirs, at)
            elif not is_image_version(at, [new, old]):
                self._image_reference(ours, theirs, at)
            elif ours:
                self._image_version(ours, theirs, at)
            elif theirs and theirs.data:
                self._unset_in_model(new, theirs, at)

    def _unset_in_model(self, parent: Value | None, old: Value, path: KeyPath) -> None:
        """An old digest would outrank the new tag, and a past without a tag ran the default."""
        if child(parent, "tag") or child(parent, "digest") or self._models.revision:
            self._found[path] = ABSENT
        else:
            self._leave(path, old, f"{self._origin} does not set it")

    def _image_version(self, new: Value, old: Value | None, path: KeyPath) -> None:
        if self._is_of_its_cluster(new) and not self._models.revision:
            self._leave(path, new, f"it is made from the name or labels of {self._origin}")
        else:
            self._found[path] = new.plain()

    def _image_reference(self, new: Value | None, old: Value | None, path: KeyPath) -> None:
        ours, theirs = split_image(path, plain(new)), split_image(path, plain(old))
        if not (new and old and ours and theirs) or ours.version == theirs.version:
            return
        if ours.short_name != theirs.short_name:
            self._leave(path, old, f"{self._origin} runs another image")
        elif self._origin in ours.version and self._is_of_its_cluster(new):
            self._leave(path, new, f"it is made from the name or labels of {self._origin}")
        else:
            self._found[path] = theirs.name + ours.version

    def _whole(self, new: Value | None, old: Value | None, path: KeyPath) -> None:
        if new and old and isinstance(new.data, dict) and isinstance(old.data, dict):
            for step, ours, theirs in _pairs(new, old):
                self._whole(ours, theirs, KeyPath((*path, step)))
        elif new and new.owners & LIVE:
            raise error(f"{path} holds a live value", new.place, "copy it by hand")
        elif not any(path[:depth] in self._found for depth in range(1, len(path))):
            inside = [each for each in self._found if each[: len(path)] == path]
            for each in inside:
                del self._found[each]
            self._found[path] = plain(new)

    def _is_of_its_cluster(self, value: Value) -> bool:
        own = value.layer.kind == "cluster" and value.layer.name == self._model.cluster.name
        return own or any(map(self._is_of_its_cluster, value.sources))

    def _leave(self, path: Sequence[str], value: Value, reason: str) -> None:
        help = "use `gitopsmith set` if it should change"
        self._models.leave(KeyPath(path), self._copy, value.place, reason, help)


def disagreement(
    model: Deployment, other: Deployment, copy: Deployment, what: object
) -> GitopsmithError:
    if model.service is not other.service:
        message = f"{model.service.name} and {other.service.name} differ in {what}"
        help = "make the change by hand"
        return error(f"{message}, so {copy.service.name} has none to follow", help=help)
    names = f"{model.cluster.name} and {other.cluster.name}"
    message = f"{names} differ in {what} of {copy.service.name}"
    return error(message, help="name one of them with --from")


def fingerprint(model: Deployment, keys: Sequence[KeyPath]) -> str:
    """Equal for deployments that have the same to give, so that only one need be compared."""
    chart = {key: text for key, text in (model.settings.chart or {}).items() if key != "repo"}
    pins = [chart, *(plain(value_at(model, path)) for path in keys)]
    pins += [(each.name, each.version) for each in uses_of(model)]
    for path, leaf in model.values.leaves():
        if path and path[-1].lower().endswith(("tag", "digest", "version")):
            if is_image_version(path, [descend(model.values, path[:-1])]):
                pins.append((path, leaf.data))
        elif path and (image := split_image(path, leaf.data)):
            pins.append((path, image.short_name, image.version))
    return repr(pins)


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
