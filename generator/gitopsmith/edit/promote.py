"""`promote`: make one environment run the versions that another runs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gitopsmith.edit.assignments import setting_shape
from gitopsmith.edit.draft import Draft
from gitopsmith.edit.fragments import SpecText
from gitopsmith.edit.images import split_image
from gitopsmith.edit.keys import holds, plain, value_at
from gitopsmith.edit.patch import ABSENT
from gitopsmith.edit.placement import place
from gitopsmith.edit.proof import prove, services_named_by
from gitopsmith.edit.value_edit import (
    ValueEdit,
    deployed,
    home_of_values,
    members,
    nearest_value,
    override_above,
    service_named,
)
from gitopsmith.edit.versions import Comparison, Versions, fingerprint
from gitopsmith.errors import Problems, error
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Spec, layer_name
from gitopsmith.spec.references import KeyPath, has_reference, parse_path

Wanted = dict[Deployment, Versions]
_EACH = re.compile(r"<<[^<>]*\beach\.")
_BY_HAND = "make the change by hand"


def promote(draft: Draft, name: str | None, origin: str, goal: str, keys: Sequence[str]) -> None:
    origin, goal = layer_name(origin), layer_name(goal)
    wanted = _wanted(draft, name, origin, goal, [parse_path(key) for key in keys])
    edits = [edit for service in wanted for edit in _edits(service, goal, draft.before.spec)]
    # What follows another version, by an alias or a reference, needs no line of its own.
    leaders = _leaders(draft.before, edits)
    after = place(draft, [edit for edit in edits if edit in leaders])
    if behind := {edit for edit in edits if edit not in leaders and edit.missed(after)}:
        after = place(draft, [edit for edit in edits if edit in leaders or edit in behind])
    prove(draft, edits, after)
    for service in wanted:
        _check_result(service, after, origin, draft.warnings)


def _wanted(
    draft: Draft, name: str | None, origin: str, goal: str, keys: list[KeyPath]
) -> list[Wanted]:
    """For each service that is on both sides."""
    estate, spec = draft.before, draft.before.spec
    if not origin or not goal:
        raise error("--from or --to is empty", help="name a group or a cluster")
    sources, targets = members(spec, origin), members(spec, goal)
    if both := [cluster for cluster in sources if cluster in targets]:
        raise error(f"{both[0]} is on both sides", help="--from and --to cannot share a cluster")
    for path in keys:
        setting_shape(path)
    wanted: list[Wanted] = []
    promoted: list[Deployment] = []
    for service in spec.definitions.values() if name is None else [service_named(spec, name)]:
        models, copies = deployed(estate, service, sources), deployed(estate, service, targets)
        if models and copies:
            promoted += models
            wanted.append(_of_service(models, copies, keys, draft.warnings))
    if not promoted:
        raise error(f"{f'{name} is not' if name else 'no service is'} on both {origin} and {goal}")
    for path in keys:
        if not any(value_at(each, path) for each in promoted):
            raise error(f"{path} is not set on {origin}", help="`gitopsmith show` lists the keys")
    return wanted


def _of_service(
    models: list[Deployment], copies: list[Deployment], keys: list[KeyPath], warnings: Problems
) -> Wanted:
    """An instance follows that of its name. One that the origin lacks follows all of them."""
    distinct: dict[str, dict[str, Deployment]] = defaultdict(dict)
    for each in models:
        versions = fingerprint(each, keys)
        distinct[each.service.name][versions] = distinct[""][versions] = each
    wanted = {}
    for copy in copies:
        own = distinct.get(copy.service.name) or distinct[""]
        wanted[copy] = _agreed(list(own.values()), copy, keys, warnings)
    return wanted


def _agreed(
    models: list[Deployment], copy: Deployment, keys: list[KeyPath], warnings: Problems
) -> Versions:
    model, *others = models
    first = Comparison(model, copy, warnings).versions(keys)
    for other in others:
        versions = Comparison(other, copy, warnings).versions(keys)
        for path in first | versions:
            if repr(first.get(path, ABSENT)) != repr(versions.get(path, ABSENT)):
                if model.service is not other.service:
                    message = f"{model.service.name} and {other.service.name} differ in {path}"
                    raise error(
                        f"{message}, so {copy.service.name} has none to follow", help=_BY_HAND
                    )
                names = f"{model.cluster.name} and {other.cluster.name}"
                message = f"{names} differ in {path} of {copy.service.name}"
                raise error(message, help="name one of them with --from")
    return first


def _edits(wanted: Wanted, goal: str, spec: Spec) -> Iterator[ValueEdit]:
    """Data is compared by its repr, for which 1 is not true."""
    definition = spec.definitions[next(iter(wanted)).service.definition]
    for path in dict.fromkeys(path for versions in wanted.values() for path in versions):
        now = {each: value_at(each, path) for each in wanted}
        new = {each: wanted[each].get(path, plain(now[each])) for each in wanted}
        spelling = {each: _with_references(now[each], path, new[each]) for each in wanted}
        # One line serves a whole group, if it is right for each cluster that it reaches.
        reached = {each for each in wanted if not override_above(each, path, goal)}
        agree = len({repr(spelling[each] or new[each]) for each in reached}) == 1
        batches: dict[tuple[str, str], list[Deployment]] = {}
        for each in wanted:
            if repr(new[each]) == repr(plain(now[each])):
                continue
            _refuse_one_instance(each, path, new)
            layer = goal if agree and each in reached else each.cluster.name
            if new[each] is ABSENT:
                layer = override_above(each, path, goal) or goal  # where the key stands
            batches.setdefault((layer, repr(new[each])), []).append(each)
        for (layer, _), (first, *rest) in batches.items():
            clusters = list(dict.fromkeys(each.cluster.name for each in (first, *rest)))
            yield ValueEdit(definition, layer, clusters, path, new[first], spelling[first])


def _refuse_one_instance(copy: Deployment, path: KeyPath, new: dict[Deployment, object]) -> None:
    """An override reaches all instances on its cluster, and would hide what each has of its own."""
    if not copy.service.item:
        return
    value = nearest_value(copy, path)
    neighbours = (data for each, data in new.items() if each.cluster is copy.cluster)
    if _EACH.search(value.node.text) or len(set(map(repr, neighbours))) > 1:
        message = f"{path} of {copy.service.name} is not the same for all instances"
        raise error(message, value.place, f"{_BY_HAND}. {home_of_values(copy.service)}")


def _with_references(now: Value | None, path: KeyPath, new: object) -> str | None:
    """`<< shared.registry >>/api:1.2` keeps its reference when only its tag moves."""
    old_image, new_image = split_image(path, plain(now)), split_image(path, new)
    if not (now and old_image and new_image and has_reference(now.node.text)):
        return None
    head = now.node.text.removesuffix(old_image.version)
    is_split = old_image.name == new_image.name and head != now.node.text
    return SpecText(head + new_image.version) if is_split else None


def _leaders(estate: Estate, edits: list[ValueEdit]) -> set[ValueEdit]:
    """Of those that share a node, the first. None that refers to a service."""
    by_node = {}
    for edit in reversed(edits):
        value = nearest_value(edit.deployments(estate)[0], edit.path)
        if not services_named_by(value):
            by_node[value.node] = edit
    return set(by_node.values())


def _check_result(wanted: Wanted, after: Estate, origin: str, warnings: Problems) -> None:
    for copy, versions in wanted.items():
        result = after.clusters[copy.cluster.name].get(copy.service.name)
        for path, data in versions.items():
            old, new = nearest_value(copy, path), value_at(result, path)
            if result and not holds(new, data):
                message = f"{path} of {copy.service.name} would follow this, and leave {origin}"
                raise error(message, (new or old).place, "give it a value of its own first")
            if old.sources and new and not new.sources:
                help = "it has a value of its own now"
                warnings.warn(f"{path} no longer follows this", old.place, help, **copy.on)
