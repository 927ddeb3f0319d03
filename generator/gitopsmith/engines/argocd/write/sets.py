"""One ApplicationSet per service: a row per Application, and a patch for what they share.

A template can hold only text. The patch is rendered first and parsed then, so it keeps types.
"""

from collections.abc import Sequence
from functools import lru_cache

from gitopsmith.base import limits, meter
from gitopsmith.base.groups import grouped
from gitopsmith.base.trees import Map, add_to, descend, rebuilt
from gitopsmith.base.yaml.write import compact
from gitopsmith.engines.addresses import rivals_of
from gitopsmith.engines.argocd.behaviour import is_server
from gitopsmith.engines.argocd.write.apps import App, argo_object, name_pattern
from gitopsmith.engines.argocd.write.patch import template_patch
from gitopsmith.engines.argocd.write.rows import (
    ADDRESS,
    APPLICATION,
    REGISTERED,
    SERVER_OF_CLUSTER,
    TAKEN,
    SetRow,
    SetRows,
    field_variable,
    is_among,
    selector_test,
    wrapped_action,
)
from gitopsmith.engines.argocd.write.unsupported import unknown_fields
from gitopsmith.engines.gotext import escape_braces
from gitopsmith.engines.parts import SUFFIXES, origin_of
from gitopsmith.engines.refusals import refuse_unknown
from gitopsmith.engines.tree import Tree
from gitopsmith.problems.problem import Problem, Problems
from gitopsmith.resolve.value import Value
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.model import Cluster, Project, Spec

_SUFFIX = '{{ if ne .part "chart" }}-{{ .part }}{{ end }}'
_INDENT_OF_TAKEN = 18
_LARGEST_SET = limits.MIB * 3 // 2  # one object in etcd
_STATUS_PER_APP = 200
_GENERATED = (
    *("goTemplate", "goTemplateOptions", "generators", "template", "templatePatch"),
    "syncPolicy.preserveResourcesOnDeletion",
)


def set_name(project: Project, service: str) -> str:
    return f"{project.name}-{service}"


def write_set(spec: Spec, apps: list[App], tree: Tree, problems: Problems) -> None:
    service = apps[0].install.deployment.service
    rows = SetRows(apps, are_kept_by_hand=tree.is_kept_by_hand)
    # Both put into the rows what differs between them, so they come before the generators.
    template = _template(spec.project, rows)
    patch = template_patch(spec.project, tree.location, rows)
    body = {
        "goTemplate": True,
        "goTemplateOptions": compact(["missingkey=error"]),
        # The patch gives the finalizer back to every application that is not protected.
        "syncPolicy": compact({"preserveResourcesOnDeletion": True}),
        "generators": _generators(spec, rows),
        "template": template,
        "templatePatch": patch,
    }
    if extras := _set_options(apps, problems, Mistakes(spec.source, problems)):
        body = add_to(body, extras)
    name = set_name(spec.project, service.name)
    application_set = argo_object("ApplicationSet", name, spec.project, body)
    application_set["metadata"] = compact(application_set["metadata"])
    path = f"apps/{service.name}.yaml"
    tree.add_yaml(path, origin_of(service), application_set, owner=service.name)
    if len(tree.files[path]) + _STATUS_PER_APP * len(apps) > _LARGEST_SET:
        message = "this service's ApplicationSet is over the limit of 1.5 MiB for an object"
        problems.error(message, service.place, "let a `selector` entry stand for similar clusters")


def _set_options(apps: list[App], problems: Problems, mistakes: Mistakes) -> Map:
    """`argocd.applicationSet`, checked. A service has one set, so its clusters must agree."""
    deployments = {app.install.deployment.settings: app.install.deployment for app in apps}
    given = [settings.engine_options.get("applicationSet") for settings in deployments]
    for deployment, options in zip(deployments.values(), given, strict=True):
        if not options:
            continue
        on = deployment.on
        value = deployment.settings.value.at("argocd", "applicationSet")
        if any(other != options for other in given):
            help = "a service has one ApplicationSet: set it alike for all of its clusters"
            problems.error("argocd.applicationSet cannot vary by cluster", value.place, help, **on)
        refuse_unknown(_unknown_fields(value), mistakes, **on)
        for key in _GENERATED:
            last, rest = descend(value, key.split("."))
            if not rest or last.data is None:
                message = f"argocd.applicationSet.{key} is generated"
                problems.error(message, last.place, "remove it", **on)
    return next(filter(None, given), {})


@lru_cache(maxsize=256)
def _unknown_fields(options: Value) -> Sequence[Problem]:
    return unknown_fields("ApplicationSet", options.as_node())


def _generators(spec: Spec, rows: SetRows) -> list[Map]:
    """One list for the clusters that have a name, and a generator for each selector entry."""
    named = [compact(row.fields) for row in rows if not (row.is_selector or row.needs_lookup)]
    generators = [{"list": {"elements": named}}] if named else []
    if rows.has_lookups:
        from gitopsmith.engines.argocd.write.lookups import merges_for

        generators += merges_for([row for row in rows if row.needs_lookup])
    selected = (row for row in rows if row.is_selector)
    by_entry = grouped((row.app.install.deployment.cluster.entry, row) for row in selected)
    for entry, members in by_entry.items():
        generators.append(_cluster_generator(spec, entry, members))
    return generators


def _template(project: Project, rows: SetRows) -> Map:
    """What a patch cannot or need not say: an Application's name, project and cluster."""
    projects = [row.app.spec.get("project", project.name) for row in rows]
    app_project = escape_braces(str(projects[0]))
    if len(set(projects)) > 1:
        app_project = f"{{{{ .{rows.add_field(('project',), rows, projects)} }}}}"
    destination = {"name": _destination_template(rows)}
    return {
        "metadata": compact({"name": _name_template(project, rows)}),
        "spec": compact({"project": app_project, "destination": destination}),
    }


def _name_template(project: Project, rows: SetRows) -> str:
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


def _destination_template(rows: SetRows) -> str:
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
    either = f'{{{{ or (index . "{parameter}") .{field} }}}}'
    if not rows.has_lookups:
        return either
    # A row that has found its cluster has that cluster's parameters too, which must rename nothing.
    return f'{{{{ if hasKey . "{ADDRESS}" }}}}{{{{ .{field} }}}}{{{{ else }}}}{either}{{{{ end }}}}'


def _cluster_generator(spec: Spec, entry: Cluster, rows: list[SetRow]) -> Map:
    """A matrix that gives each of the entry's clusters its rows among these."""
    taken = _taken_template(rivals_of(entry, spec))
    selector = entry.selector
    if rows[0].app.install.deployment.axes:
        from gitopsmith.engines.argocd.write.by_label import plain_selector, variant_matrix

        selector = plain_selector(rows)
        if selector is None:
            return variant_matrix(compact(add_to(REGISTERED, entry.selector)), taken, rows)
    clusters = {"selector": compact(add_to(REGISTERED, selector))}
    elements = list(map(_matrix_element, rows))
    untaken = {}
    if taken:
        # Before Argo CD 3.4, a generator's `selector` sees neither a cluster's labels nor its
        # `values`. It does see a list's row, which a matrix renders for each cluster.
        clusters["values"] = {TAKEN: taken}
        elements = [element | {TAKEN: f"{{{{ .values.{TAKEN} }}}}"} for element in elements]
        untaken = {"selector": compact({"matchLabels": {TAKEN: "false"}})}
    generators = [{"clusters": clusters}, {"list": {"elements": list(map(compact, elements))}}]
    return {"matrix": {"generators": generators}, **untaken}


def _matrix_element(row: SetRow) -> Map:
    """A row's fields, escaped: a matrix runs each text, and only the name is meant to be run."""

    def escaped(item: object) -> object:
        return escape_braces(item) if isinstance(item, str) else item

    return {
        name: item if name == APPLICATION else rebuilt(item, escaped, keys=True)
        for name, item in row.fields.items()
    }


def _taken_template(rivals: list[Cluster]) -> str:
    """A template that says whether a cluster belongs to one of the rivals."""
    targets = dict.fromkeys(rival.target for rival in rivals if rival.target)
    words = []
    if names := [target for target in targets if not is_server(target)]:
        words += is_among(".name", names)
    if servers := [target.rstrip("/") for target in targets if is_server(target)]:
        words += is_among(SERVER_OF_CLUSTER, servers)
    selectors = [rival.selector for rival in rivals if rival.selector is not None]
    for selector in selectors:
        words += selector_test(selector)
    if not words:
        return ""
    meter.charge(sum(map(len, words)))
    lines = wrapped_action(["or", *words], _INDENT_OF_TAKEN + len(f"{TAKEN}: ''"))
    return "\n".join([field_variable("labels"), *lines] if selectors else lines)
