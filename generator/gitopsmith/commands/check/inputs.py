"""What is wrong with a deployment's own inputs: they do not render, or they miss the chart."""

import re
from collections.abc import Iterator

from gitopsmith import engines
from gitopsmith.base.place import Place
from gitopsmith.base.trees import Map, children, descend, entries
from gitopsmith.base.yaml.nodes import plain_map
from gitopsmith.base.yaml.tags import APPEND, MERGE
from gitopsmith.commands.check import places
from gitopsmith.commands.check.places import Path
from gitopsmith.commands.check.sites import CheckedEstate, Hit, Result
from gitopsmith.commands.check.suspects import UNKNOWN_VALUE
from gitopsmith.problems.problem import Problem, Problems
from gitopsmith.problems.rule import Finding, Rule
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.list_tags import ListEdit
from gitopsmith.resolve.scope import ServiceScope
from gitopsmith.resolve.terms import Term
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import KeyPath

# How Helm names a value: in a schema's complaint since 3.18 and before it, and in a template's.
_NAMED_VALUES = (
    re.compile(r"- at '(?P<path>[^']*)': (additional properties '(?P<key>[^']+)')?"),
    re.compile(r"- (\(root\)|(?P<path>[\w.-]+)): (Additional property (?P<key>\S+))?"),
    re.compile(r"at <\$?\.Values\.(?P<path>[\w.]+)>(?P<key>)"),
)


CANNOT_GENERATE = Rule("cannot-generate", "error", "`generate` refuses the spec.")


def refusals(estate: Estate, chosen: list[Deployment]) -> Iterator[Finding]:
    """The errors that `generate` would give for the chosen deployments."""
    problems = Problems()
    engines.build(estate, problems)
    services = {deployment.service.name for deployment in chosen}
    clusters = {deployment.cluster.name for deployment in chosen}
    for problem in problems:
        reach = [name for name in problem.clusters if name in clusters]
        if problem.severity == "error" and (reach or not problem.clusters):
            place = problem.place or estate.spec.node.place
            finding = CANNOT_GENERATE.at(place, problem.message, problem.help)
            for service in services & problem.services.keys() if problem.services else [""]:
                yield finding.reaching(service, reach)


RENDER_FAILED = Rule(
    "render-failed",
    "error",
    "Helm or kustomize fails.",
    "It also finds a chart that cannot be fetched, or whose schema refuses the values. The "
    "other services are still checked.",
)


def check(results: list[Result], side: CheckedEstate) -> Iterator[Hit]:
    for result in results:
        deployment = result.deployment
        for problem in result.failures:
            help = problem.help
            if deployment.settings.values_from and not help:
                help = "this is rendered without valuesFrom, which is read on the cluster"
            place = _place_of(problem, deployment)
            yield Hit(deployment, RENDER_FAILED.at(place, problem.message, help))
        if result.facts:
            for path, default in _edited_lists(deployment.values, result.facts.defaults, ()):
                yield from _replaced(deployment, side.scope(deployment), path, default)
        elif deployment.settings.chart and not result.failures:
            for key in deployment.values.data:
                message = f"nothing reads {KeyPath([key])}: this folder holds no chart"
                place = places.at_path(deployment.values, [key])
                yield Hit(deployment, UNKNOWN_VALUE.at(place, message, "remove the values"))


def _place_of(problem: Problem, deployment: Deployment) -> Place:
    """Services share a download, so the problem's own place may be another service's."""
    settings = deployment.settings
    name = problem.place.file.name if problem.place else ""
    in_chart = settings.local_chart and name.startswith(f"{settings.local_chart.path}/")
    if problem.place and (
        in_chart or (settings.kustomization and name in settings.kustomization.files)
    ):
        return problem.place
    for pattern in _NAMED_VALUES:
        if found := pattern.search(problem.message):
            path = [*re.split("[/.]", found["path"] or ""), found["key"]]
            path = list(filter(None, path))
            if path and not descend(deployment.values, path, children)[1]:
                return places.at_path(deployment.values, path)
    is_kustomize = not settings.chart or problem.message.startswith("kustomize")
    return places.at_path(settings.value, ["kustomize" if is_kustomize else "chart"])


def _edited_lists(value: Value, defaults: Map, path: Path) -> Iterator[tuple[Path, list[object]]]:
    """Those that have a tag, where the chart has a list of its own."""
    for key, child in entries(value).items():
        default = defaults.get(key)
        if child.node.tag in (APPEND, MERGE) and default and isinstance(default, list):
            yield (*path, key), default
        elif default and isinstance(child.data, dict):
            yield from _edited_lists(child, plain_map(default), (*path, key))


REPLACED_DEFAULT = Rule(
    "replaced-default",
    "error",
    "A list edit replaces the chart's list.",
    "That happens where `!append` or `!merge` has no layer below it.",
)


def _replaced(
    deployment: Deployment, scope: ServiceScope, path: Path, default: list[object]
) -> Iterator[Hit]:
    term: Term = scope.values
    for key in path:
        term = term.open(scope).data[key]
    if isinstance(term, ListEdit) and (node := term.without_base()):
        items = "item" if len(default) == 1 else f"{len(default)} items"
        message = (
            f"{node.tag} has no layer below it, so {KeyPath(path)} loses the chart's own {items}"
        )
        help = "copy them into the service's values, or remove the tag if that is meant"
        yield Hit(deployment, REPLACED_DEFAULT.at(node.place, message, help))
