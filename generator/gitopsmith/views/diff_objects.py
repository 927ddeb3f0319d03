"""A diff of the rendered Kubernetes objects, in place of the settings that lead to them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from gitopsmith.errors import Problems
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.value import Value, build
from gitopsmith.views.diff import Diff, Fields
from gitopsmith.views.history import blamed_on
from gitopsmith.views.origins import DEFAULT, OBJECT_LISTS, by_name
from gitopsmith.views.render import render_all

# What these settings do shows in the objects. The others steer the engine, and stay in the diff.
_RENDERED = ("values", "chartFiles", "kustomize", "kustomizeFiles", "externalSecret", *OBJECT_LISTS)


def to_render(diff: Diff) -> tuple[list[Deployment], list[Deployment]]:
    """The old and the new deployments that differ. Equal settings give equal objects."""
    olds = [each.old for each in diff.differences if each.old]
    return olds, [each.new for each in diff.differences if each.new]


def with_objects(
    diff: Diff, revision: str, problems: Problems, on_done: Callable[[], None]
) -> Diff:
    olds, news = to_render(diff)
    rendered = render_all(diff.new, news, problems, on_done=on_done)
    if diff.old:
        with blamed_on(revision):
            rendered |= render_all(diff.old, olds, Problems(), on_done=on_done)
    node, compare = diff.new.spec.node, Fields()

    def objects(deployment: Deployment | None) -> Value:
        listed = build(rendered[deployment] if deployment else [], node, DEFAULT)
        return Value({"objects": by_name(listed)}, node, DEFAULT)

    renamed = {each.renamed_to for each in diff.differences if each.renamed_to}
    differences = []
    for each in diff.differences:
        fields = [field for field in each.fields if field.key[0] not in _RENDERED]
        if each.new not in renamed:
            fields += compare(objects(each.old), objects(each.successor))
        differences.append(replace(each, fields=fields))
    return replace(diff, differences=[each for each in differences if each.matters])
