"""One ApplicationSet per service: a row per Application, and a patch for what they share.

A template can hold only text. The patch is rendered first and parsed then, so it keeps types.
"""

from collections.abc import Sequence
from functools import lru_cache

from gitopsmith.base import limits
from gitopsmith.base.trees import Map, add_to, descend
from gitopsmith.base.yaml.write import compact
from gitopsmith.engines.argocd.write.apps import App, name_pattern
from gitopsmith.engines.argocd.write.patch import template_patch
from gitopsmith.engines.argocd.write.rows import APPLICATION, SetRow, SetRows
from gitopsmith.engines.argocd.write.selectors import cluster_generator
from gitopsmith.engines.argocd.write.unsupported import unknown_fields
from gitopsmith.engines.gotext import escape_braces
from gitopsmith.engines.parts import SUFFIXES, origin_of
from gitopsmith.engines.refusals import refuse_unknown
from gitopsmith.engines.tree import Tree
from gitopsmith.problems.problem import Problem, Problems
from gitopsmith.resolve.value import Value
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.model import Project, Spec

_SUFFIX = '{{ if ne .part "chart" }}-{{ .part }}{{ end }}'
_LARGEST_SET = limits.MIB * 3 // 2  # one object in etcd
_STATUS_PER_APP = 200
_GENERATED = (
    *("goTemplate", "goTemplateOptions", "generators", "template", "templatePatch"),
    "syncPolicy.preserveResourcesOnDeletion",
)


def set_name(project: Project, service: str) -> str:
    return f"{project.name}-{service}"


def write_set(spec: Spec, apps: list[App], tree: Tree, problems: Problems) -> None:
    project, service = spec.project, apps[0].install.deployment.service
    rows = SetRows(apps, are_kept_by_hand=tree.is_kept_by_hand)
    # Both put into the rows what differs between them, so they come before the generators.
    template = _template(project, rows)
    patch = template_patch(project, tree.location, rows)
    name, namespace = set_name(project, service.name), project.engine_options["namespace"]
    application_set = {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": compact({"name": name, "namespace": namespace}),
        "spec": {
            "goTemplate": True,
            "goTemplateOptions": compact(["missingkey=error"]),
            # The patch gives the finalizer back to every application that is not protected.
            "syncPolicy": compact({"preserveResourcesOnDeletion": True}),
            "generators": _generators(spec, rows),
            "template": template,
            "templatePatch": patch,
        },
    }
    if extras := _options(apps, problems, Mistakes(spec.source, problems)):
        application_set["spec"] = add_to(application_set["spec"], extras)
    path = f"apps/{service.name}.yaml"
    tree.add_yaml(path, origin_of(service), application_set, owner=service.name)
    if len(tree.files[path]) + _STATUS_PER_APP * len(apps) > _LARGEST_SET:
        message = "this service's ApplicationSet is over the limit of 1.5 MiB for an object"
        problems.error(message, service.place, "let a `selector` entry stand for similar clusters")


def _options(apps: list[App], problems: Problems, mistakes: Mistakes) -> Map:
    """`argocd.applicationSet`. A service has one set, so its clusters must agree."""
    deployments = {app.install.deployment.settings: app.install.deployment for app in apps}
    given = {x: x.engine_options.get("applicationSet") or {} for x in deployments}
    options = next(filter(None, given.values()), {})
    for settings, own in given.items() if options else ():
        value, on = settings.value.at("argocd", "applicationSet"), deployments[settings].on
        if own and any(other != own for other in given.values()):
            help = "a service has one ApplicationSet: set it alike for all of its clusters"
            problems.error("argocd.applicationSet cannot vary by cluster", value.place, help, **on)
        if own:
            refuse_unknown(_unknown_fields(value), mistakes, **on)
            _refuse_generated(value, problems, on)
    return options


@lru_cache(maxsize=256)
def _unknown_fields(options: Value) -> Sequence[Problem]:
    return unknown_fields("ApplicationSet", options.as_node())


def _refuse_generated(options: Value, problems: Problems, on: dict[str, str]) -> None:
    for key in _GENERATED:
        last, rest = descend(options, key.split("."))
        if not rest or last.data is None:
            message = f"argocd.applicationSet.{key} is generated"
            problems.error(message, last.place, "remove it", **on)


def _generators(spec: Spec, rows: SetRows) -> list[Map]:
    """One list for the clusters that have a name, and a generator for each selector entry."""
    named = [compact(row.fields) for row in rows if not row.is_selector]
    by_selector: dict[str, list[SetRow]] = {}
    for row in rows:
        if row.is_selector:
            by_selector.setdefault(row.cluster, []).append(row)
    generators = [{"list": {"elements": named}}] if named else []
    for entry, members in by_selector.items():
        generators.append(cluster_generator(spec, spec.clusters[entry], members))
    return generators


def _template(project: Project, rows: SetRows) -> Map:
    """What a patch cannot or need not say: an Application's name, project and cluster."""
    projects = [row.app.spec.get("project", project.name) for row in rows]
    app_project = escape_braces(str(projects[0]))
    if len(set(projects)) > 1:
        app_project = f"{{{{ .{rows.add_field(('project',), rows, projects)} }}}}"
    destination = {"name": _destination(rows)}
    return {
        "metadata": compact({"name": _name(project, rows)}),
        "spec": compact({"project": app_project, "destination": destination}),
    }


def _name(project: Project, rows: SetRows) -> str:
    """The template of the Applications' names. If they follow no one pattern, the rows get them."""
    patterns = set()
    for row in {(id(row.app.spec), row.is_selector): row for row in rows}.values():
        pattern = name_pattern(project, row.app.install)
        if rows.has_parts:
            suffix = SUFFIXES[row.app.install.kind]
            pattern = pattern.removesuffix(suffix) + _SUFFIX if pattern.endswith(suffix) else ""
        patterns.add(pattern)
    pattern = patterns.pop()
    if pattern and not patterns:
        return pattern.replace("*", _by_kind_of_row(rows, "cluster", "nameNormalized"))
    for row in rows:
        row.fields[APPLICATION] = row.app.name
    return f"{{{{ .{APPLICATION} }}}}"


def _destination(rows: SetRows) -> str:
    named = [row for row in rows if not row.is_selector]
    if all(row.app.cluster_name == row.cluster for row in named):
        return _by_kind_of_row(rows, "cluster", "name")
    field = rows.add_field(("target",), named, [row.app.cluster_name for row in named])
    return _by_kind_of_row(rows, field, "name")


def _by_kind_of_row(rows: SetRows, field: str, parameter: str) -> str:
    """An action for a field of the list's rows, or else for a parameter of a selector's cluster."""
    if not rows.has_selectors:
        return f"{{{{ .{field} }}}}"
    if all(row.is_selector for row in rows):
        return f"{{{{ .{parameter} }}}}"
    return f'{{{{ or (index . "{parameter}") .{field} }}}}'
