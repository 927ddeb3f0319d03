"""Make deployments run the versions of their models. `promote` and `rollback` choose those."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gitopsmith.analysis.versions.images import split_image
from gitopsmith.analysis.versions.running import gaps
from gitopsmith.commands.edit.allowances import ALLOW_PARTIAL
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.fragments import SpecText
from gitopsmith.commands.edit.image_edits import ImageEdits
from gitopsmith.commands.edit.image_moves import Moves, image_moves
from gitopsmith.commands.edit.keys import holds, plain, value_at
from gitopsmith.commands.edit.patch import ABSENT
from gitopsmith.commands.edit.placement import place
from gitopsmith.commands.edit.proof import prove, services_named_by
from gitopsmith.commands.edit.value_edit import (
    ValueEdit,
    deployed,
    home_of_values,
    nearest_value,
    override_above,
)
from gitopsmith.commands.edit.versions import (
    STAYS,
    Models,
    VersionComparison,
    Versions,
    disagreement,
    fingerprint,
)
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems, error
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import KeyPath, has_reference

Wanted = dict[Deployment, Versions]  # of one definition
_EACH = re.compile(r"<<[^<>]*\beach\.")
_BY_HAND = "make the change by hand"


class VersionMove:
    """`goal` is the group or the cluster in whose override the versions go."""

    def __init__(
        self, draft: Draft, goal: str, models: Models, keys: Sequence[KeyPath] = ()
    ) -> None:
        self._draft, self._goal, self._models, self._keys = draft, goal, models, keys
        self.wanted: list[Wanted] = []
        self._images: Moves = {}
        self._followed: dict[Deployment, Deployment] = {}

    def add(self, followed: dict[Deployment, list[Deployment]]) -> None:
        """The deployments of one definition, each with its models, which must agree."""
        wanted = {}
        for copy, models in followed.items():
            wanted[copy], self._followed[copy] = self._agreed(models, copy), models[0]
            self._images[copy] = image_moves(models, copy, self._models)
        self.wanted.append(wanted)

    def carry_out(self) -> Estate:
        draft, before = self._draft, self._draft.before
        images = ImageEdits(draft, self._goal, self._models, self._images)
        for wanted in self.wanted:
            for copy, versions in wanted.items():
                versions |= images.settings.get(copy, {})
        edits = [edit for wanted in self.wanted for edit in self._edits(wanted)]
        # What follows another version, by an alias or a reference, needs no line of its own.
        leaders = _leaders(before, edits)
        images.write()
        start = dict(draft.files)
        after = place(draft, [edit for edit in edits if edit in leaders])
        while behind := {edit for edit in edits if edit not in leaders and edit.missed(after)}:
            draft.files, leaders = dict(start), leaders | behind
            after = place(draft, [edit for edit in edits if edit in leaders])
        prove(draft, edits, after, also=images.changed)
        images.check(after)
        for wanted in self.wanted:
            _check_result(wanted, after, draft.warnings)
        self._name_what_still_differs(after)
        return after

    def _name_what_still_differs(self, after: Estate) -> None:
        """The last word goes to the result, whatever has kept a version from moving."""
        warnings = [each for each in self._draft.warnings if each.kind == STAYS]
        named = {(x, y) for each in warnings for x in each.services for y in each.clusters}
        for copy, model in self._followed.items():
            result = after.clusters[copy.cluster.name].get(copy.service.name)
            if result is None or (copy.service.name, copy.cluster.name) in named:
                continue
            if not self._models.revision:  # it may have moved along, by a reference
                model = after.clusters[model.cluster.name][model.service.name]
            for gap in gaps(model, result):
                reason = f"{self._models.name_of(model)} has {gap.first or 'none'}"
                self._models.leave(gap.what, copy, copy.service.place, reason, _BY_HAND)

    @property
    def leaves_something(self) -> bool:
        return any(each.kind == STAYS for each in self._draft.warnings)

    def refuse_leftovers(self, is_allowed: bool) -> None:
        """Raise if a version differs and cannot move, unless a partial release `is_allowed`."""
        leftovers = [warning for warning in self._draft.warnings if warning.kind == STAYS]
        if is_allowed or not leftovers:
            return
        if self._draft.files:
            message = f"{self._goal} would get only some of the versions"
            help = "mend that, or add --allow-partial to move the others"
        else:
            message = f"nothing can move, though {self._goal} differs"
            help = f"mend that; {ALLOW_PARTIAL}"
        errors = [replace(leftover, severity="error") for leftover in leftovers]
        raise GitopsmithError(*errors, Problem(message, help=help))

    def _agreed(self, models: list[Deployment], copy: Deployment) -> Versions:
        model, *others = models
        first = VersionComparison(model, copy, self._models).versions(self._keys)
        for other in others:
            versions = VersionComparison(other, copy, self._models).versions(self._keys)
            for path in first | versions:
                if repr(first.get(path, ABSENT)) != repr(versions.get(path, ABSENT)):
                    raise disagreement(model, other, copy, path)
        return first

    def _edits(self, wanted: Wanted) -> Iterator[ValueEdit]:
        """Data is compared by its repr, for which 1 is not true."""
        estate, goal = self._draft.before, self._goal
        definition = estate.spec.definitions[next(iter(wanted)).service.definition]
        held = [
            x for x in deployed(estate, definition, estate.spec.members(goal)) if x not in wanted
        ]
        for path in dict.fromkeys(path for versions in wanted.values() for path in versions):
            now = {each: value_at(each, path) for each in (*wanted, *held)}
            new = {each: wanted.get(each, {}).get(path, plain(now[each])) for each in now}
            spelling = {each: _with_references(now[each], path, new[each]) for each in now}
            moving = [each for each in wanted if repr(new[each]) != repr(plain(now[each]))]
            layers = _layers(moving, held, path, goal, new, spelling)
            batches: dict[tuple[str, str], list[Deployment]] = {}
            for each, layer in layers.items():
                _refuse_one_instance(each, path, new)
                batches.setdefault((layer, repr(new[each])), []).append(each)
            for (layer, _), (first, *rest) in batches.items():
                clusters = list(dict.fromkeys(each.cluster.name for each in (first, *rest)))
                yield ValueEdit(definition, layer, clusters, path, new[first], spelling[first])


def distinct(models: list[Deployment], keys: Sequence[KeyPath] = ()) -> list[Deployment]:
    """One of those that have the same to give."""
    return list({fingerprint(each, keys): each for each in models}.values())


def _layers(
    moving: list[Deployment],
    held: list[Deployment],
    path: KeyPath,
    goal: str,
    new: dict[Deployment, object],
    spelling: dict[Deployment, str | None],
) -> dict[Deployment, str]:
    """The override in which each gets a line. The `held` are in the goal, and yet must not move."""
    line = {each: repr(spelling[each] or data) for each, data in new.items()}
    reached = {each for each in new if not override_above(each, path, goal)}
    lines = {line[each] for each in reached.difference(held)}
    exposed = [each for each in held if each in reached and {line[each]} != lines]
    pinned = [each for each in exposed if new[each] is not ABSENT]
    # One line serves a whole group, if it is right for each cluster that it reaches.
    is_shared = len(lines) == 1 and pinned == exposed
    layers = {}
    for each in moving:
        layers[each] = goal if is_shared and each in reached else each.cluster.name
        if new[each] is ABSENT:
            layers[each] = override_above(each, path, goal) or goal  # where the key stands
    if goal in layers.values():
        layers |= {each: each.cluster.name for each in pinned}
    return layers


def _refuse_one_instance(copy: Deployment, path: KeyPath, new: dict[Deployment, object]) -> None:
    """An override reaches all instances on its cluster, and would hide what each has of its own."""
    if not copy.service.item:
        return
    value = nearest_value(copy, path)
    neighbours = (data for each, data in new.items() if each.cluster is copy.cluster)
    if _EACH.search(value.node.text) or len(set(map(repr, neighbours))) > 1:
        message = f"{path} of {copy.service.name} is not the same for all instances"
        raise error(message, value.place, f"{_BY_HAND}. {home_of_values(copy.service)}")


def _with_references(now: Value | None, path: KeyPath, new: object) -> str | None:
    """`<< shared.registry >>/api:1.2` keeps its reference when only its tag moves."""
    old_image, new_image = split_image(path, plain(now)), split_image(path, new)
    if not (now and old_image and new_image and has_reference(now.node.text)):
        return None
    head = now.node.text.removesuffix(old_image.version)
    is_split = old_image.name == new_image.name and head != now.node.text
    return SpecText(head + new_image.version) if is_split else None


def _leaders(estate: Estate, edits: list[ValueEdit]) -> set[ValueEdit]:
    """Of those that share a node, the first. None that refers to a service."""
    by_node = {}
    for edit in reversed(edits):
        value = nearest_value(edit.deployments(estate)[0], edit.path)
        if not services_named_by(value):
            by_node[value.node] = edit
    return set(by_node.values())


def _check_result(wanted: Wanted, after: Estate, warnings: Problems) -> None:
    for copy, versions in wanted.items():
        result = after.clusters[copy.cluster.name].get(copy.service.name)
        for path, data in versions.items():
            old, new = nearest_value(copy, path), value_at(result, path)
            if result and not holds(new, data):
                message = (
                    f"{path} of {copy.service.name} would follow this, and so get another version"
                )
                raise error(message, (new or old).place, "give it a value of its own first")
            if old.sources and new and not new.sources:
                help = "it has a value of its own now"
                warnings.warn(f"{path} no longer follows this", old.place, help, **copy.on)
