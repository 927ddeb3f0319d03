"""`manifest-generate-paths`: the folders outside which a commit does not concern an Application.

Argo CD trusts them. So an Application gets them only if all that it reads is known, and, unless
the project asks for more, only if they cannot make it skip a commit.
"""

import re

from gitopsmith.base.trees import find
from gitopsmith.base.yaml.nodes import plain_map
from gitopsmith.base.yaml.write import Verbatim
from gitopsmith.engines.argocd.write.apps import GENERATE_PATHS, App, by_spec
from gitopsmith.spec.model import Project

# Git quotes other names in its list of changes, and then they match no path.
_LISTED_AS_IT_IS = re.compile(r"[ !#-\[\]-~]*")
_PLAIN_PATH = re.compile(r"[\w./@~+-]+", re.ASCII)
_ROOM_BESIDE_KEY, _ROOM_BELOW_KEY = 65, 105


def add_generate_paths(apps: list[App], location: str, project: Project) -> None:
    """A service's apps get the same paths, so that its ApplicationSet states them once."""
    service = apps[0].install.deployment.service.name
    charts = {app.chart.folder: app.chart.files for app in apps if app.chart}
    paths = [f"/{location}/{folder}" for folder in (f"values/{service}", *charts)]
    names = (name for files in charts.values() for name in files)
    can_match = all(map(_PLAIN_PATH.fullmatch, paths)) and all(
        map(_LISTED_AS_IT_IS.fullmatch, names)
    )
    wrapped = _wrapped(paths)
    for alike in by_spec(apps):
        app, text = alike[0], ""
        given = plain_map(app.metadata.get("annotations")).get(GENERATE_PATHS)
        if given and app.stamp:
            # The spec's own paths must not hide that the stamp has gone.
            text = ";".join([str(given), *paths])
        elif given is None and can_match and _reads_only_known_files(app):
            text = wrapped if _may_have_paths(app, project) else ""
        for app in alike:
            app.generate_paths = text


def _reads_only_known_files(app: App) -> bool:
    """Not a chart in another git repo, to which the paths would apply too, nor the spec's sources.

    Nor a kustomization: Argo CD 3.4.3 sees no change to one in a repo whose Secret has no `type`.
    """
    options = app.install.deployment.settings.engine_options
    if (options.get("source") or options.get("sources")) and app.install.is_main:
        return False
    return app.has_stamp_as_values and (app.chart is not None or "chart" in app.spec["sources"][0])


def _may_have_paths(app: App, project: Project) -> bool:
    """With the paths, automated sync does not go back to a commit that it saw during another sync.

    A project can accept that. Even so, the fix for a failing sync must arrive with the next retry.
    """
    policy = plain_map(app.spec.get("syncPolicy"))
    if "automated" not in policy:
        return True
    is_asked_for = project.engine_options.get("manifestGeneratePaths")
    return bool(is_asked_for and find(policy, ("retry", "refresh")))


def _wrapped(paths: list[str]) -> str:
    """Argo CD 2.12 takes a space for part of a path, so a line ends in YAML's backslash."""
    lines, room = [paths[0]], _ROOM_BESIDE_KEY
    for path in paths[1:]:
        if len(lines[-1]) + len(path) < room:
            lines[-1] += f";{path}"
        else:
            lines.append(path)
            room = _ROOM_BELOW_KEY
    return Verbatim('"' + ";\\\n".join(lines) + '"')
