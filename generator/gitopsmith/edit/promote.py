"""`promote`: make one environment run the versions that another runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from gitopsmith.edit.assignments import setting_shape
from gitopsmith.edit.draft import Draft
from gitopsmith.edit.fragments import SpecText
from gitopsmith.edit.images import split_image
from gitopsmith.edit.keys import plain, value_at
from gitopsmith.edit.patch import ABSENT
from gitopsmith.edit.settle import Wish, members, outranks, service_named, settle
from gitopsmith.edit.versions import Comparison, Versions, fingerprint
from gitopsmith.errors import Problems, error
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import KeyPath, has_reference, parse_path


def promote(draft: Draft, name: str | None, origin: str, goal: str, keys: Sequence[str]) -> None:
    estate, spec = draft.before, draft.before.spec
    if not origin or not goal:
        raise error("--from or --to is empty", help="name a group or a cluster")
    sources, targets = members(spec, origin), members(spec, goal)
    if both := [cluster for cluster in sources if cluster in targets]:
        raise error(f"{both[0]} is on both sides", help="--from and --to cannot share a cluster")
    paths = [parse_path(key) for key in keys]
    for path in paths:
        setting_shape(path)
    wishes: list[Wish] = []
    promoted: list[Deployment] = []
    for service in spec.services.values() if name is None else [service_named(spec, name)]:
        deployed = {each.cluster.name: each for each in estate.deployments_of(service.name)}
        models = [deployed[cluster] for cluster in sources if cluster in deployed]
        copies = [deployed[cluster] for cluster in targets if cluster in deployed]
        if models and copies:
            promoted += models
            wishes += _wishes(models, copies, goal, paths, draft.warnings)
    if not promoted:
        raise error(f"{f'{name} is not' if name else 'no service is'} on both {origin} and {goal}")
    for path in paths:
        if not any(value_at(each, path) for each in promoted):
            raise error(f"{path} is not set on {origin}", help="`gitopsmith show` lists the keys")
    settle(draft, wishes)


def _wishes(
    models: list[Deployment],
    copies: list[Deployment],
    goal: str,
    keys: list[KeyPath],
    warnings: Problems,
) -> Iterator[Wish]:
    distinct = list({fingerprint(each, keys): each for each in models}.values())
    wanted = {each: _agreed(distinct, each, keys, warnings) for each in copies}
    for path in dict.fromkeys(path for versions in wanted.values() for path in versions):
        now = {each: value_at(each, path) for each in copies}
        new = {each: wanted[each].get(path, plain(now[each])) for each in copies}
        spelling = {each: _with_references(now[each], path, new[each]) for each in copies}
        # One line serves a whole group, if it is right for each cluster that it reaches.
        reached = {each for each in copies if not outranks(now[each], each, goal)}
        agree = len({repr(spelling[each] or new[each]) for each in reached}) == 1
        batches: dict[tuple[str, str], list[Deployment]] = {}
        for each in copies:
            if repr(new[each]) == repr(plain(now[each])):
                continue
            layer = goal if agree and each in reached else each.cluster.name
            if new[each] is ABSENT:
                layer = outranks(now[each], each, "") or layer
            batches.setdefault((layer, repr(new[each])), []).append(each)
        for (layer, _), (first, *rest) in batches.items():
            clusters = [each.cluster.name for each in (first, *rest)]
            yield Wish(first.service, layer, clusters, path, new[first], spelling[first])


def _agreed(
    models: list[Deployment], copy: Deployment, keys: list[KeyPath], warnings: Problems
) -> Versions:
    model, *others = models
    first = Comparison(model, copy, warnings).versions(keys)
    for other in others:
        versions = Comparison(other, copy, warnings).versions(keys)
        for path in first | versions:
            if repr(first.get(path, ABSENT)) != repr(versions.get(path, ABSENT)):
                names = f"{model.cluster.name} and {other.cluster.name}"
                message = f"{names} differ in {path} of {copy.service.name}"
                raise error(message, help="name one of them with --from")
    return first


def _with_references(now: Value | None, path: KeyPath, new: Any) -> str | None:
    """`<< shared.registry >>/api:1.2` keeps its reference when only its tag moves."""
    old_image, new_image = split_image(path, plain(now)), split_image(path, new)
    if not (now and old_image and new_image and has_reference(now.node.text)):
        return None
    head = now.node.text.removesuffix(old_image[1])
    is_split = old_image[0] == new_image[0] and head != now.node.text
    return SpecText(head + new_image[1]) if is_split else None
