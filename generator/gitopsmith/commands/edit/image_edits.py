"""Move an image where it is set: a manifest, a shared value, a kustomization or the engine's list.

Other clusters may read the same line. Then the image stays, and is reported.
"""

from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

from gitopsmith.analysis.trace.definitions import shared_layer_above
from gitopsmith.analysis.trace.users import usage
from gitopsmith.analysis.versions.slots import UNKNOWN, VersionSlot, engine_images, object_versions
from gitopsmith.base.groups import grouped
from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit.patching import ABSENT, BY_HAND, ByName, Patch
from gitopsmith.commands.edit.placement import fewest_shared_edits, shared_patches
from gitopsmith.commands.edit.regions import successors
from gitopsmith.commands.edit.value_edit import SharedEdit
from gitopsmith.commands.edit.versions import Rollout, Versions, disagreement
from gitopsmith.kube.kustomization import KUSTOMIZATIONS
from gitopsmith.problems.problem import error, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Intersection
from gitopsmith.spec.references import KeyPath, Reference, has_reference, parse

# For each slot of a target that must move, the source's slot that it follows.
SlotMoves = dict[VersionSlot, VersionSlot]
# Where an image is written: a manifest's text, or a kustomization's folder and the image's name.
_ImageLine = Node | tuple[str, str]


class _ImageMove(NamedTuple):
    """One slot of a target, and the slot of its source whose version it should get."""

    target: Deployment
    slot: VersionSlot
    source: VersionSlot


def image_moves(sources: list[Deployment], target: Deployment, rollout: Rollout) -> SlotMoves:
    """Map each slot of the target that must move to the slot it follows. Sources must agree."""
    source, *others = sources
    moves = _moves_from(source, target, rollout)
    for other in others:
        other_moves = _moves_from(other, target, rollout)
        for slot in moves | other_moves:
            if moves.get(slot, slot).version != other_moves.get(slot, slot).version:
                raise disagreement(source, other, target, slot.label)
    return moves


def _moves_from(source: Deployment, target: Deployment, rollout: Rollout) -> SlotMoves:
    """The moves by one source. An image that only one side runs belongs to that environment."""
    of_source, of_target = _slots_by_name(source), _slots_by_name(target)
    only_in_source = [name for name in of_source if name not in of_target]
    moves = {}
    for name, slots in of_target.items():
        for slot in slots:
            candidates = _counterparts(slot, slots, of_source.get(name, []))
            if name not in of_source:
                if not only_in_source:
                    continue
                reason = f"{rollout.name_of(source)} runs {some(only_in_source)} instead"
            elif UNKNOWN in (slot.version, *candidates):
                reason = "a kustomization's `replacements` may set it"
            elif slot.version in candidates:
                continue
            elif len(candidates) != 1:
                reason = "it runs in several versions, and nothing says which follows which"
            elif "" in candidates:
                reason = f"{rollout.name_of(source)} gives it no tag"
            else:
                moves[slot] = next(iter(candidates.values()))
                continue
            rollout.leave(slot.label, target, _place_of(slot, target), reason, BY_HAND)
    return moves


def _slots_by_name(deployment: Deployment) -> dict[str, list[VersionSlot]]:
    return grouped((slot.name, slot) for slot in object_versions(deployment))


def _counterparts(
    slot: VersionSlot, of_target: list[VersionSlot], of_source: list[VersionSlot]
) -> dict[str, VersionSlot]:
    """The source's slots of the same image that a slot may follow, by their versions."""
    same_position = [other for other in of_source if other.position == slot.position]
    if same_position and slot.home == "manifest":
        return {other.version: other for other in same_position}
    by_version = {other.version: other for other in of_source}
    target_has_one_version = len({other.version for other in of_target}) == 1
    return by_version if slot.version in by_version or target_has_one_version else {}


def _place_of(slot: VersionSlot, deployment: Deployment) -> Place:
    return (slot.value or deployment.settings.value.at("kustomize")).place


class ImageEdits:
    """Plans where each image's new version is written, and warns of those that must stay."""

    def __init__(self, rollout: Rollout, moves: dict[Deployment, SlotMoves]) -> None:
        self._rollout = rollout
        self._draft = rollout.draft
        self._moves = moves
        self.settings: dict[Deployment, Versions] = {}  # for the caller to write into overrides
        self.moved: list[_ImageMove] = []
        self._manifest_texts: dict[Node, str] = {}
        self._kustomization_patches: dict[str, Patch] = defaultdict(Patch)
        self._shared_texts: dict[KeyPath, dict[_ImageMove, str]] = defaultdict(dict)
        self._shared_edits: list[SharedEdit] = []
        for target, slots in moves.items():
            for slot, source in slots.items():
                self._plan(_ImageMove(target, slot, source))
        spec = self._draft.before.spec
        for key, needs in self._shared_texts.items():
            if any(spec.clusters[name].label_groups for name in spec.members(rollout.goal)):
                self._plan_shared_by_label(key, needs)
            else:
                self._plan_shared(key, needs)

    def write(self) -> None:
        """Put all moves into the draft, but for those in `settings`."""
        self._draft.rewrite(self._manifest_texts)
        self._draft.splice(self._kustomization_patches)
        self._draft.splice(shared_patches(self._draft.before.spec, self._shared_edits))

    def prove_arrival(self, after: Estate) -> None:
        for target, slot, source in self.moved:
            for result in successors(target, after):
                arrived = {(other.name, other.version) for other in object_versions(result)}
                if (slot.name, source.version) not in arrived:
                    message = f"the new version of {slot.label} would not arrive"
                    raise error(message, _place_of(slot, target), BY_HAND)

    def _plan(self, move: _ImageMove) -> None:
        target, slot, source = move
        list_path, _ = engine_images(target)
        can_follow_into_list = slot.home != "manifest" and source.home == "engine" and list_path
        if slot.home == "engine" or can_follow_into_list:
            self._plan_in_engine_list(move)
        elif slot.home == "transformer":
            self._leave(move, "one of the kustomization's `transformers` sets it")
        elif slot.value and not slot.value.node.text.endswith(slot.image.version):
            self._plan_through_reference(move)
        elif others := self._other_readers(_line_of(slot, target), source):
            reason = f"{some(others)} would get it too"
            help = "give each stage a file of its own, or take the tag from a shared value"
            self._leave(move, reason, help)
        else:
            self.moved.append(move)
            if slot.value:
                head = slot.value.node.text.removesuffix(slot.image.version)
                self._manifest_texts[slot.value.node] = head + source.image.version
            else:
                self._plan_in_kustomization(move)

    def _other_readers(self, line: _ImageLine, source: VersionSlot) -> list[str]:
        """The clusters that read a line, and are not meant to get this version."""
        clusters: dict[str, None] = {}
        for reader, slot in self._readers[line]:
            if self._moves.get(reader, {}).get(slot, slot).version != source.version:
                clusters[reader.cluster.name] = None
        return list(clusters)

    @cached_property
    def _readers(self) -> dict[_ImageLine, list[tuple[Deployment, VersionSlot]]]:
        readers = defaultdict(list)
        for reader in self._draft.before.deployments:
            for slot in object_versions(reader):
                if slot.home == "manifest":
                    readers[_line_of(slot, reader)].append((reader, slot))
                elif slot.home == "kustomization" and reader.settings.kustomization:
                    for name in reader.settings.kustomization.files:
                        folder, _, file = name.rpartition("/")
                        if file == KUSTOMIZATIONS[0]:
                            readers[folder, slot.name].append((reader, slot))
        return readers

    def _plan_in_kustomization(self, move: _ImageMove) -> None:
        """Set the version in the top kustomization's `images`, which outrank bases and patches."""
        target, slot, source = move
        assert target.settings.kustomization
        # The spec's own copy of the file is renamed to the one spelling that Fleet knows.
        folder = target.settings.kustomization.path
        paths = (f"{folder}/{name}" for name in KUSTOMIZATIONS)
        patch = self._kustomization_patches[next(filter(self._draft.source.kind, paths))]
        entries = target.settings.kustomization.root.listed("images")
        fields = {"newTag": source.image.tag, "digest": source.image.digest}
        if any(text_at(entry, "name") == slot.position for entry in entries):
            change = Patch({key: text or ABSENT for key, text in fields.items()})
        else:
            change = Patch({key: text for key, text in fields.items() if text})
        if entries:
            patch.below("images", ByName())[slot.position] = change
            return
        new_entries = patch.setdefault("images", [])
        if (new_entry := {"name": slot.position, **change}) not in new_entries:
            new_entries.append(new_entry)

    def _plan_in_engine_list(self, move: _ImageMove) -> None:
        target, slot, source = move
        path, items = engine_images(target)
        settings = self.settings.setdefault(target, {})
        self.moved.append(move)
        if slot.value:
            new_item = slot.value.data.removesuffix(slot.image.version) + source.image.version
        else:
            renaming = "" if slot.position == slot.image.name else f"{slot.position}="
            new_item = renaming + slot.image.name + source.image.version

        if all(other.home in ("engine", "manifest") for other in self._moves[target]):
            assert slot.value  # no item is added, so each can change where it stands
            settings[KeyPath((*path, str(items.index(slot.value))))] = new_item
            return
        whole_list = settings.setdefault(path, [item.data for item in items])
        assert isinstance(whole_list, list)
        if slot.value:
            whole_list[items.index(slot.value)] = new_item
        else:
            whole_list.append(new_item)

    def _plan_through_reference(self, move: _ImageMove) -> None:
        """Note the new text for the shared value in which an image ends, or leave the image."""
        _, slot, source = move
        assert slot.value
        last = parse(slot.value.node)[-1] if has_reference(slot.value.node.text) else None
        if isinstance(last, Reference) and last.path[0] == "services":
            return  # it follows that service's values
        if not isinstance(last, Reference) or last.path[0] != "shared" or last.filters:
            self._leave(move, "its version is built from references")
            return
        shared = slot.value.sources[-1]
        head = str(slot.image).removesuffix(shared.text or str(shared.data))
        new = slot.image.name + source.image.version
        if new.startswith(head):
            self._shared_texts[last.path][move] = new.removeprefix(head)
        else:
            self._leave(move, f"more of it must change than {last.path}")

    def _plan_shared(self, key: KeyPath, needs: dict[_ImageMove, str]) -> None:
        """Change a shared value on each cluster where nothing but these images depends on it."""
        goal = self._rollout.goal
        clusters = list(dict.fromkeys(move.target.cluster.name for move in needs))
        users = usage(self._draft.before, key, clusters).users
        texts = {}
        for cluster in clusters:
            moves = [move for move in needs if move.target.cluster.name == cluster]
            wanted = {needs[move] for move in moves}
            uses = {service: len(values) for service, values in users[cluster].items()}
            if len(wanted) == 1 and Counter(move.target.service.name for move in moves) == uses:
                texts[cluster] = wanted.pop()
                self.moved += moves
                continue
            help = f"to move them all, run `gitopsmith set {key}={min(wanted)} --on {goal}`"
            for move in moves:
                self._leave(move, f"other values depend on {key} too", help)
        self._shared_edits += fewest_shared_edits(self._draft.before, key, texts, goal)

    def _plan_shared_by_label(self, key: KeyPath, needs: dict[_ImageMove, str]) -> None:
        """Change the goal's shared value, if just these images then change.

        A combination of groups has no shared values, so nothing can be pinned.
        """
        estate = self._draft.before
        goal = self._rollout.goal
        texts = set(needs.values())
        if len(texts) == 1 and not isinstance(goal, Intersection):
            members = estate.spec.members(goal)
            reached = [
                name for name in members if not shared_layer_above(estate, name, goal, key, "")
            ]
            users = usage(estate, key, reached).users if reached else {}
            uses = Counter(
                {
                    (name, service): len(keys)
                    for name in users
                    for service, keys in users[name].items()
                }
            )
            if uses == Counter(
                (move.target.cluster.name, move.target.service.name) for move in needs
            ):
                self._shared_edits.append(SharedEdit(goal, key, texts.pop()))
                self.moved += needs
                return
        help = "take the tag from the service's values, as << service.values.tag >>"
        for move in needs:
            self._leave(move, f"no layer gives {key} to just these images", help)

    def _leave(self, move: _ImageMove, reason: str, help: str = BY_HAND) -> None:
        target, slot, _ = move
        self._rollout.leave(slot.label, target, _place_of(slot, target), reason, help)


def _line_of(slot: VersionSlot, deployment: Deployment) -> _ImageLine:
    if slot.value:
        return slot.value.node
    assert deployment.settings.kustomization
    return deployment.settings.kustomization.path, slot.name
