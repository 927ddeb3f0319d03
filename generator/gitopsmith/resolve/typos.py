"""Mistakes that leave a valid spec, in which a value silently reaches nobody."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate, product

from gitopsmith.base import meter
from gitopsmith.base.trees import entries, find
from gitopsmith.base.yaml.nodes import is_set, list_at, map_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import INCLUDE
from gitopsmith.kube.image import is_image_version
from gitopsmith.kube.selector import Selector, can_match
from gitopsmith.problems.problem import GitopsmithError, Problems, nearest
from gitopsmith.resolve.compile import INDEX, Compiler, is_dotted
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.layers import SettingsLayer
from gitopsmith.resolve.terms import Scope, Term
from gitopsmith.resolve.value import Value
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.model import Cluster, Spec, layer_name
from gitopsmith.spec.references import KeyPath, has_reference

_Keys = dict[str | None, "_Keys"]
_WHOLE = None  # in a tree of keys: all that lies below is used
_MOST_COMPARED = 100_000
_KEYS_OF_VALUES = ["values", "valuesFiles", "valuesFrom", "byChartVersion"]
_NO_CHART = "only a chart reads values: remove them, or for manifests use << shared.KEY >>"
_HELP = "lists are replaced whole, unless you write !merge [{name: …}] or !append […]"
_ALIKE = 0.7  # how like a used key an unused one must be
_CLOSE = 0.8  # a default is often meant, so only a very near miss counts


def check_shared(spec: Spec, referenced: Iterable[KeyPath], mistakes: Mistakes) -> None:
    """Refuse a group's or a cluster's key that nothing uses, but that resembles one in use."""
    used = _as_tree(referenced).get("shared", {})
    lowest = spec.node.get("shared")
    # Each map to visit, with the top-level map at its path, and the keys that are used in it.
    pending: list[tuple[Node | None, Node | None, _Keys, tuple[str, ...]]]
    pending = [(entry.node.get("shared"), lowest, used, ("shared",)) for entry in spec.scopes]
    compared = 0
    while pending and compared < _MOST_COMPARED:
        node, below, branch, path = pending.pop()
        if _WHOLE in branch or node is None:
            continue
        for key, child in map_at(node).items():
            lower = below.get(key) if below else None
            if key in branch:
                pending.append((child, lower, branch[key], (*path, key)))
            elif lower is None and compared < _MOST_COMPARED:
                compared += len(branch) * 10
                others = [name for name in branch if name is not None and name not in node.data]
                if match := _misspelt(key, others):
                    message = f"nothing uses {KeyPath((*path, key))}"
                    help = f"did you mean {match}?"
                    mistakes.refuse_unless_allowed("unused", message, node.keys[key].place, help)


def _as_tree(paths: Iterable[KeyPath]) -> _Keys:
    tree: _Keys = {}
    for path in paths:
        branch = tree
        for key in path:
            branch = branch.setdefault(key, {})
        branch[_WHOLE] = {}
    return tree


def _misspelt(key: str, used: list[str]) -> str | None:
    """The key in use that this one was probably meant to be: `domain` for `domian`."""
    if match := nearest(key, used, _ALIKE):
        return match
    # `hostname` for `host` is a slip too, but `dbHost` for `dbPort` is not.
    match = nearest(key, used)
    return match if match and (match.startswith(key) or key.startswith(match)) else None


def check_defaults(spec: Spec, compiler: Compiler, mistakes: Mistakes) -> None:
    """Refuse a `default` that hides a typo: no layer has the path, and a near miss is unused."""
    scopes = [spec.node, *(entry.node for entry in spec.scopes)]
    shared = [node for scope in scopes if (node := scope.get("shared"))]
    used = {path[:depth] for path in compiler.referenced for depth in range(len(path) + 1)}
    for path, reference in {last.path: last for last in compiler.defaulted}.items():
        if path[0] == "shared":
            depth, known = _defined_part(path, shared)
            known = [key for key in known if (*path[:depth], key) not in used]
        else:
            depth = 1
            known = list(spec.services) if path[0] == "services" else []
        step = path[depth] if depth < len(path) else ""
        if step and step not in known and (match := nearest(step, known, _CLOSE)):
            message = f"{KeyPath(path[: depth + 1])} is defined nowhere, so the default applies"
            place = reference.place
            help = f"did you mean {match}?"
            mistakes.refuse_unless_allowed("undefined", message, place, help, reference.node.place)


def _defined_part(path: KeyPath, layers: list[Node]) -> tuple[int, list[str]]:
    """How far some layer of `shared` defines the path, and the keys that there are instead."""
    for depth in range(1, len(path)):
        meter.charge(len(layers))
        below = [node.data[path[depth]] for node in layers if path[depth] in node.keys]
        if any(has_reference(node.data) or node.tag == INCLUDE for node in layers):
            break  # it may stand for a map with any keys
        if not below:
            return depth, list({key: None for node in layers for key in node.keys})
        layers = below
    return len(path), []


def check_overrides(spec: Spec, mistakes: Mistakes) -> None:
    """Refuse overrides that change nothing, though they look as if they did."""
    layers = spec.groups.keys() | spec.clusters.keys()
    for body in spec.bodies:
        names = map_at(body.node, "values.overrides").keys()
        if names and names <= layers:
            message = "this `overrides` is a Helm value, and overrides nothing"
            help = "indent it like `values`"
            place = body.node.data["values"].keys["overrides"].place
            mistakes.refuse_unless_allowed("overrides-value", message, place, help)
    for service in spec.definitions.values():
        for layer, (_, override) in service.bodies[-1].overrides.items():
            enabled = override.get("enabled")
            if not enabled or enabled.data is not True:
                continue
            meter.charge(len(spec.clusters))
            members = [cluster for cluster in spec.clusters.values() if cluster.is_in(layer)]
            if members and not any(map(service.goes_to, members)):
                message = f"`only` or `except` leaves {service.name} out of {layer} all the same"
                help = "change that list to deploy it there, or remove `enabled: true`"
                mistakes.refuse_unless_allowed("left-out", message, enabled.place, help)


def check_secret_fetches(secret: Value, deployment: Deployment, mistakes: Mistakes) -> None:
    spec = secret.data["spec"].data
    if not any(spec[key].data for key in ("data", "dataFrom") if key in spec):
        message = "External Secrets refuses an ExternalSecret that fetches nothing"
        place = deployment.settings.value.at("secrets", "spec").place
        help = "add `keys` or spec.dataFrom"
        mistakes.refuse_unless_allowed("no-keys", message, place, help, **deployment.on)


def check_unread_values(
    estate: Estate, chartless: list[Deployment], referenced: set[SettingsLayer], mistakes: Mistakes
) -> None:
    """Refuse a layer's values if no chart reads them on any cluster, and no reference either."""
    stacks = {used.layers for used in estate.deployments if used.settings.chart}
    read_by_chart = {layer for stack in stacks for layer in stack}
    for deployment in chartless:
        for layer, key in product(_own_layers(deployment), _KEYS_OF_VALUES):
            is_read = layer in read_by_chart or (layer in referenced and key != "valuesFrom")
            if not is_read and is_set(layer.node, key):
                message = f"`{key}` has no effect without a chart"
                place = layer.node.keys[key].place
                mistakes.refuse_unless_allowed("unused", message, place, _NO_CHART, **deployment.on)


def _own_layers(deployment: Deployment) -> Iterator[SettingsLayer]:
    """The layers above what a service inherits, and above a chart that a higher layer drops."""
    for layer in reversed(deployment.layers):
        yield layer
        if layer.node is deployment.service.node or "chart" in layer.options:
            return


def check_selectors(spec: Spec, mistakes: Mistakes) -> None:
    """Refuse a selector that no cluster can reach."""
    earlier: dict[Cluster, Selector] = {}
    for entry in spec.entries.values():
        if entry.selector is None or entry.flawed:
            continue
        selector = Selector.of(entry.selector)
        if not selector.overlaps(selector):
            message = f"no labels can match the selector of {entry.name}"
            help = "a cluster must meet all of its conditions: remove one that contradicts another"
            mistakes.refuse_unless_allowed("no-cluster", message, entry.place, help)
            continue
        for rival, rival_selector in earlier.items():
            if rival.outranks(entry) and rival_selector.covers(selector):
                message = f"{entry.name} gets no cluster: {rival.name} matches them all first"
                help = f"move it above {rival.name}"
                mistakes.refuse_unless_allowed("no-cluster", message, entry.place, help)
                break
        earlier[entry] = selector


def check_label_groups(spec: Spec, mistakes: Mistakes) -> None:
    """Refuse a group whose selector contradicts that of every selector entry."""
    entries = spec.entries.values()
    if all(entry.target for entry in entries) or any(entry.flawed for entry in entries):
        return
    in_use = {name for entry in entries for name in (*entry.groups, *entry.label_groups)}
    for name, group in spec.groups.items():
        if group.selector and can_match([group.selector]) and name not in in_use:
            message = f"{name} gets no cluster: its selector contradicts that of every entry"
            help = (
                "a group adds no cluster to the estate: widen an entry's selector, or add an entry"
            )
            mistakes.refuse_unless_allowed("no-cluster", message, group.place, help)


def check_stages(spec: Spec, mistakes: Mistakes, problems: Problems) -> None:
    """Refuse a canary stage that follows a wider one, since a release would not try it first."""
    earlier: dict[str, set[str]] = {}
    for node in list_at(spec.node, "stages"):
        name = layer_name(node.text)
        members = {entry.name for entry in spec.clusters.values() if entry.is_in(name)}
        meter.charge(len(spec.clusters) + len(earlier) * len(members) // 8)
        wider = next((stage for stage in earlier if members < earlier[stage]), None)
        if members and wider:
            message = f"the stage {node.text} is skipped, since {wider} takes its clusters first"
            help = f"list it before {wider}, or remove it"
            mistakes.refuse("hidden-stage", message, node.place, help)
        elif name not in spec.stages and not problems.failed:  # an error may be why it has none
            message = f"the stage {node.text} has no cluster, so it is skipped"
            help = "a cluster belongs to the first stage that holds it"
            problems.warn(message, node.place, help)
        earlier[name] = members


class SetSyntax:
    """Refuses keys in values that are written as for `helm --set`, where they would be paths.

    In values, `image.tag` is one key. A layer replaces a list whole, so `hosts[0]` changes no item.
    """

    def __init__(self, mistakes: Mistakes, merge: Callable[[Term, Term], Term]) -> None:
        self._mistakes, self._merge = mistakes, merge
        self._compared: set[tuple[Term, Term]] = set()  # many deployments share a pair of layers
        self._beside_nested = cache(self._find_beside_nested)

    def check_indexes(self, layers: Sequence[Term], scope: Scope) -> None:
        """Refuse a key that is meant to change one item of a lower layer's list."""
        for below, layer in zip(accumulate(layers[:-1], self._merge), layers[1:], strict=True):
            if (below, layer) not in self._compared:
                self._compared.add((below, layer))
                self._compare(below, layer, scope)

    def _compare(self, low: Term, high: Term, scope: Scope) -> None:
        with suppress(GitopsmithError):  # of a reference that a higher layer replaces
            upper = high.open(scope)
            if not entries(upper):
                return
            meter.charge(2 * len(upper.data))
            lower = low.open(scope).data
            if isinstance(lower, list) and all(map(INDEX.match, upper.data)):
                message = "this map replaces the list of a lower layer, and changes no item of it"
                self._mistakes.refuse_unless_allowed("list-index", message, upper.node.place, _HELP)
            if not isinstance(lower, dict):
                return
            for key, term in upper.data.items():
                if key in lower:
                    self._compare(lower[key], term, scope)
                elif (index := INDEX.search(key)) and _has_list(low, key[: index.start()], scope):
                    message = f"{key} is one key here, and changes no item of the lower list"
                    place = (upper.node.keys.get(key) or upper.node).place
                    self._mistakes.refuse_unless_allowed("list-index", message, place, _HELP)

    def check_dots(self, values: Value, **on: str) -> None:
        """Refuse a dotted key that is meant to set a nested one."""
        for key, parent in self._beside_nested(values):
            self._refuse_dotted(key, parent, "does not override the nested one", on)
        for key in values.data:
            # The nested one is then in the chart's own values, which we may not have.
            if is_dotted(key) and is_image_version(key.split("."), []) and not _nests(values, key):
                self._refuse_dotted(key, values, "does not set the image's version", on)

    def _find_beside_nested(self, parent: Value) -> list[tuple[str, Value]]:
        """Each dotted key in or below a map that has the same path nested too, with that map."""
        dotted = []
        for key, item in parent.data.items():
            if is_dotted(key) and _nests(parent, key):
                dotted.append((key, parent))
            if type(item.data) is dict:
                dotted += self._beside_nested(item)
        return dotted

    def _refuse_dotted(self, key: str, parent: Value, effect: str, on: dict[str, str]) -> None:
        message = f"{key} is one key here, and {effect}"
        # A merged map has the key nodes of its highest layer only.
        place = (parent.node.keys.get(key) or parent.data[key]).place
        help = "nest it: " + key.replace(".", ": {") + ": …" + "}" * key.count(".")
        self._mistakes.refuse_unless_allowed("dotted-key", message, place, help, **on)


def _nests(parent: Value, dotted_key: str) -> bool:
    return find(parent, dotted_key.split(".")) is not None


def _has_list(root: Term, dotted_path: str, scope: Scope) -> bool:
    last = find(root, dotted_path.split("."), lambda term: entries(term.open(scope)))
    return last is not None and isinstance(last.open(scope).data, list)
