"""What is wrong with a deployment's own inputs: they do not render, or they miss the chart."""

import re
from collections.abc import Iterable, Iterator

from gitopsmith import engines
from gitopsmith.base.groups import grouped
from gitopsmith.base.place import Place
from gitopsmith.base.trees import Map, children, descendants, entries, find
from gitopsmith.base.yaml.nodes import plain_list
from gitopsmith.base.yaml.tags import APPEND, MERGE
from gitopsmith.commands.check.experiments import UNKNOWN_VALUE
from gitopsmith.commands.check.sites import CheckedEstate, Hit, RenderedDeployment, key_place
from gitopsmith.problems.problem import Problem, Problems
from gitopsmith.problems.rule import Finding, Rule
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.terms import ListEdit, Term
from gitopsmith.spec.model import names_in
from gitopsmith.spec.references import KeyPath

# How Helm names a value: in a schema's complaint since 3.18 and before it, and in a template's.
_NAMED_VALUES = (
    re.compile(r"- at '(?P<path>[^']*)': (additional properties '(?P<key>[^']+)')?"),
    re.compile(r"- (\(root\)|(?P<path>[\w.-]+)): (Additional property (?P<key>\S+))?"),
    re.compile(r"at <\$?\.Values\.(?P<path>[\w.]+)>(?P<key>)"),
)


CANNOT_GENERATE = Rule("cannot-generate", "error", "`generate` refuses the spec.")


def refusals(installations: Iterable[Estate], chosen: list[Deployment]) -> Iterator[Finding]:
    """The errors that `generate` would give for the chosen deployments."""
    findings = (finding for part in installations for finding in _refusals_in(part, chosen))
    alike = grouped(((finding, finding.service), finding) for finding in findings)
    for (finding, service), copies in alike.items():
        yield finding.reaching(service, (name for copy in copies for name in copy.clusters))


def _refusals_in(installation: Estate, chosen: list[Deployment]) -> Iterator[Finding]:
    problems = Problems()
    engines.build(installation, problems)
    services = {deployment.service.name for deployment in chosen}
    entries = {deployment.cluster.entry.name for deployment in chosen}
    for problem in problems:
        reach = [name for name in problem.clusters if names_in(name)[0] in entries]
        if problem.severity == "error" and (reach or not problem.clusters):
            place = problem.place or installation.spec.node.place
            finding = CANNOT_GENERATE.at(place, problem.message, problem.help)
            about = services & problem.services.keys() if problem.services else {""}
            yield from (finding.reaching(service, reach) for service in about)


RENDER_FAILED = Rule(
    "render-failed",
    "error",
    "Helm or kustomize fails.",
    "It also finds a chart that cannot be fetched, or whose schema refuses the values. The "
    "other services are still checked.",
)


def check(results: list[RenderedDeployment], checked: CheckedEstate) -> Iterator[Hit]:
    """The renders that fail, the lists that an edit replaces, and values that have no chart."""
    for result in results:
        deployment = result.deployment
        for problem in result.failures:
            help = problem.help
            if deployment.settings.values_from and not help:
                help = "this is rendered without valuesFrom, which is read on the cluster"
            place = _place_of(problem, deployment)
            yield Hit(result, RENDER_FAILED.at(place, problem.message, help))
        if result.facts:
            yield from _replaced_defaults(result, result.facts.defaults, checked)
        elif deployment.settings.chart and not result.failures:
            for key in deployment.values.data:
                message = f"nothing reads {KeyPath([key])}: this folder holds no chart"
                place = key_place(deployment.values, [key])
                yield Hit(result, UNKNOWN_VALUE.at(place, message, "remove the values"))


def _place_of(problem: Problem, deployment: Deployment) -> Place:
    """The line that a failed render leads back to: in a chart's file, a value or a setting."""
    settings = deployment.settings
    if problem.place:  # services share a download, so this may be another service's place
        name = problem.place.file.name
        in_chart = settings.local_chart and name.startswith(f"{settings.local_chart.path}/")
        if in_chart or (settings.kustomization and name in settings.kustomization.files):
            return problem.place
    for pattern in _NAMED_VALUES:
        if match := pattern.search(problem.message):
            path = [key for key in (*re.split("[/.]", match["path"] or ""), match["key"]) if key]
            if path and find(deployment.values, path, children) is not None:
                return key_place(deployment.values, path)
    is_kustomize = not settings.chart or problem.message.startswith("kustomize")
    return key_place(settings.value, ["kustomize" if is_kustomize else "chart"])


REPLACED_DEFAULT = Rule(
    "replaced-default",
    "error",
    "A list edit replaces the chart's list.",
    "That happens where `!append` or `!merge` has no layer below it.",
)


def _replaced_defaults(
    result: RenderedDeployment, defaults: Map, checked: CheckedEstate
) -> Iterator[Hit]:
    deployment = result.deployment
    for path, value in descendants(deployment.values, entries):
        if value.node.tag not in (APPEND, MERGE):
            continue
        if not (default := plain_list(find(defaults, path))):
            continue
        scope = checked.scope(deployment)
        term: Term = scope.values
        for key in path:
            term = term.open(scope).data[key]
        if isinstance(term, ListEdit) and (node := term.without_base()):
            items = "item" if len(default) == 1 else f"{len(default)} items"
            loss = f"{KeyPath(path)} loses the chart's own {items}"
            message = f"{node.tag} has no layer below it, so {loss}"
            help = "copy them into the service's values, or remove the tag if that is meant"
            yield Hit(result, REPLACED_DEFAULT.at(node.place, message, help))
