"""Move an image where it is set: a manifest, a shared value, a kustomization or the engine's list.

Other clusters may read the same line. Then the image stays, and is reported.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from gitopsmith.analysis.trace.users import usage
from gitopsmith.analysis.versions.images import Image
from gitopsmith.analysis.versions.object_images import Use, engine_images, uses_of
from gitopsmith.base.yaml.nodes import list_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.image_moves import BY_HAND, Moves, place_of
from gitopsmith.commands.edit.patch import ABSENT, ByName, Patch
from gitopsmith.commands.edit.shared import SharedEdit, fewest_edits, shared_patches
from gitopsmith.commands.edit.versions import Models, Versions
from gitopsmith.kube.kustomization import KUSTOMIZATIONS
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import Problems, error, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.references import KeyPath, Reference, has_reference, parse

Line = Node | tuple[str, str]  # a manifest's text, or a kustomization's folder and an image's name
_Shared = dict[Deployment, dict[Use, str]]  # the text that each use needs of a shared value


class ImageEdits:
    """`settings` are the moves that belong in the spec's overrides. `write` makes the others."""

    def __init__(self, draft: Draft, goal: str, models: Models, moves: Moves) -> None:
        self._draft, self._goal, self._models, self._moves = draft, goal, models, moves
        self.settings: dict[Deployment, Versions] = {}
        self.changed: dict[Deployment, dict[Use, Use]] = defaultdict(dict)
        self._texts: dict[Node, str] = {}
        self._patches: dict[str, Patch] = defaultdict(Patch)
        self._shared: dict[KeyPath, _Shared] = defaultdict(lambda: defaultdict(dict))
        for copy, own in moves.items():
            for use, model in own.items():
                self._plan(copy, use, model)
        self._shared_edits = [
            x for key, uses in self._shared.items() for x in self._share(key, uses)
        ]

    def write(self) -> None:
        self._draft.rewrite(self._texts)
        self._draft.splice(self._patches)
        self._draft.splice(shared_patches(self._draft.before, self._shared_edits))

    def check(self, after: Estate) -> None:
        for copy, moves in self.changed.items():
            result = after.clusters[copy.cluster.name][copy.service.name]
            arrived = {(each.name, each.version) for each in uses_of(result)}
            for use, model in moves.items():
                if (use.name, model.version) not in arrived:
                    message = f"the new version of the image {use.name} would not arrive"
                    raise error(message, place_of(use, copy), BY_HAND)

    def _plan(self, copy: Deployment, use: Use, model: Use) -> None:
        path, _ = engine_images(copy)
        if use.home == "engine" or (use.home != "manifest" and model.home == "engine" and path):
            self._in_engine_list(copy, use, model)
        elif use.home == "transformer":
            self._leave(copy, use, "one of the kustomization's `transformers` sets it", BY_HAND)
        elif use.value and not use.value.node.text.endswith(use.image.version):
            self._through_reference(copy, use, model)
        elif others := self._other_readers(_line(use, copy), model):
            reason = f"{some(others)} would get it too"
            help = "give each stage a file of its own, or take the tag from a shared value"
            self._leave(copy, use, reason, help)
        else:
            self.changed[copy][use] = model
            if use.value:
                head = use.value.node.text.removesuffix(use.image.version)
                self._texts[use.value.node] = head + model.image.version
            else:
                self._in_kustomization(copy, use, model.image)

    def _other_readers(self, line: Line, model: Use) -> list[str]:
        """The clusters that read a line, and are not meant to get this version."""
        readers = self._readers[line]
        staying = (
            x for x, use in readers if self._moves.get(x, {}).get(use, use).version != model.version
        )
        return list(dict.fromkeys(each.cluster.name for each in staying))

    @cached_property
    def _readers(self) -> dict[Line, list[tuple[Deployment, Use]]]:
        readers = defaultdict(list)
        for each in self._draft.before.deployments:
            for use in uses_of(each):
                if use.home == "manifest":
                    readers[_line(use, each)].append((each, use))
                elif use.home == "kustomization" and each.settings.kustomization:
                    for name in each.settings.kustomization.files:
                        folder, _, file = name.rpartition("/")
                        if file == KUSTOMIZATIONS[0]:
                            readers[folder, use.name].append((each, use))
        return readers

    def _in_kustomization(self, copy: Deployment, use: Use, new: Image) -> None:
        """Its own `images` come last, so they decide whatever a base or a patch says."""
        assert copy.settings.kustomization
        source, folder = self._draft.source, copy.settings.kustomization.path
        name = next(filter(source.kind, (f"{folder}/{each}" for each in KUSTOMIZATIONS)))
        entries = list_at(read_document(source.read(name), name, Problems()), "images")
        fields = {"newTag": new.tag, "digest": new.digest}
        if any(text_at(each, "name") == use.spot for each in entries):
            entry = Patch({key: text or ABSENT for key, text in fields.items()})
        else:
            entry = Patch({key: text for key, text in fields.items() if text})
        if entries:
            self._patches[name].below("images", ByName())[use.spot] = entry
        elif (item := {"name": use.spot, **entry}) not in self._patches[name].setdefault(
            "images", []
        ):
            self._patches[name]["images"].append(item)

    def _in_engine_list(self, copy: Deployment, use: Use, model: Use) -> None:
        path, items = engine_images(copy)
        own, new = self.settings.setdefault(copy, {}), model.image.version
        self.changed[copy][use] = model
        if all(each.home == "engine" for each in self._moves[copy] if each.home != "manifest"):
            assert use.value
            at = KeyPath((*path, str(items.index(use.value))))
            own[at] = use.value.data.removesuffix(use.image.version) + new
            return
        listed = own.setdefault(path, [each.data for each in items])
        assert isinstance(listed, list)
        if use.value:
            listed[items.index(use.value)] = use.value.data.removesuffix(use.image.version) + new
        else:
            renaming = "" if use.spot == use.image.name else f"{use.spot}="
            listed.append(renaming + use.image.name + new)

    def _through_reference(self, copy: Deployment, use: Use, model: Use) -> None:
        assert use.value
        *_, last = parse(use.value.node) if has_reference(use.value.node.text) else [""]
        if isinstance(last, Reference) and last.path[0] == "services":
            return  # it follows that service's values
        if not isinstance(last, Reference) or last.path[0] != "shared" or last.filters:
            self._leave(copy, use, "its version is built from references", BY_HAND)
            return
        now, whole = use.value.sources[-1], use.image.name + use.image.version
        head, new = (
            whole.removesuffix(now.text or str(now.data)),
            use.image.name + model.image.version,
        )
        if new.startswith(head):
            self._shared[last.path][copy][use] = new.removeprefix(head)
        else:
            self._leave(copy, use, f"more of it must change than {last.path}", BY_HAND)

    def _share(self, key: KeyPath, uses: _Shared) -> Iterator[SharedEdit]:
        """A shared value moves on a cluster where nothing but these images depends on it."""
        estate = self._draft.before
        clusters = list(dict.fromkeys(each.cluster.name for each in uses))
        users, texts = usage(estate, key, clusters).users, {}
        for cluster in clusters:
            here = {each: own for each, own in uses.items() if each.cluster.name == cluster}
            counts = {each.service.name: len(own) for each, own in here.items()}
            wanted = {text for own in here.values() for text in own.values()}
            text = min(wanted)
            if len(wanted) == 1 and counts == {k: len(x) for k, x in users[cluster].items()}:
                texts[cluster] = text
                for each, own in here.items():
                    self.changed[each] |= {use: self._moves[each][use] for use in own}
                continue
            help = f"to move them all, run `gitopsmith set {key}={text} --on {self._goal}`"
            for each, own in here.items():
                for use in own:
                    self._leave(each, use, f"other values depend on {key} too", help)
        yield from fewest_edits(estate, key, texts, self._goal)

    def _leave(self, copy: Deployment, use: Use, reason: str, help: str) -> None:
        self._models.leave(f"the image {use.name}", copy, place_of(use, copy), reason, help)


def _line(use: Use, deployment: Deployment) -> Line:
    if use.value:
        return use.value.node
    assert deployment.settings.kustomization
    return deployment.settings.kustomization.path, use.name
