"""A shared value that some clusters should get, and where in the spec it goes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gitopsmith.analysis.trace.definitions import shared_layer_above
from gitopsmith.base.trees import children
from gitopsmith.base.trees import descend as walk_down
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit.patch import ABSENT, Patch, descend, without
from gitopsmith.commands.edit.value_edit import Miss, layers_named
from gitopsmith.problems.problem import error
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Intersection, Spec
from gitopsmith.spec.references import KeyPath


class SharedEdit(NamedTuple):
    """`layer` is a group or a cluster, or "" for the top level. `path` starts with `shared`."""

    layer: str
    path: KeyPath
    data: object

    def misses(self, estate: Estate) -> list[Miss]:
        """The clusters on which a higher layer has something else."""
        misses = []
        for cluster in estate.spec.members(self.layer):
            if above := shared_layer_above(estate, cluster, *self):
                body = body_of(estate.spec, above)
                higher = descend(body, self.path)
                if not higher or repr(higher.plain()) != repr(self.data):
                    place = walk_down(body, self.path, children)[0].place
                    misses.append(Miss(place, above, {"cluster": cluster}))
        return misses


def fewest_edits(
    estate: Estate, path: KeyPath, texts: dict[str, str], goal: str
) -> Iterator[SharedEdit]:
    """Give each cluster its text: in one line of `goal`, if that changes no other cluster."""
    members = [] if isinstance(goal, Intersection) else estate.spec.members(goal)
    reached = {name for name in members if not shared_layer_above(estate, name, goal, path, "")}
    ends = {texts.get(name) or _text_on(estate.spec, name, path) for name in reached}
    if len(ends) == 1 and reached & texts.keys():
        yield SharedEdit(goal, path, ends.pop())
        texts = {name: text for name, text in texts.items() if name not in reached}
    for name, text in texts.items():
        yield SharedEdit(name, path, text)


def shared_patches(estate: Estate, edits: Sequence[SharedEdit]) -> dict[str, Patch]:
    by_home: dict[tuple[str, tuple[str, ...], Node], list[SharedEdit]] = defaultdict(list)
    for edit in edits:
        by_home[_home(estate.spec, edit)].append(edit)
    patches: dict[str, Patch] = defaultdict(Patch)
    for (name, start, body), own in by_home.items():
        patch = without(body, [each.path for each in own if each.data is ABSENT])
        for each in own:
            if each.data is not ABSENT:
                patch.put(each.path, each.data)
        patches[name].put((*start, "shared"), patch["shared"])
    return patches


def _home(spec: Spec, edit: SharedEdit) -> tuple[str, tuple[str, ...], Node]:
    """The file, the way through it, and the node that has or gets the key `shared`."""
    if not edit.layer:
        # Several files may have `shared`. The one that comes nearest to the key gets it.
        root = min(spec.files, key=lambda each: len(walk_down(each, edit.path, children)[1]))
        return root.file.name, (), root
    section = "groups" if edit.layer in spec.groups else "clusters"
    entry = spec.groups.get(edit.layer) or spec.clusters[edit.layer]
    return entry.place.file.name, (section, edit.layer), entry.node


def below_shared(path: KeyPath) -> KeyPath:
    if path[0] != "shared" or not path[1:]:
        help = "for a service's setting, give the service's name first"
        raise error(f"{path} is not a key below shared", help=help)
    return path


def shared_layers_named(spec: Spec, on: Sequence[str]) -> list[str]:
    """The layers of `--on`. Raises for one that cannot have shared values."""
    layers = layers_named(on)
    for layer in layers:
        spec.members(layer)
        if isinstance(layer, Intersection):
            raise error(f"{layer} has no shared values", help="name one group, or a cluster")
    return layers


def body_of(spec: Spec, layer: str) -> Node:
    """The node that holds a layer's `shared`."""
    return (spec.groups.get(layer) or spec.clusters[layer]).node if layer else spec.node


def bodies_up_to(spec: Spec, layer: str) -> list[Node]:
    """The bodies of a layer and of those below it on its first cluster, lowest first."""
    if not layer:
        return [spec.node]
    names = ["", *spec.clusters[spec.members(layer)[0]].layers]
    return [body_of(spec, name) for name in names[: names.index(layer) + 1]]


def _text_on(spec: Spec, cluster: str, path: KeyPath) -> str | None:
    nodes = (descend(body, path) for body in reversed(bodies_up_to(spec, cluster)))
    return next((node.text for node in nodes if node), None)


def refuse_other_list(bodies: list[Node], path: KeyPath) -> None:
    """`bodies` are those of the edited layer, which is the last, and of those below it."""
    for depth in range(2, len(path)):
        *lower, own = (descend(each, path[:depth]) for each in bodies)
        is_own = own and isinstance(own.data, list) and not own.tag
        if not is_own and any(each and isinstance(each.data, list) for each in (*lower, own)):
            help = f"lists do not merge: give the whole list, as {KeyPath(path[:depth])}:='[a, b]'"
            raise error(f"{path} is inside a list", help=help)
