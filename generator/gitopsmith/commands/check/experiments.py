"""The rules that render a chart once more, to see what makes a difference."""

from collections.abc import Collection, Iterator
from copy import deepcopy
from functools import cache, cached_property
from typing import Any

from gitopsmith.base.trees import Map, children, find, rebuilt
from gitopsmith.base.yaml.write import flow
from gitopsmith.commands.check.charts import RANDOMNESS, Facts, templates_in
from gitopsmith.commands.check.places import Path
from gitopsmith.commands.check.sites import CheckedEstate, ClusterRenderer, Hit, Result
from gitopsmith.commands.check.suspects import Suspect, Suspects
from gitopsmith.engines import named
from gitopsmith.engines.rendering import Rendering
from gitopsmith.problems.problem import some
from gitopsmith.problems.rule import Rule
from gitopsmith.render.objects import RenderedObject
from gitopsmith.render.renderer import Renderer
from gitopsmith.render.steady import RANDOM, steady
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.references import KeyPath


def check(results: list[Result], side: CheckedEstate, renderer: ClusterRenderer) -> Iterator[Hit]:
    """Deployments that a chart cannot tell apart, such as by a host's name, share an experiment."""
    engine = side.estate.spec.project.engine
    rendering, suspects_in = named(engine).rendering(), cache(Suspects)
    referenced = side.estate.layers.compiler.referenced
    alike: dict[tuple[object, ...], tuple[_Experiment, list[Deployment]]] = {}
    for result in results:
        if not (facts := result.facts):
            continue
        deployment, values = result.deployment, result.target.filled(result.deployment.values)
        found = suspects_in(facts).among(deployment.values, values)
        suspects = [x for x in found if not _is_referenced(x.path, deployment, referenced)]
        may_vary = not rendering.makes_releases and _may_vary(facts, values)
        if suspects or may_vary:
            outline = _outline(values, facts), result.target[1:], *suspects
            key = facts, deployment.service.name, deployment.settings.kustomization, outline
            experiment = _Experiment(
                renderer.for_engine(engine), result, values, suspects, may_vary
            )
            alike.setdefault(key, (experiment, []))[1].append(deployment)
    groups = list(alike.values())
    answers = renderer.each("Trying values", lambda group: group[0].run(), groups)
    for (_, deployments), (ignored, varying) in zip(groups, answers, strict=True):
        for deployment in deployments:
            for suspect in ignored:
                yield Hit(deployment, suspect.finding(deployment.values))
            yield from _unstable(deployment, varying, rendering)


def _may_vary(facts: Facts, values: Map) -> bool:
    return facts.may_vary or any(map(RANDOMNESS.search, templates_in(values)))


def _outline(values: Map, facts: Facts) -> str:
    """Of a text that the chart cannot compare with anything, it matters only that it is there."""

    def outlined(data: object) -> object:
        is_free = isinstance(data, str) and data and data not in facts.words and "{{" not in data
        return "text" if is_free else data

    return flow(rebuilt(values, outlined))


def _is_referenced(path: Path, deployment: Deployment, referenced: Collection[KeyPath]) -> bool:
    """Then the spec itself reads it."""
    start = "services", deployment.service.name, "values", *path
    return any(each[: len(start)] == start for each in referenced)


class _Experiment:
    def __init__(
        self,
        renderer: Renderer,
        result: Result,
        values: Map,
        suspects: list[Suspect],
        may_vary: bool,
    ) -> None:
        assert result.facts
        self._renderer, self._result, self._facts = renderer, result, result.facts
        self._values = values
        self._suspects, self._may_vary = suspects, may_vary

    def run(self) -> tuple[list[Suspect], list[tuple[RenderedObject, Path]]]:
        """The keys that the chart ignores, and the fields that differ on each render."""
        return self._ignored(), list(self._varying()) if self._may_vary else []

    def _render(self, values: Map, attempt: int = 1) -> list[RenderedObject] | None:
        settings, target = self._result.deployment.settings, self._result.target
        return self._renderer.experiment(self._facts.chart, settings, values, target, attempt)

    @cached_property
    def _baseline(self) -> list[RenderedObject] | None:
        """If only the chart's schema has refused the values, they still render without that."""
        if self._result.failures:
            return self._render(self._values)
        return self._result.outcome.parts["chart"]

    @cached_property
    def _repeat(self) -> list[RenderedObject] | None:
        if _may_vary(self._facts, self._values):
            return self._render(self._values, attempt=2)
        return self._baseline

    def _changes(self, values: Map) -> bool:
        """Whether other values give other objects, apart from what is random."""
        first, other = _bodies(self._baseline), _bodies(self._render(values))
        if first == other:
            return False
        noise = steady(first, _bodies(self._repeat))
        return bool(noise == RANDOM or steady(first, other) != noise)

    def _ignored(self) -> list[Suspect]:
        sure = [each for each in self._suspects if not each.is_passed_on]
        if not self._suspects or self._baseline is None:
            # The misspelt key may be why it fails.
            return [each for each in sure if each.path[-1] not in self._facts.words]
        if sure and self._changes(self._moved(sure)):
            sure = [each for each in sure if not self._changes(self._moved([each]))]
        return sure + [x for x in self._suspects if x.is_passed_on and self._is_misspelt(x)]

    def _is_misspelt(self, suspect: Suspect) -> bool:
        """In a map that may be passed on: it does nothing, and under the other name it would."""
        if suspect.path[-1] in self._printed:
            return False
        if self._changes(self._moved([suspect])):
            return False
        return self._changes(self._moved([suspect], to_what_is_meant=True))

    @cached_property
    def _printed(self) -> set[str]:
        return set(_keys_in(_bodies(self._baseline)))

    def _moved(self, suspects: list[Suspect], to_what_is_meant: bool = False) -> Map:
        values = deepcopy(self._values)
        for path, meant, _ in suspects:
            parent: Any = find(values, path[:-1], children)
            data = parent.pop(path[-1])
            if to_what_is_meant:
                parent.setdefault(meant[-1], data)
        return values

    def _varying(self) -> Iterator[tuple[RenderedObject, Path]]:
        first, second = self._baseline or [], self._repeat or []
        for one, other in zip(first, second, strict=False):
            if one is not other:
                yield from ((one, path) for path in _differences(one.body, other.body, ()))


def _bodies(objects: list[RenderedObject] | None) -> list[Map] | None:
    return None if objects is None else [each.body for each in objects]


def _keys_in(data: object) -> Iterator[str]:
    for key, item in children(data).items():
        yield key
        yield from _keys_in(item)


def _differences(first: object, second: object, path: Path) -> Iterator[Path]:
    if first != second:
        one, other = children(first), children(second)
        if not one or one.keys() != other.keys():
            yield path
        else:
            for key in one:
                yield from _differences(one[key], other[key], (*path, key))


UNSTABLE_RENDER = Rule(
    "unstable-render",
    "warning",
    "A chart renders differently each time.",
    "It is found only on Argo CD, and in a field that `ignoreDrift` does not list.",
)


def _unstable(
    deployment: Deployment, varying: list[tuple[RenderedObject, Path]], rendering: Rendering
) -> Iterator[Hit]:
    fields: dict[str, list[str]] = {}
    for rendered, path in varying:
        if not _is_excused(deployment, rendered, path, rendering):
            # A message with a random name in it would be another one on each cluster.
            is_named = (rendered, ("metadata", "name")) not in varying
            subject = str(rendered) if is_named else rendered.kind
            fields.setdefault(subject, []).append(str(KeyPath(path)))
    for subject, paths in fields.items():
        message = (
            f"{subject} differs on each render, in {some(paths)}, so it changes with each sync"
        )
        help = (
            "give the chart a fixed value or an existing Secret, or list the field in ignoreDrift"
        )
        yield Hit(deployment, UNSTABLE_RENDER.at(deployment.service.place, message, help))


def _is_excused(
    deployment: Deployment, rendered: RenderedObject, path: Path, rendering: Rendering
) -> bool:
    settings = deployment.settings
    pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)
    for drift in settings.ignore_drift:
        is_meant = drift["kind"] == rendered.kind and drift.get("name") in (None, rendered.name)
        if is_meant and any(f"{pointer}/".startswith(f"{x}/") for x in drift.get("paths", ())):
            return True
    return rendering.is_hook(rendered.annotations) or rendering.ignores_drift(
        settings, rendered.kind
    )
