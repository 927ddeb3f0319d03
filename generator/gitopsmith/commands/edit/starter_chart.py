"""The starter chart, which all services share that are added without a chart."""

from collections.abc import Mapping

from gitopsmith.base.resources import TEMPLATES
from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.patch import Patch, descend
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.system.source import Source, WorkTree

# The second is for a repo that has something else in the first.
_FOLDERS = ("charts/app", "charts/shared-app")
_SAMPLE_IMAGE = {"repository": "nginxinc/nginx-unprivileged", "tag": "1.28.0"}


def find_or_add(draft: Draft) -> str:
    """The folder of the repo's starter chart. If there is none, it is added to the draft."""
    for folder in _FOLDERS:
        if _is_starter_chart(draft.source, folder):
            return folder

    free_folders = [folder for folder in _FOLDERS if draft.source.kind(folder) is None]
    if not free_folders:
        message = f"the starter chart has no place: {' and '.join(_FOLDERS)} hold something else"
        raise error(message, help="move one of them, or name a chart with --chart")
    template = WorkTree(TEMPLATES / "chart")
    for path in template.walk("."):
        draft.files[f"{free_folders[0]}/{path}"] = template.read(path)
    return free_folders[0]


def _is_starter_chart(source: Source, folder: str) -> bool:
    """Whether a folder holds the starter chart, edited or not. An annotation says so."""
    try:
        metadata = _read(source, f"{folder}/Chart.yaml")
    except GitopsmithError:
        return False
    annotation = descend(metadata, ("annotations", "starter-chart"))
    return annotation is not None and annotation.text == "shared"


def default_values(source: Source, chart: Mapping[str, str]) -> Node | None:
    """The values.yaml, with the user's edits, of a `chart` setting that names a starter chart."""
    if chart.keys() != {"path"} or not _is_starter_chart(source, chart["path"]):
        return None
    path = f"{chart['path']}/values.yaml"
    return _read(source, path) if source.kind(path) else None


def state_image(service: Patch, defaults: Node) -> None:
    """Make sure that a new service names its image in the spec, where `promote` finds it.

    A service that names none gets the chart's default image, or else a sample.
    """
    default_image = descend(defaults, ("image",))
    if default_image is None or default_image.get("repository") is None:
        return  # the user has changed how the chart takes its image

    values = service.setdefault("values", Patch())
    image = values.setdefault("image", Patch()) if isinstance(values, dict) else None
    if image == {}:
        default = {key: text_at(default_image, key) for key in _SAMPLE_IMAGE}
        image.update(default if all(default.values()) else _SAMPLE_IMAGE)
    if not (isinstance(image, dict) and "repository" in image and image.keys() & {"tag", "digest"}):
        help = "give values.image.repository=… and values.image.tag=…, or nothing of values.image"
        raise error("the starter chart's image needs a repository and a tag", help=help)


def _read(source: Source, path: str) -> Node:
    return read_document(source.read(path), path, Problems())
