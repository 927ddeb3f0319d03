"""Refuse the options with which a new label would not update an Application in place."""

import re
from collections.abc import Iterator

from gitopsmith.base.groups import grouped
from gitopsmith.base.trees import Map, children, entries, find
from gitopsmith.base.yaml.nodes import plain_list, plain_map
from gitopsmith.engines.argocd.write.apps import App
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.value import Value
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.model import Project, Spec

# The start of a jq expression, as far as it is a plain path.
_JQ_PATH = re.compile(r'(?:\.\w+|\.?\[\d+\]|\.?\["[^"]*"\]|\."[^"]*")*')
_JQ_STEP = re.compile(r'"([^"]*)"|(\w+)')
# The options of a source that name its release, or the namespace of its objects.
_NAMING = (("helm", "releaseName"), ("helm", "namespace"), ("kustomize", "namespace"))


def check_updates_in_place(spec: Spec, apps: list[App], problems: Problems) -> None:
    """Hold the variants of each of a service's Applications against each other."""
    mistakes = Mistakes(spec.source, problems)
    by_application = grouped(
        ((app.install.deployment.cluster.entry, app.install.kind), app) for app in apps
    )
    for first, *others in by_application.values():
        for other in others:
            if _has_options(first) or _has_options(other):
                _check_names(first, other, problems)
                _check_set_options(first, other, spec.project, mistakes)


def _has_options(app: App) -> bool:
    return bool(app.install.deployment.settings.engine_options)


def _check_names(first: App, other: App, problems: Problems) -> None:
    """Refuse an option that puts the objects of two variants in other places."""
    first_names, other_names = _names_in(first), _names_in(other)
    for option in first_names | other_names:
        if first_names.get(option) == other_names.get(option):
            continue
        deployment = (other if _has_options(other) else first).install.deployment
        options = deployment.settings.value.at("argocd")
        given = (key for key in ("source", "sources") if key in options.data)
        key = "destination" if option == "destination.namespace" else next(given, "source")
        message = f"{option} cannot depend on a label: a new one would reinstall the service"
        help = "set it alike for all of the entry's clusters"
        problems.error(message, options.at(key).place, help, **deployment.on)


def _names_in(app: App) -> Map:
    """The fields that say where an Application's objects go, less those that settings decide."""
    names: Map = {"destination.namespace": "namespace" in app.spec["destination"]}
    for source in map(plain_map, plain_list(app.spec.get("sources"))):
        for path in _NAMING:
            if name := find(source, path):
                names.setdefault(".".join(path), name)
    if not app.install.deployment.is_left_to_engine:
        names.pop("helm.releaseName", None)  # that is `release`, which a kustomization lacks
    return names


def _check_set_options(first: App, other: App, project: Project, mistakes: Mistakes) -> None:
    """Refuse an option that tells the set to leave alone a field in which two variants differ."""
    deployment = other.install.deployment
    if not deployment.settings.engine_options.get("applicationSet"):
        return
    options = deployment.settings.value.at("argocd", "applicationSet")
    applications = _application(first, project), _application(other, project)
    for option, path in _left_alone(options):
        if _at(applications[0], path) != _at(applications[1], path):
            message = f"with {option.data}, a relabelled cluster would keep what it had before"
            help = "remove this, or let no group with a selector change the service"
            mistakes.refuse_unless_allowed(
                "not-updated", message, option.place, help, **deployment.on
            )


def _left_alone(options: Value) -> Iterator[tuple[Value, list[str]]]:
    """Each option of a set that keeps it from updating something, with the path to that."""
    policy = options.at("syncPolicy", "applicationsSync")
    if policy.data in ("create-only", "create-delete"):
        yield policy, []
    for rule in _items(options, "ignoreApplicationDifferences"):
        for pointer in _items(rule, "jsonPointers"):
            steps = str(pointer.data).split("/")[1:]
            yield pointer, [step.replace("~1", "/").replace("~0", "~") for step in steps]
        for expression in _items(rule, "jqPathExpressions"):
            start = _JQ_PATH.match(str(expression.data))
            steps = _JQ_STEP.findall(start[0] if start else "")
            yield expression, ["".join(step) for step in steps]


def _items(value: Value, key: str) -> list[Value]:
    listed = entries(value).get(key)
    return plain_list(listed.data) if listed else []


def _application(app: App, project: Project) -> Map:
    """What the set would write for an app, with its live values as they are in the spec."""
    spec = app.whole_spec(project)
    if app.live:
        first, *others = spec["sources"]
        spec = spec | {"sources": [first | {"helm": first["helm"] | {"values": app.live}}, *others]}
    return {"metadata": app.metadata, "spec": spec}


def _at(data: object, path: list[str]) -> object:
    """What lies at a path, whose steps may be positions in lists. None if nothing does."""
    for step in path:
        data = children(data).get(step)
    return data
