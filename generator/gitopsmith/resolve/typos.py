"""Mistakes that leave a valid spec, in which a value silently reaches nobody."""

from collections.abc import Iterable

from gitopsmith.base import meter
from gitopsmith.base.yaml.nodes import list_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import INCLUDE
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import Problems, nearest
from gitopsmith.resolve.compile import Compiler
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.model import Cluster, Service, Spec, layer_name
from gitopsmith.spec.references import KeyPath, has_reference

_Keys = dict[str | None, "_Keys"]
_WHOLE = None  # in a tree of keys: all that lies below is used
_MOST_COMPARED = 100_000
_ALIKE = 0.7
_CLOSE = 0.8  # a default is often meant, so only a very near miss counts


def check_shared(spec: Spec, referenced: Iterable[KeyPath], mistakes: Mistakes) -> None:
    """Refuse a group's or a cluster's key that nothing uses, but that resembles one in use."""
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
                if match := _misspelt(key, others):
                    message = f"nothing uses {KeyPath((*path, key))}"
                    place, help = node.keys[key].place, f"did you mean {match}?"
                    mistakes.refuse_unless_allowed("unused", message, place, help)


def _misspelt(key: str, used: list[str]) -> str | None:
    """The key in use that this one was probably meant to be: `domain` for `domian`."""
    if match := nearest(key, used, _ALIKE):
        return match
    # `hostname` for `host` is a slip too, but `dbHost` for `dbPort` is not.
    match = nearest(key, used)
    return match if match and (match.startswith(key) or key.startswith(match)) else None


def check_defaults(spec: Spec, compiler: Compiler, mistakes: Mistakes) -> None:
    """Refuse a `default` that hides a typo: no layer has the path, and a near miss is unused."""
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
            place, help = reference.place, f"did you mean {match}?"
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
    for body in (*spec.templates.values(), *(x.bodies[-1] for x in spec.definitions.values())):
        values = body.node.get("values")
        found = values.get("overrides") if values else None
        if values and found and found.keys and found.keys.keys() <= layers:
            message = "this `overrides` is a Helm value, and overrides nothing"
            place, help = values.keys["overrides"].place, "indent it like `values`"
            mistakes.refuse_unless_allowed("overrides-value", message, place, help)
    for service in spec.definitions.values():
        for name, (_, override) in service.bodies[-1].overrides.items():
            if (enabled := override.get("enabled")) and enabled.data is True:
                _check_reach(spec, service, name, enabled, mistakes)


def _check_reach(
    spec: Spec, service: Service, layer: str, enabled: Node, mistakes: Mistakes
) -> None:
    meter.charge(len(spec.clusters))
    members = [each for each in spec.clusters.values() if each.is_in(layer)]
    if members and not any(map(service.goes_to, members)):
        message = f"`only` or `except` leaves {service.name} out of {layer} all the same"
        help = "change that list to deploy it there, or remove `enabled: true`"
        mistakes.refuse_unless_allowed("left-out", message, enabled.place, help)


def check_selectors(spec: Spec, mistakes: Mistakes) -> None:
    """Refuse a selector that no cluster can reach."""
    earlier: dict[Cluster, Selector] = {}
    for entry in (each for each in spec.clusters.values() if each.rank and not each.flawed):
        selector = Selector.of(entry.selector)
        if not selector.overlaps(selector):
            message = f"no labels can match the selector of {entry.name}"
            help = "a cluster must meet all of its conditions: remove one that contradicts another"
            mistakes.refuse_unless_allowed("no-cluster", message, entry.place, help)
            continue
        for rival, theirs in earlier.items():
            if rival.outranks(entry) and theirs.covers(selector):
                message = f"{entry.name} gets no cluster: {rival.name} matches them all first"
                help = f"move it above {rival.name}"
                mistakes.refuse_unless_allowed("no-cluster", message, entry.place, help)
                break
        earlier[entry] = selector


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
