"""One ApplicationSet per service: a row per Application, and a patch for what they share.

A template can hold only text. The patch is rendered first and parsed then, so it keeps types.
"""

import re
from functools import lru_cache
from typing import Any

from gitopsmith import limits, meter
from gitopsmith.engines.argocd.write.apps import App
from gitopsmith.engines.argocd.write.selectors import (
    cluster_generator,
    live_values,
    stopping_options,
)
from gitopsmith.engines.gotext import escape_braces
from gitopsmith.engines.live import may_be_lacking
from gitopsmith.engines.options import refuse_unknown
from gitopsmith.engines.tree import Tree
from gitopsmith.errors import Problem, Problems
from gitopsmith.resolve.value import Value, build
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.model import Project, Spec
from gitopsmith.trees import Json, Map, add_to, descend
from gitopsmith.yaml.write import Verbatim, dump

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
    shapes = _by_shape(apps)
    projects = {app.spec.get("project", project.name) for app in apps}
    generators, patches = [], {}
    for shape, members in shapes.items():
        first = members[0]
        if first.install.deployment.cluster.target is None:
            template = _template(first.name, "{{ .name }}", first.spec.get("project", ""))
            generators.append(cluster_generator(spec, first, shape, template))
            patches[shape] = _patch(members, [{}])
            continue
        rows = [_row(app, shape, with_project=len(projects) > 1) for app in members]
        patches[shape] = _patch(members, rows)
        generators.append({"list": {"elements": rows}})
    app_project = escape_braces(str(*projects)) if len(projects) == 1 else "{{ .project }}"
    application_set = {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": {
            "name": set_name(project, service.name),
            "namespace": project.engine_options["namespace"],
        },
        "spec": {
            "goTemplate": True,
            "goTemplateOptions": ["missingkey=error"],
            # The patch gives the finalizer back to every application that is not protected.
            "syncPolicy": {"preserveResourcesOnDeletion": True},
            "generators": generators,
            "template": _template("{{ .name }}", "{{ .cluster }}", app_project),
            "templatePatch": _branches(patches),
        },
    }
    if extras := _options(apps, problems, Mistakes(spec.source, problems)):
        application_set["spec"] = add_to(application_set["spec"], extras)
    path, origin = f"apps/{service.name}.yaml", f"services.{service.definition} ({service.place})"
    tree.add_yaml(path, origin, application_set, owner=service.name)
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
def _unknown_fields(options: Value) -> list[Problem]:
    from gitopsmith.engines.argocd.scan.fields import misfits

    node = build({"spec": options}, options.node, options.layer).as_node()
    return misfits(node, "ApplicationSet")


def _refuse_generated(options: Value, problems: Problems, on: dict[str, str]) -> None:
    for key in _GENERATED:
        last, rest = descend(options, key.split("."))
        if not rest or last.data is None:
            message = f"argocd.applicationSet.{key} is generated"
            problems.error(message, last.place, "remove it", **on)


def _template(name: str, cluster: str, project: str) -> dict[str, Json]:
    return {
        "metadata": {"name": name},
        "spec": {"project": project, "destination": {"name": cluster}},
    }


def _row(app: App, shape: str, with_project: bool) -> Map:
    row = {"name": app.name, "cluster": app.cluster_name, "part": shape}
    return row | {"project": app.spec.get("project")} if with_project else row


def _by_shape(apps: list[App]) -> dict[str, list[App]]:
    """Apps that can share a branch of the patch. A selector's has no row to hold differences."""
    shapes: dict[str, list[App]] = {}
    for app in apps:
        install, sources = app.install, len(app.spec["sources"])
        shape = "kustomize" if install.values is None else install.kind
        if install.deployment.cluster.target is None:
            shape += f"/{install.deployment.cluster.name}"
        elif sources != (1 if install.values is None else 2):
            shape += f"+{sources}"
        shapes.setdefault(shape, []).append(app)
    return shapes


def _patch(apps: list[App], rows: list[dict[str, object]]) -> str:
    specs = [app.spec for app in apps]
    if apps[0].live:
        first, *others = specs[0]["sources"]
        helm = first["helm"] | {"values": live_values(apps[0].live)}
        if lacking := may_be_lacking(apps[0].install):
            helm |= stopping_options(lacking, helm)
        specs = [specs[0] | {"sources": [first | {"helm": helm}, *others]}]
    fields = _RowFields(rows)
    metadata = fields.shape([app.metadata for app in apps], ("metadata",))
    patch = {"metadata": metadata} if metadata else {}
    keys = {key: None for spec in specs for key in spec if key != "project"}
    patch["spec"] = {key: fields.shape([spec.get(key) for spec in specs], (key,)) for key in keys}
    return dump(patch, escape_braces)


def _branches(patches: dict[str, str]) -> str:
    if len(patches) == 1:
        return next(iter(patches.values()))
    lines, part = [], ".part"
    if any("/" in shape for shape in patches):
        lines, part = ['{{- $part := or (index . "part") .values.part }}\n'], "$part"
    for index, (shape, patch) in enumerate(patches.items()):
        keyword = "else if" if index else "if"
        lines += [f'{{{{- {keyword} eq {part} "{shape}" }}}}\n', patch]
    return "".join([*lines, "{{- end }}\n"])


class _RowFields:
    """Moves what differs between apps into their rows."""

    def __init__(self, rows: list[dict[str, object]]) -> None:
        self._rows = rows
        self._taken = {"name", "cluster", "part", "project"}

    def shape(self, column: list[Any], path: tuple[str, ...]) -> object:
        first = column[0]
        if column.count(first) == len(column):
            return first
        if all(type(item) is dict for item in column):
            keys = {key: None for item in column for key in item}
            return {k: self.shape([item.get(k) for item in column], (*path, k)) for k in keys}
        if path == ("sources",):
            return [self.shape(list(each), path * 2) for each in zip(*column, strict=True)]
        name = re.sub(r"\W|^(?=\d)|^$", "_", path[-1], flags=re.ASCII)
        while name in self._taken:
            meter.charge(1 + len(name) // 64)
            name += "_"
        self._taken.add(name)
        for row, item in zip(self._rows, column, strict=True):
            if item is not None:
                row[name] = item
        # A row without the key gives null, which a patch takes for "not set".
        lookup = f'index . "{name}"' if None in column else f".{name}"
        return Verbatim(f"{{{{ {lookup} | toJson }}}}")
