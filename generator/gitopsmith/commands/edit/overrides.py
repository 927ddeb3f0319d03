"""Choose the overrides in which `promote` and `rollback` write the new values of one key."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from gitopsmith.base.groups import grouped
from gitopsmith.commands.edit.patching import ABSENT, BY_HAND, UNSET_KEY, descend
from gitopsmith.commands.edit.regions import Region
from gitopsmith.commands.edit.value_edit import (
    ValueEdit,
    deciding_override,
    nearest_value,
    override_above,
)
from gitopsmith.commands.edit.versions import Rollout
from gitopsmith.problems.problem import error
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.model import Intersection, layer_name, names_in
from gitopsmith.spec.references import KeyPath
from gitopsmith.spec.variants import axes_of_layers

_Lines = dict[str, str]  # the text that each override gets


class OverridePlan:
    """The lines that give each deployment of a definition its value of one key.

    `new` has that value for the `targets`, and for each other deployment that a line may reach.
    Those that are not `moving` have it already. `spelling` is what to write, if it has references.
    """

    def __init__(
        self,
        rollout: Rollout,
        path: KeyPath,
        targets: Collection[Deployment],
        moving: list[Deployment],
        new: Mapping[Deployment, object],
        spelling: Mapping[Deployment, str | None],
    ) -> None:
        self._rollout = rollout
        self._spec = rollout.draft.before.spec
        self._path = path
        self._targets = targets
        self._moving = dict.fromkeys(moving)
        self._new = new
        self._spelling = spelling
        # Data is compared by repr, so 1 is not true.
        self._texts = {one: repr(spelling[one] or data) for one, data in new.items()}
        self._present = {one: deciding_override(one, path) for one in new}
        self._named = [one for one in new if not one.cluster.label_groups]
        # The overrides whose line a held deployment needs, or one of another installation.
        self._frozen = {
            self._present[one]
            for one in new
            if one not in targets and (one.settings.hold or not rollout.covers(one))
        }
        self.overrides = self._for_named_entries()
        if variants := [deployment for deployment in new if deployment.cluster.label_groups]:
            self.overrides |= self._for_variants(variants)

    def edits(self) -> Iterator[ValueEdit]:
        """One edit for each override and new value."""
        keyed = (((layer, repr(self._new[one])), one) for one, layer in self.overrides.items())
        for (layer, _), batch in grouped(keyed).items():
            first = batch[0]
            service = self._spec.definitions[first.service.definition]
            regions = list(dict.fromkeys(map(Region.of, batch)))
            data = self._new[first]
            edit = ValueEdit(service, layer, regions, self._path, data, self._spelling[first])
            if any(deployment.cluster.label_groups for deployment in batch):
                is_set_there = all(self._present[deployment] == layer for deployment in batch)
                if data is ABSENT and not (is_set_there and all(map(self._is_set_once, batch))):
                    edit = replace(edit, data=UNSET_KEY)
                # A lower layer's file would not outrank the other new lines.
                edit = replace(edit, may_go_in_file=is_set_there or layer == self._rollout.goal)
            elif data is ABSENT and self._present[first] in self._frozen:
                edit = replace(edit, data=UNSET_KEY)
            yield edit

    def _is_set_once(self, deployment: Deployment) -> bool:
        return sum(bool(descend(layer.node, self._path)) for layer in deployment.layers) == 1

    def _for_named_entries(self) -> dict[Deployment, str]:
        """The override, of the goal or of a cluster, for each entry that labels do not split.

        One line in the override of the goal is best, if all that it reaches want the same text.
        Where that line would change a deployment that must stay, a line of its own pins that.
        """
        goal = self._rollout.goal
        in_goal = [one for one in self._named if one.cluster.is_in(goal)]
        reached = {one: None for one in in_goal if not override_above(one, self._path, goal)}
        wanted_texts = {self._texts[one] for one in reached if one in self._targets}
        staying = [one for one in reached if one not in self._targets]
        at_risk = [one for one in staying if {self._texts[one]} != wanted_texts]
        pins = {one: one.cluster.name for one in at_risk if self._new[one] is not ABSENT}
        one_line_serves_all = len(wanted_texts) == 1 and self._is_worth_pins(reached, at_risk)

        overrides = self._for_moving_entries(reached if one_line_serves_all else ())
        return overrides | pins if goal in overrides.values() else overrides

    def _for_moving_entries(self, served_by_goal: Collection[Deployment]) -> dict[Deployment, str]:
        goal = self._rollout.goal
        overrides = {}
        for deployment in self._named:
            if deployment not in self._moving:
                continue
            if self._new[deployment] is ABSENT:  # remove the key from the override that holds it
                holder = override_above(deployment, self._path, goal) or goal
                is_frozen = self._present[deployment] in self._frozen
                overrides[deployment] = deployment.cluster.name if is_frozen else holder
            elif deployment in served_by_goal:
                overrides[deployment] = goal
            else:
                overrides[deployment] = deployment.cluster.name
        return overrides

    def _is_worth_pins(self, reached: Collection[Deployment], at_risk: list[Deployment]) -> bool:
        """Whether to write the goal's line, though those `at_risk` then need their own."""
        if any(map(self._is_out_of_bounds, self._new)):
            return False
        for deployment in at_risk:
            if self._new[deployment] is ABSENT or not self._rollout.covers(deployment):
                return False
        if not any(deployment.settings.hold for deployment in at_risk):
            return True
        # A held deployment's lines are left alone, unless that takes more lines than pinning it.
        return sum(deployment in self._moving for deployment in reached) > 1 + len(at_risk)

    def _is_out_of_bounds(self, deployment: Deployment) -> bool:
        """Whether the goal reaches another installation's variant, or by label another stage's."""
        goal = self._rollout.goal
        cluster = deployment.cluster
        if not cluster.label_groups or deployment in self._targets or not cluster.is_in(goal):
            return False
        return not self._rollout.covers(deployment) or bool(self._spec.label_groups_in([goal]))

    def _for_variants(self, variants: list[Deployment]) -> dict[Deployment, str]:
        """The override from which each variant gets the key, if that is one of the new lines.

        A line for a variant also reaches those that are in further groups. So the plainest come
        first, and each one that is then wrong gets a narrower line.
        """
        lines = {layer: self._texts[deployment] for deployment, layer in self.overrides.items()}
        settled: set[Deployment] = set()
        for variant in sorted(variants, key=lambda variant: len(variant.cluster.chosen)):
            if not self._is_right(variant, lines):
                lines[self._layer_for(variant, lines, settled)] = self._texts[variant]
            settled.add(variant)
        winners = ((variant, self._winner(variant, lines)) for variant in variants)
        return {variant: layer for variant, layer in winners if layer}

    def _layer_for(self, variant: Deployment, lines: _Lines, settled: set[Deployment]) -> str:
        """The widest override that gives a variant its text, and reaches no more than it must."""
        text = self._texts[variant]
        in_need = [
            one for one in self._new if one in self._targets or not self._is_right(one, lines)
        ]
        welcome = {deployment for deployment in in_need if self._texts[deployment] == text}
        needing_pins = []
        for layer in self._candidates(variant, lines):
            tried = lines | {layer: text}
            if layer in lines or self._splits_any(layer) or not self._is_right(variant, tried):
                continue
            if all(one in welcome for one in self._new if self._winner(one, tried) == layer):
                return layer
            stays_in_entry = variant.cluster.entry.name in names_in(layer)
            if stays_in_entry and all(self._is_right(one, tried) for one in settled):
                needing_pins.append(layer)
        if not needing_pins:
            message = f"no override gives {variant.cluster.name} alone its {self._path}"
            raise error(message, nearest_value(variant, self._path).place, BY_HAND)
        return needing_pins[0]

    def _splits_any(self, layer: str) -> bool:
        """Whether an override reaches only some clusters of a deployment, by a further label."""
        return any(
            axes_of_layers(deployment.cluster.entry, [layer]).difference(deployment.axes)
            for deployment in self._new
        )

    def _candidates(self, variant: Deployment, lines: _Lines) -> list[str]:
        """The overrides within a variant's stage that hold it, widest first.

        The last one outranks every other that the variant has.
        """
        cluster = variant.cluster
        entry = cluster.entry
        is_target = variant in self._targets
        stage = self._rollout.goal if is_target else self._spec.stage_of[cluster.name]
        rival = names_in(self._winner(variant, lines) or self._present[variant])
        additions = [
            [],
            rival,
            [entry.name],
            [entry.name, *rival],
            cluster.chosen,
            [entry.name, *cluster.chosen],
            cluster.layers,
        ]
        layers = []
        for added in additions:
            names = set(filter(None, [*names_in(stage or entry.name), *added]))
            if entry.name in names and names.isdisjoint(cluster.chosen):
                names = {entry.name}  # only a label group can be joined with an entry
            layers.append(layer_name("+".join(names)))
        return list(dict.fromkeys(layers))

    def _winner(self, deployment: Deployment, lines: _Lines) -> str | None:
        """The highest of the lines that reach a deployment. None if it keeps its present one."""
        for layer in reversed(deployment.service.layers_on(deployment.cluster, *lines)):
            if layer in lines:
                return layer
            if layer == self._present[deployment]:
                break
        return None

    def _is_right(self, deployment: Deployment, lines: _Lines) -> bool:
        """Whether a deployment gets its text, in whatever order new combinations are written."""
        winner = self._winner(deployment, lines)
        if winner is None:
            return deployment not in self._moving
        written = deployment.service.intersections
        equals = [winner]
        if isinstance(winner, Intersection) and winner not in written:
            unwritten = (layer for layer in lines if layer not in written)
            as_long = (layer for layer in unwritten if len(names_in(layer)) == len(winner.groups))
            equals = list(filter(deployment.cluster.is_in, as_long))
        return all(lines[layer] == self._texts[deployment] for layer in equals)
