"""Move an image where it is set: a manifest, a shared value, a kustomization or the engine's list.

Other clusters may read the same line. Then the image stays, and is reported.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from gitopsmith.analysis.trace.users import usage
from gitopsmith.analysis.versions.running import engine_images, object_versions
from gitopsmith.analysis.versions.slots import UNKNOWN, VersionSlot
from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.patch import ABSENT, ByName, Patch
from gitopsmith.commands.edit.shared import SharedEdit, fewest_edits, shared_patches
from gitopsmith.commands.edit.versions import BY_HAND, ReleaseOrigin, Versions, disagreement
from gitopsmith.kube.image import ImageReference
from gitopsmith.kube.kustomization import KUSTOMIZATIONS
from gitopsmith.problems.problem import error, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.references import KeyPath, Reference, has_reference, parse

# For each slot of a target that must move, the source's slot that it follows.
Moves = dict[Deployment, dict[VersionSlot, VersionSlot]]
Line = Node | tuple[str, str]  # a manifest's text, or a kustomization's folder and an image's name
_Shared = dict[Deployment, dict[VersionSlot, str]]  # the text each slot needs of a shared value


def image_moves(
    sources: list[Deployment], target: Deployment, origin: ReleaseOrigin
) -> dict[VersionSlot, VersionSlot]:
    """For each slot of the target that must move, the one that it follows. Sources must agree."""
    source, *others = sources
    moves = _moves(source, target, origin)
    for other in others:
        other_moves = _moves(other, target, origin)
        for slot in moves | other_moves:
            if moves.get(slot, slot).version != other_moves.get(slot, slot).version:
                raise disagreement(source, other, target, slot.label)
    return moves


def _moves(
    source: Deployment, target: Deployment, origin: ReleaseOrigin
) -> dict[VersionSlot, VersionSlot]:
    """An image that only one side runs belongs to that environment."""
    of_source, of_target, source_name = _by_name(source), _by_name(target), origin.name_of(source)
    only_in_source = [name for name in of_source if name not in of_target]
    moves = {}
    for name, slots in of_target.items():
        for slot in slots:
            found = _counterparts(slot, slots, of_source.get(name, []))
            if name not in of_source and only_in_source:
                reason = f"{source_name} runs {some(only_in_source)} instead"
            elif name in of_source and UNKNOWN in (slot.version, *found):
                reason = "a kustomization's `replacements` may set it"
            elif name not in of_source or slot.version in found:
                continue
            elif len(found) != 1:
                reason = "it runs in several versions, and nothing says which follows which"
            elif "" in found:
                reason = f"{source_name} gives it no tag"
            else:
                moves[slot] = found.popitem()[1]
                continue
            origin.leave(slot.label, target, _place_of(slot, target), reason, BY_HAND)
    return moves


def _by_name(deployment: Deployment) -> dict[str, list[VersionSlot]]:
    found: dict[str, list[VersionSlot]] = {}
    for slot in object_versions(deployment):
        found.setdefault(slot.name, []).append(slot)
    return found


def _counterparts(
    slot: VersionSlot, own: list[VersionSlot], of_source: list[VersionSlot]
) -> dict[str, VersionSlot]:
    """The source's slots that this one may follow, by their versions."""
    same_position = [
        each for each in of_source if each.position == slot.position and slot.home == "manifest"
    ]
    found = {each.version: each for each in same_position or of_source}
    is_clear = same_position or slot.version in found or len({each.version for each in own}) == 1
    return found if is_clear else {}


def _place_of(slot: VersionSlot, deployment: Deployment) -> Place:
    return (slot.value or deployment.settings.value.at("kustomize")).place


class ImageEdits:
    """`settings` are the moves that belong in the spec's overrides. `write` makes the others."""

    def __init__(self, draft: Draft, goal: str, origin: ReleaseOrigin, moves: Moves) -> None:
        self._draft, self._goal, self._origin, self._moves = draft, goal, origin, moves
        self.settings: dict[Deployment, Versions] = {}
        self.changed: dict[Deployment, dict[VersionSlot, VersionSlot]] = defaultdict(dict)
        self._texts: dict[Node, str] = {}
        self._patches: dict[str, Patch] = defaultdict(Patch)
        self._shared: dict[KeyPath, _Shared] = defaultdict(lambda: defaultdict(dict))
        for target, own in moves.items():
            for slot, source in own.items():
                self._plan(target, slot, source)
        self._shared_edits = [
            x for key, slots in self._shared.items() for x in self._share(key, slots)
        ]

    def write(self) -> None:
        self._draft.rewrite(self._texts)
        self._draft.splice(self._patches)
        self._draft.splice(shared_patches(self._draft.before, self._shared_edits))

    def check(self, after: Estate) -> None:
        for target, moves in self.changed.items():
            result = after.clusters[target.cluster.name][target.service.name]
            arrived = {(each.name, each.version) for each in object_versions(result)}
            for slot, source in moves.items():
                if (slot.name, source.version) not in arrived:
                    message = f"the new version of {slot.label} would not arrive"
                    raise error(message, _place_of(slot, target), BY_HAND)

    def _plan(self, target: Deployment, slot: VersionSlot, source: VersionSlot) -> None:
        path, _ = engine_images(target)
        if slot.home == "engine" or (slot.home != "manifest" and source.home == "engine" and path):
            self._in_engine_list(target, slot, source)
        elif slot.home == "transformer":
            self._leave(target, slot, "one of the kustomization's `transformers` sets it", BY_HAND)
        elif slot.value and not slot.value.node.text.endswith(slot.image.version):
            self._through_reference(target, slot, source)
        elif others := self._other_readers(_line(slot, target), source):
            reason = f"{some(others)} would get it too"
            help = "give each stage a file of its own, or take the tag from a shared value"
            self._leave(target, slot, reason, help)
        else:
            self.changed[target][slot] = source
            if slot.value:
                head = slot.value.node.text.removesuffix(slot.image.version)
                self._texts[slot.value.node] = head + source.image.version
            else:
                self._in_kustomization(target, slot, source.image)

    def _other_readers(self, line: Line, source: VersionSlot) -> list[str]:
        """The clusters that read a line, and are not meant to get this version."""
        clusters: dict[str, None] = {}
        for reader, slot in self._readers[line]:
            if self._moves.get(reader, {}).get(slot, slot).version != source.version:
                clusters[reader.cluster.name] = None
        return list(clusters)

    @cached_property
    def _readers(self) -> dict[Line, list[tuple[Deployment, VersionSlot]]]:
        readers = defaultdict(list)
        for each in self._draft.before.deployments:
            for slot in object_versions(each):
                if slot.home == "manifest":
                    readers[_line(slot, each)].append((each, slot))
                elif slot.home == "kustomization" and each.settings.kustomization:
                    for name in each.settings.kustomization.files:
                        folder, _, file = name.rpartition("/")
                        if file == KUSTOMIZATIONS[0]:
                            readers[folder, slot.name].append((each, slot))
        return readers

    def _in_kustomization(self, target: Deployment, slot: VersionSlot, new: ImageReference) -> None:
        """Its own `images` come last, so they decide whatever a base or a patch says."""
        assert target.settings.kustomization
        # The spec's own copy of the file is renamed to the one spelling that Fleet knows.
        folder = target.settings.kustomization.path
        paths = (f"{folder}/{name}" for name in KUSTOMIZATIONS)
        patch = self._patches[next(filter(self._draft.source.kind, paths))]
        entries = target.settings.kustomization.root.listed("images")
        fields = {"newTag": new.tag, "digest": new.digest}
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

    def _in_engine_list(self, target: Deployment, slot: VersionSlot, source: VersionSlot) -> None:
        path, items = engine_images(target)
        own, new = self.settings.setdefault(target, {}), source.image.version
        self.changed[target][slot] = source
        if all(each.home == "engine" for each in self._moves[target] if each.home != "manifest"):
            assert slot.value
            at = KeyPath((*path, str(items.index(slot.value))))
            own[at] = slot.value.data.removesuffix(slot.image.version) + new
            return
        listed = own.setdefault(path, [each.data for each in items])
        assert isinstance(listed, list)
        if slot.value:
            listed[items.index(slot.value)] = slot.value.data.removesuffix(slot.image.version) + new
        else:
            renaming = "" if slot.position == slot.image.name else f"{slot.position}="
            listed.append(renaming + slot.image.name + new)

    def _through_reference(
        self, target: Deployment, slot: VersionSlot, source: VersionSlot
    ) -> None:
        assert slot.value
        *_, last = parse(slot.value.node) if has_reference(slot.value.node.text) else [""]
        if isinstance(last, Reference) and last.path[0] == "services":
            return  # it follows that service's values
        if not isinstance(last, Reference) or last.path[0] != "shared" or last.filters:
            self._leave(target, slot, "its version is built from references", BY_HAND)
            return
        shared = slot.value.sources[-1]
        head = str(slot.image).removesuffix(shared.text or str(shared.data))
        new = slot.image.name + source.image.version
        if new.startswith(head):
            self._shared[last.path][target][slot] = new.removeprefix(head)
        else:
            self._leave(target, slot, f"more of it must change than {last.path}", BY_HAND)

    def _share(self, key: KeyPath, slots: _Shared) -> Iterator[SharedEdit]:
        """A shared value moves on a cluster where nothing but these images depends on it."""
        estate = self._draft.before
        clusters = list(dict.fromkeys(each.cluster.name for each in slots))
        users, texts = usage(estate, key, clusters).users, {}
        for cluster in clusters:
            here = {each: own for each, own in slots.items() if each.cluster.name == cluster}
            counts = {each.service.name: len(own) for each, own in here.items()}
            wanted = {text for own in here.values() for text in own.values()}
            text = min(wanted)
            if len(wanted) == 1 and counts == {k: len(x) for k, x in users[cluster].items()}:
                texts[cluster] = text
                for each, own in here.items():
                    self.changed[each] |= {slot: self._moves[each][slot] for slot in own}
                continue
            help = f"to move them all, run `gitopsmith set {key}={text} --on {self._goal}`"
            for each, own in here.items():
                for slot in own:
                    self._leave(each, slot, f"other values depend on {key} too", help)
        yield from fewest_edits(estate, key, texts, self._goal)

    def _leave(self, target: Deployment, slot: VersionSlot, reason: str, help: str) -> None:
        self._origin.leave(slot.label, target, _place_of(slot, target), reason, help)


def _line(slot: VersionSlot, deployment: Deployment) -> Line:
    if slot.value:
        return slot.value.node
    assert deployment.settings.kustomization
    return deployment.settings.kustomization.path, slot.name
