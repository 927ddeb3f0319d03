"""What a row's patch must give, with an action wherever that makes it the same for other rows."""

from typing import Any, NamedTuple

from gitopsmith.base.trees import Map
from gitopsmith.engines.argocd.write.actions import action, text_with_actions
from gitopsmith.engines.argocd.write.apps import AS_SOURCE, own_repo
from gitopsmith.engines.argocd.write.rows import SetRow
from gitopsmith.engines.argocd.write.selectors import has_field, live_values
from gitopsmith.engines.live import may_be_lacking
from gitopsmith.resolve.value import LiveField
from gitopsmith.spec.model import Project

_PART = action(".part")


class ValueFiles(NamedTuple):
    """A source's `valueFiles`, in their order. The row's layers are read from `folder`."""

    lacking: tuple[LiveField, ...]  # each stops a cluster that does not have it
    folder: tuple[str, str]  # the service's, and the template of the part's within that
    others: tuple[Any, ...]  # those that the spec lists
    stamp: tuple[str, ...]


def patches_of(rows: list[SetRow], project: Project, location: str, stamp_name: str) -> list[Map]:
    """A patch for each row. `stamp_name` is a template."""
    # Where a service has several generated charts, one source stands for them all.
    names_part = len({row.part for row in rows} - {"chart"}) > 1
    patches: dict[object, Map] = {}
    keys = [row if row.app.live else id(row.app.spec) for row in rows]
    for key, row in zip(keys, rows, strict=True):
        if key not in patches:
            patches[key] = _patch(row, project, location, stamp_name, names_part)
    return [patches[key] for key in keys]


def _patch(row: SetRow, project: Project, location: str, stamp_name: str, names_part: bool) -> Map:
    app = row.app
    spec = {key: item for key, item in app.spec.items() if key != "project"}
    if not app.install.deployment.is_left_to_engine:
        first, *others = spec["sources"]
        names_part = names_part and row.part != "chart"
        if "helm" in first:
            first = first | {"helm": _helm(row, first["helm"], location, stamp_name, names_part)}
        if names_part and "path" in first:
            first = first | {"path": _naming_part(first["path"], row)}
        if app.stamp and not app.has_stamp_as_values:
            path = text_with_actions(f"{app.stamp.folder}/", stamp_name + AS_SOURCE)
            others.append({**own_repo(project), "path": path})
        spec["sources"] = [first, *others]
    return {"metadata": app.metadata or None, "spec": spec}


def _helm(row: SetRow, helm: Map, location: str, stamp_name: str, names_part: bool) -> Map:
    app = row.app
    lacking = tuple(may_be_lacking(app.install)) if app.live else ()
    stamp: tuple[str, ...] = ()
    if app.stamp and app.has_stamp_as_values:
        stamp = (text_with_actions(f"$values/{app.stamp.folder}/", stamp_name),)
    subfolder = "" if row.part == "chart" else f"{_PART if names_part else row.part}/"
    folder = f"$values/{location}/values/{app.install.deployment.service.name}/"
    files = ValueFiles(lacking, (folder, subfolder), tuple(helm.get("valueFiles", ())), stamp)
    helm = helm | {"valueFiles": files}
    if names_part:
        helm["releaseName"] = _naming_part(helm["releaseName"], row)
    if app.live:
        helm["values"] = live_values(app.live)
    if lacking and helm.get("ignoreMissingValueFiles"):
        helm["ignoreMissingValueFiles"] = action(f"and {' '.join(map(has_field, lacking))}")
    return helm


def _naming_part(text: str, row: SetRow) -> str:
    if not text.endswith(f"-{row.part}"):
        return text
    return text_with_actions(text.removesuffix(row.part), _PART)
