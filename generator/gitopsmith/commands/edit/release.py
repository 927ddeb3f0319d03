"""Make deployments run the versions of their sources. `promote` and `rollback` choose those."""

import re
from collections.abc import Iterator
from itertools import product

from gitopsmith.analysis.versions.gaps import gaps
from gitopsmith.commands.edit import value_edit
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.image_edits import ImageEdits, SlotMoves, image_moves
from gitopsmith.commands.edit.patching import ABSENT, BY_HAND, SpecText, plain
from gitopsmith.commands.edit.placement import value_patches
from gitopsmith.commands.edit.proof import prove_arrival, prove_no_side_effects, services_named_by
from gitopsmith.commands.edit.value_edit import ValueEdit, nearest_value, override_above, value_at
from gitopsmith.commands.edit.versions import Rollout, VersionComparison, Versions, disagreement
from gitopsmith.kube.image import image_under
from gitopsmith.problems.problem import Problems, error
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Service
from gitopsmith.spec.references import KeyPath, has_reference

Wanted = dict[Deployment, Versions]  # of one definition
_REFERS_TO_EACH = re.compile(r"<<[^<>]*\beach\.")


class VersionMove:
    """Collects what the targets of a rollout should run, and writes that into the draft."""

    def __init__(self, rollout: Rollout) -> None:
        self._rollout = rollout
        self._draft = rollout.draft
        self.wanted: list[Wanted] = []
        self._images: dict[Deployment, SlotMoves] = {}
        self._source_of: dict[Deployment, Deployment] = {}

    def add(self, followed: dict[Deployment, list[Deployment]]) -> None:
        """Add the targets of one definition, each with its sources, which must agree."""
        wanted = {}
        for target, sources in followed.items():
            wanted[target] = self._agreed_versions(sources, target)
            self._images[target] = image_moves(sources, target, self._rollout)
            self._source_of[target] = sources[0]
        self.wanted.append(wanted)

    def carry_out(self) -> Estate:
        """Write all versions into the draft, prove the result, and return the new estate."""
        images = ImageEdits(self._rollout, self._images)
        edits: list[ValueEdit] = []
        for wanted in self.wanted:
            for target, versions in wanted.items():
                versions |= images.settings.get(target, {})
            edits += self._edits(wanted)
        images.write()
        after = _write_fewest_lines(self._draft, edits)
        prove_arrival(self._draft, edits)
        prove_no_side_effects(self._draft, edits, [move.target for move in images.moved])
        images.prove_arrival(after)
        for wanted in self.wanted:
            _check_result(wanted, after, self._draft.warnings)
        self._warn_of_remaining_gaps(after)
        return after

    def _warn_of_remaining_gaps(self, after: Estate) -> None:
        """Warn of each slot that differs in the result, whatever has kept it from moving."""
        warned: set[tuple[str, str]] = set()
        for warning in self._rollout.leftovers:
            warned.update(product(warning.services, warning.clusters))
        for target, source in self._source_of.items():
            result = after.clusters[target.cluster.name].get(target.service.name)
            if result is None or (target.service.name, target.cluster.name) in warned:
                continue
            if not self._rollout.revision:  # it may have moved along, by a reference
                source = after.clusters[source.cluster.name][source.service.name]
            for gap in gaps(source, result):
                reason = f"{self._rollout.name_of(source)} has {gap.first or 'none'}"
                self._rollout.leave(gap.what, target, target.service.place, reason, BY_HAND)

    def _agreed_versions(self, sources: list[Deployment], target: Deployment) -> Versions:
        source, *others = sources
        first = VersionComparison(source, target, self._rollout).wanted()
        for other in others:
            versions = VersionComparison(other, target, self._rollout).wanted()
            for path in first | versions:
                if repr(first.get(path, ABSENT)) != repr(versions.get(path, ABSENT)):
                    raise disagreement(source, other, target, path)
        return first

    def _edits(self, wanted: Wanted) -> Iterator[ValueEdit]:
        estate = self._draft.before
        definition = estate.spec.definitions[next(iter(wanted)).service.definition]
        in_goal = value_edit.deployed(estate, definition, estate.spec.members(self._rollout.goal))
        held = [deployment for deployment in in_goal if deployment not in wanted]
        for path in dict.fromkeys(path for versions in wanted.values() for path in versions):
            yield from self._edits_at(path, definition, wanted, held)

    def _edits_at(
        self, path: KeyPath, definition: Service, wanted: Wanted, held: list[Deployment]
    ) -> Iterator[ValueEdit]:
        """One edit for each override and new value. Data is compared by repr, so 1 is not true."""
        now = {target: value_at(target, path) for target in (*wanted, *held)}
        new = {target: wanted.get(target, {}).get(path, plain(now[target])) for target in now}
        spelling = {target: _keeping_references(now[target], path, new[target]) for target in now}
        moving = [target for target in wanted if repr(new[target]) != repr(plain(now[target]))]
        texts = {target: repr(spelling[target] or data) for target, data in new.items()}
        batches: dict[tuple[str, str], list[Deployment]] = {}
        overrides = _choose_overrides(moving, held, path, self._rollout.goal, new, texts)
        for target, layer in overrides.items():
            _refuse_one_instance(target, path, new)
            batches.setdefault((layer, repr(new[target])), []).append(target)
        for (layer, _), batch in batches.items():
            clusters = list(dict.fromkeys(target.cluster.name for target in batch))
            yield ValueEdit(definition, layer, clusters, path, new[batch[0]], spelling[batch[0]])


def _choose_overrides(
    moving: list[Deployment],
    held: list[Deployment],
    path: KeyPath,
    goal: str,
    new: dict[Deployment, object],
    texts: dict[Deployment, str],
) -> dict[Deployment, str]:
    """Choose the override, of a group or a cluster, in which each new version is written.

    One line in the override of `goal` is best, if all that it reaches want the same text.
    `held` deployments belong to `goal` but must keep their version. Where the group's line
    would change one, it gets a line in its own cluster's override that keeps the old version.
    """
    reached = {deployment for deployment in new if not override_above(deployment, path, goal)}
    wanted_texts = {texts[deployment] for deployment in reached.difference(held)}
    one_line_serves_all = len(wanted_texts) == 1
    protecting = {}
    for deployment in held:
        if deployment not in reached or {texts[deployment]} == wanted_texts:
            continue
        if new[deployment] is ABSENT:  # no line can keep a key absent
            one_line_serves_all = False
        else:
            protecting[deployment] = deployment.cluster.name

    overrides = {}
    for deployment in moving:
        if new[deployment] is ABSENT:  # remove the key from the override that holds it
            overrides[deployment] = override_above(deployment, path, goal) or goal
        elif one_line_serves_all and deployment in reached:
            overrides[deployment] = goal
        else:
            overrides[deployment] = deployment.cluster.name
    return overrides | protecting if goal in overrides.values() else overrides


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
        result = after.clusters[target.cluster.name].get(target.service.name)
        for path, data in versions.items():
            old, new = nearest_value(target, path), value_at(result, path)
            if result and not value_edit.holds(new, data):
                what = f"{path} of {target.service.name}"
                message = f"{what} would follow this, and so get another version"
                raise error(message, (new or old).place, "give it a value of its own first")
            if old.sources and new and not new.sources:
                help = "it has a value of its own now"
                warnings.warn(f"{path} no longer follows this", old.place, help, **target.on)
