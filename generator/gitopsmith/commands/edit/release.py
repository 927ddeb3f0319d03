"""Make deployments run the versions of their sources. `promote` and `rollback` choose those."""

import re
from collections.abc import Collection, Iterator
from itertools import product

from gitopsmith.analysis.versions.gaps import gaps
from gitopsmith.commands.edit import value_edit
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.effects import changed_fields, note_effects
from gitopsmith.commands.edit.image_edits import ImageEdits, SlotMoves, image_moves
from gitopsmith.commands.edit.overrides import OverridePlan
from gitopsmith.commands.edit.patching import ABSENT, BY_HAND, SpecText, plain
from gitopsmith.commands.edit.placement import value_patches
from gitopsmith.commands.edit.proof import prove_arrival, prove_no_side_effects, services_named_by
from gitopsmith.commands.edit.ranges import has_ranges, into_ranges
from gitopsmith.commands.edit.regions import successors
from gitopsmith.commands.edit.value_edit import ValueEdit, nearest_value, value_at
from gitopsmith.commands.edit.versions import Rollout, VersionComparison, Versions, disagreement
from gitopsmith.kube.image import image_under
from gitopsmith.problems.problem import Problems, error
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import KeyPath, has_reference

Wanted = dict[Deployment, Versions]  # of one definition
Followed = dict[Deployment, list[Deployment]]  # one definition's targets, each with its sources
_REFERS_TO_EACH = re.compile(r"<<[^<>]*\beach\.")


def move_versions(rollout: Rollout, followed: list[Followed]) -> list[Wanted]:
    """Write the sources' versions into the draft, prove the result, and return what was wanted."""
    targets = (target for of_definition in followed for target in of_definition)
    if not any(map(has_ranges, targets)):
        return _VersionMove(rollout, followed, ("chart", "values")).carry_out()

    # Which values a target has depends on its chart's version, so the charts move first.
    draft = rollout.draft
    wanted = _VersionMove(rollout, followed, ("chart",)).carry_out()
    with draft.next_step():
        followed = [
            {
                moved: sources
                for target, sources in of_definition.items()
                for moved in successors(target, draft.before)
            }
            for of_definition in followed
        ]
        wanted += _VersionMove(rollout, followed, ("values",)).carry_out()
    after = draft.after()
    note_effects(draft, changed_fields(draft.before, after), draft.before, after)
    return wanted


class _VersionMove:
    """Collects what targets should have in some `parts`, and writes that into the draft."""

    def __init__(self, rollout: Rollout, followed: list[Followed], parts: Collection[str]) -> None:
        self._rollout = rollout
        self._draft = rollout.draft
        self._parts = parts
        self._wanted: list[Wanted] = []
        self._images: dict[Deployment, SlotMoves] = {}
        self._source_of: dict[Deployment, Deployment] = {}
        for of_definition in filter(None, followed):
            self._add(of_definition)

    def _add(self, followed: Followed) -> None:
        wanted = {}
        for target, sources in followed.items():
            wanted[target] = self._agreed_versions(sources, target)
            if "values" in self._parts:
                self._images[target] = image_moves(sources, target, self._rollout)
                self._source_of[target] = sources[0]
        self._wanted.append(wanted)

    def carry_out(self) -> list[Wanted]:
        """Write all versions into the draft, prove the result, and return them."""
        images = ImageEdits(self._rollout, self._images)
        edits: list[ValueEdit] = []
        for wanted in self._wanted:
            for target, versions in wanted.items():
                versions |= images.settings.get(target, {})
            edits += self._edits(wanted)
        images.write()
        after = _write_fewest_lines(self._draft, edits)
        prove_arrival(self._draft, edits)
        prove_no_side_effects(self._draft, edits, [move.target for move in images.moved])
        images.prove_arrival(after)
        for wanted in self._wanted:
            _check_result(wanted, after, self._draft.warnings)
        self._warn_of_remaining_gaps(after)
        return self._wanted

    def _warn_of_remaining_gaps(self, after: Estate) -> None:
        """Warn of each slot that differs in the result, whatever has kept it from moving."""
        warned: set[tuple[str, str]] = set()
        for warning in self._rollout.leftovers:
            warned.update(product(warning.services, warning.clusters))
        for target, source in self._source_of.items():
            if (target.service.name, target.cluster.name) in warned:
                continue
            if not self._rollout.revision:  # it may have moved along, by a reference
                source = successors(source, after)[0]
            results = successors(target, after)
            for gap in (gap for result in results for gap in gaps(source, result)):
                reason = f"{self._rollout.name_of(source)} has {gap.first or 'none'}"
                self._rollout.leave(gap.what, target, target.service.place, reason, BY_HAND)

    def _agreed_versions(self, sources: list[Deployment], target: Deployment) -> Versions:
        source, *others = sources
        first = VersionComparison(source, target, self._rollout).wanted(self._parts)
        for other in others:
            versions = VersionComparison(other, target, self._rollout).wanted(self._parts)
            for path in first | versions:
                if repr(first.get(path, ABSENT)) != repr(versions.get(path, ABSENT)):
                    raise disagreement(source, other, target, path)
        return first

    def _edits(self, wanted: Wanted) -> Iterator[ValueEdit]:
        estate = self._draft.before
        definition = estate.spec.definitions[next(iter(wanted)).service.definition]
        others = value_edit.deployed(estate, definition, estate.spec.members(self._rollout.goal))
        if any(deployment.cluster.label_groups for deployment in others):
            # A line that pins a variant may reach beyond the goal.
            others = value_edit.deployed(estate, definition, estate.clusters)
        for path in dict.fromkeys(path for versions in wanted.values() for path in versions):
            for edit in self._edits_at(path, wanted, others):
                yield from into_ranges(edit, estate)

    def _edits_at(
        self, path: KeyPath, wanted: Wanted, others: list[Deployment]
    ) -> Iterator[ValueEdit]:
        """The edits that give the targets their value of a key, while the `others` keep theirs."""
        now = {target: value_at(target, path) for target in (*wanted, *others)}
        new = {target: wanted.get(target, {}).get(path, plain(now[target])) for target in now}
        moving = [target for target in wanted if repr(new[target]) != repr(plain(now[target]))]
        if not moving:
            return
        spelling = {target: _keeping_references(now[target], path, new[target]) for target in now}
        for target in moving:
            _refuse_one_instance(target, path, new)
        plan = OverridePlan(self._rollout, path, wanted, moving, new, spelling)
        for pinned in plan.overrides.keys() - set(moving):
            _refuse_one_instance(pinned, path, new)
        yield from plan.edits()


def _refuse_one_instance(target: Deployment, path: KeyPath, new: dict[Deployment, object]) -> None:
    """Raise if instances differ at a path: an override reaches all of them on its cluster."""
    if not target.service.item:
        return
    value = nearest_value(target, path)
    neighbours = (data for other, data in new.items() if other.cluster is target.cluster)
    if _REFERS_TO_EACH.search(value.node.text) or len(set(map(repr, neighbours))) > 1:
        message = f"{path} of {target.service.name} is not the same for all instances"
        help = f"{BY_HAND}. {value_edit.help_for_instance(target.service)}"
        raise error(message, value.place, help)


def _keeping_references(now: Value | None, path: KeyPath, new: object) -> str | None:
    """The old text with the new tag, if it is like `<< shared.registry >>/api:1.2`. Else None."""
    old_image, new_image = image_under(path, plain(now)), image_under(path, new)
    if not (now and old_image and new_image and has_reference(now.node.text)):
        return None
    head = now.node.text.removesuffix(old_image.version)
    only_tag_moves = old_image.name == new_image.name and head != now.node.text
    return SpecText(head + new_image.version) if only_tag_moves else None


def _write_fewest_lines(draft: Draft, edits: list[ValueEdit]) -> Estate:
    """Write the edits, but for those whose value follows another by an alias or a reference."""
    first_by_node = {}
    for edit in reversed(edits):
        value = nearest_value(edit.deployments(draft.before)[0], edit.path)
        if not services_named_by(value):
            first_by_node[value.node] = edit
    needed = set(first_by_node.values())
    files_at_start = draft.files
    while True:
        draft.files = dict(files_at_start)
        after = draft.splice_and_resolve(
            value_patches(draft, [edit for edit in edits if edit in needed])
        )
        left_behind = {edit for edit in edits if edit not in needed and edit.misses(after)}
        if not left_behind:
            return after
        needed |= left_behind


def _check_result(wanted: Wanted, after: Estate, warnings: Problems) -> None:
    """Raise if a target does not get what it wants, and warn of each reference that it loses."""
    for target, versions in wanted.items():
        for result, (path, data) in product(successors(target, after), versions.items()):
            old, new = nearest_value(target, path), value_at(result, path)
            if not value_edit.holds(new, data):
                what = f"{path} of {target.service.name}"
                message = f"{what} would follow this, and so get another version"
                raise error(message, (new or old).place, "give it a value of its own first")
            if old.sources and new and not new.sources:
                help = "it has a value of its own now"
                warnings.warn(f"{path} no longer follows this", old.place, help, **target.on)
