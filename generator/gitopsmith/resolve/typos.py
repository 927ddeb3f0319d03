"""Mistakes that leave a valid spec, in which a value silently reaches nobody."""

from collections.abc import Iterable

from gitopsmith import meter
from gitopsmith.errors import Problems, nearest
from gitopsmith.labels import Selector
from gitopsmith.resolve.compile import Compiler
from gitopsmith.spec.model import Cluster, Service, Spec
from gitopsmith.spec.references import KeyPath, has_reference
from gitopsmith.yaml.nodes import at
from gitopsmith.yaml.read import Node
from gitopsmith.yaml.tags import INCLUDE

_Keys = dict[str | None, "_Keys"]
_WHOLE = None  # in a tree of keys: all that lies below is used
_MOST_COMPARED = 100_000
_CLOSE = 0.8  # a default is often meant, so only a very near miss counts


def check_shared(spec: Spec, referenced: Iterable[KeyPath], problems: Problems) -> None:
    """Warn of a group's or a cluster's key that nothing uses, but that resembles one in use."""
    used: _Keys = {}
    for reference in referenced:
        branch = used
        for key in reference:
            branch = branch.setdefault(key, {})
        branch[_WHOLE] = {}
    scopes = (entry.node.get("shared") for entry in spec.scopes)
    start, lowest = used.get("shared", {}), spec.node.get("shared")
    pending: list[tuple[Node | None, Node | None, _Keys, tuple[str, ...]]]
    pending = [(node, lowest, start, ("shared",)) for node in scopes]
    compared = 0
    while pending and compared < _MOST_COMPARED:
        node, below, branch, path = pending.pop()
        if _WHOLE in branch or node is None or not isinstance(node.data, dict):
            continue
        for key, child in node.data.items():
            lower = below.get(key) if below else None
            if key in branch:
                pending.append((child, lower, branch[key], (*path, key)))
            elif lower is None and compared < _MOST_COMPARED:
                compared += len(branch) * 10
                others = [each for each in branch if each is not None and each not in node.data]
                if match := nearest(key, others):
                    message = f"nothing uses {KeyPath((*path, key))}"
                    problems.warn(message, node.keys[key].place, f"did you mean {match}?")


def check_defaults(spec: Spec, compiler: Compiler, problems: Problems) -> None:
    """Warn where `default` hides a typo: no layer has the path, and its near miss goes unused."""
    shared = [node.get("shared") for node in (spec.node, *(each.node for each in spec.scopes))]
    used = {path[:depth] for path in compiler.referenced for depth in range(len(path) + 1)}
    for path, reference in {each.path: each for each in compiler.defaulted}.items():
        if path[0] == "shared":
            depth, known = _defined_part(path, list(filter(None, shared)))
            known = [key for key in known if (*path[:depth], key) not in used]
        else:
            depth, known = 1, list(spec.services) if path[0] == "services" else []
        step = path[depth] if depth < len(path) else ""
        if step and step not in known and (match := nearest(step, known, _CLOSE)):
            message = f"{KeyPath(path[: depth + 1])} is defined nowhere, so the default applies"
            problems.warn(message, reference.place, f"did you mean {match}?")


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


def check_overrides(spec: Spec, problems: Problems) -> None:
    """Warn of overrides that change nothing, though they look as if they did."""
    layers = spec.groups.keys() | spec.clusters.keys()
    for body in (*spec.templates.values(), *(x.bodies[-1] for x in spec.definitions.values())):
        values = body.node.get("values")
        found = values.get("overrides") if values else None
        if values and found and found.keys and found.keys.keys() <= layers:
            message = "this `overrides` is a Helm value, and overrides nothing"
            problems.warn(message, values.keys["overrides"].place, "indent it like `values`")
        for _, override in body.overrides.values():
            if values and (own := override.get("values")):
                _check_dotted_keys(own, values, problems)
    for service in spec.definitions.values():
        for name, (_, override) in service.bodies[-1].overrides.items():
            if (enabled := override.get("enabled")) and enabled.data is True:
                _check_reach(spec, service, name, enabled, problems)


def _check_dotted_keys(override: Node, values: Node, problems: Problems) -> None:
    """`image.tag` is a path to `helm --set`, but in a file it is one key."""
    meter.charge(len(override.keys))
    for key in (key for key in override.keys if "." in key and key not in values.keys):
        if at(values, key):
            message = f"{key} is one key here, and does not override the nested one"
            problems.warn(message, override.keys[key].place, "nest it, as in `values`")


def _check_reach(
    spec: Spec, service: Service, layer: str, enabled: Node, problems: Problems
) -> None:
    meter.charge(len(spec.clusters))
    members = [each for each in spec.clusters.values() if each.is_in(layer)]
    if members and not any(map(service.goes_to, members)):
        message = f"`only` or `except` leaves {service.name} out of {layer} all the same"
        problems.warn(message, enabled.place, "change that list")


def check_selectors(spec: Spec, problems: Problems) -> None:
    """Warn of a selector that no cluster can reach."""
    earlier: dict[Cluster, Selector] = {}
    for entry in (each for each in spec.clusters.values() if each.rank and not each.flawed):
        selector = Selector.of(entry.selector)
        if not selector.overlaps(selector):
            problems.warn(f"no labels can match the selector of {entry.name}", entry.place)
            continue
        for rival, theirs in earlier.items():
            if rival.outranks(entry) and theirs.covers(selector):
                message = f"{entry.name} gets no cluster: {rival.name} matches them all first"
                problems.warn(message, entry.place, f"move it above {rival.name}")
                break
        earlier[entry] = selector
