"""A diff of the rendered Kubernetes objects, in place of the settings that lead to them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from gitopsmith.analysis.compare.estates import Diff, Difference, hidden_fields
from gitopsmith.analysis.compare.sides import blamed_on
from gitopsmith.analysis.hiding import passwords_of
from gitopsmith.analysis.trace.origins import OBJECT_LISTS, by_name
from gitopsmith.problems.problem import Problems, some
from gitopsmith.problems.secrecy.trees import Finder
from gitopsmith.render import Parts, render_all
from gitopsmith.render.steady import RANDOM, await_next_second, steady
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.value import DEFAULT, Value, build

# What these settings do shows in the objects. The others steer the engine, and stay in the diff.
_CHART_INPUTS = ("values", "chartFiles", "kustomize", "kustomizeFiles")
_RENDERED = (*_CHART_INPUTS, "externalSecret", *OBJECT_LISTS)
_KEYS = {"manifestsBefore": "manifestsBefore", "chart": "objects", "manifests": "manifests"}

PartsByDeployment = dict[Deployment, Parts]


def renders_needed(diff: Diff) -> int:
    """At most: each side of each difference, twice."""
    return 2 * sum(bool(each.old) + bool(each.new) for each in diff.differences)


def with_objects(diff: Diff, revision: str, on_done: Callable[[], None]) -> Diff:
    def render(differences: Sequence[Difference]) -> PartsByDeployment:
        news = dict.fromkeys(each.successor for each in differences if each.successor)
        rendered = render_all(diff.new, news, diff.warnings, on_done=on_done)
        if diff.old:
            olds = (each.old for each in differences if each.old)
            with blamed_on(revision):
                rendered |= render_all(diff.old, olds, Problems(), on_done=on_done)
        return rendered

    rendered = render(diff.differences)
    if unequal := [each for each in diff.differences if _charts_differ(each, rendered)]:
        await_next_second()
        for deployment, again in render(unequal).items():
            rendered[deployment] = _steady_parts(rendered[deployment], again)

    def objects(deployment: Deployment | None) -> Value:
        parts = rendered[deployment] if deployment else {}
        return _by_part(build(parts, diff.new.spec.node, DEFAULT))

    estates, finder = [each for each in (diff.old, diff.new) if each], Finder()
    passwords = cache(lambda service: passwords_of(service, *estates))

    def known(difference: Difference) -> frozenset[str]:
        """A chart may put a secret of its values anywhere."""
        sides = filter(None, (difference.old, difference.successor))
        in_values = (finder.secrets(side.values, "") for side in sides)
        return passwords(difference.service).union(*in_values)

    renamed = {each.renamed_to for each in diff.differences if each.renamed_to}
    differences = []
    for each in diff.differences:
        fields = [field for field in each.fields if field.key[0] not in _RENDERED]
        if each.new not in renamed:
            old, new = objects(each.old), objects(each.successor)
            fields += hidden_fields(old, new, known(each))
            _warn_of_unseen(each, old.at("objects"), new.at("objects"), diff.warnings)
        differences.append(replace(each, fields=fields))
    return replace(diff, differences=[each for each in differences if each.matters], rendered=True)


def _charts_differ(difference: Difference, rendered: PartsByDeployment) -> bool:
    sides = difference.old, difference.successor
    old, new = (side and rendered[side].get("chart") for side in sides)
    return old != new


def _by_part(parts: Value) -> Value:
    """Parts are kept apart, since an object that moves to another is deleted and made anew."""
    none = Value([], parts.node, DEFAULT)
    data = {key: by_name(parts.data.get(kind, none)) for kind, key in _KEYS.items()}
    if secrets := parts.data.get("secrets"):
        data = {"externalSecret": secrets.data[0], **data}
    return Value(data, parts.node, DEFAULT)


def _steady_parts(first: Parts, second: Parts) -> Parts:
    if len(first.get("chart", ())) != len(second.get("chart", ())):
        return first
    return {kind: steady(objects, second[kind]) for kind, objects in first.items()}


def _warn_of_unseen(difference: Difference, old: Value, new: Value, warnings: Problems) -> None:
    """Of changes that may reach the cluster although the objects do not show them."""
    if not (difference.old and (deployment := difference.successor)):
        return
    if keys := [str(key) for key, leaf in new.leaves(("objects",)) if RANDOM in str(leaf.data)]:
        message = f"not compared, since it differs on each render: {some(keys, 4)}"
        help = "diff without --manifests shows the values that change"
        warnings.warn(message, None, help, **deployment.on)
    elif old.same(new) and any(field.key[0] in _CHART_INPUTS for field in difference.fields):
        message = "values or files change, but nothing that they render does"
        help = "on a cluster it may, if the chart reads .Capabilities or calls lookup"
        warnings.warn(message, None, help, **deployment.on)
