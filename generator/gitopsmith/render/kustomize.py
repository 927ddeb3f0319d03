"""Build a kustomization, alone or over a chart's output."""

import re
from urllib.parse import unquote

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import list_at
from gitopsmith.base.yaml.write import dump
from gitopsmith.kube.kustomization import BASE_FIELDS, Kustomization, is_kustomization_file
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import Problems, error
from gitopsmith.render.work import RenderPool
from gitopsmith.resolve.folders import LocalKustomization
from gitopsmith.system.programs import lay_out

CHART_OUTPUT = "fleet-manifests.yaml"  # as Fleet calls it

_OPTION_AS_REF = re.compile(r"[?&](ref|version)=-")


def build(
    kustomization: LocalKustomization, chart: bytes | None, work: RenderPool, place: Place
) -> bytes:
    """Plugins and helmCharts stay off, as on both engines, so a kustomization runs no code."""
    root, files = kustomization.path, dict(kustomization.files)
    for path in filter(is_kustomization_file, files):
        document = read_document(files[path], path, Problems())
        _check_bases(Kustomization(kustomization.root.files, path, document))
    if chart is not None:
        path = f"{root}/kustomization.yaml"
        document = read_document(files[path], path, Problems())
        resources = [item.plain() for item in list_at(document, "resources")]
        if CHART_OUTPUT not in resources and isinstance(document.data, dict):
            with_chart = document.plain() | {"resources": [CHART_OUTPUT, *resources]}
            files[path] = dump(with_chart).encode()
        files[f"{root}/{CHART_OUTPUT}"] = chart
    command = ["kustomize", "build", f"./{root}"]
    return work.run(command, lay_out(work.folder(), files), f"kustomize cannot build {root}", place)


def _check_bases(kustomization: Kustomization) -> None:
    """Kustomize keeps files inside a kustomization's folder, but takes a base from anywhere."""
    # It takes what only looks like a URL for a path.
    for base in kustomization.listed(*BASE_FIELDS):
        path = kustomization.locate(base.text)
        if path.split("/")[0] in ("", "..") or base.text.lower().startswith("file://"):
            raise error(f"the base {base.text} is outside the repo", base.place)
        if _OPTION_AS_REF.search(unquote(base.text)):
            raise error("a ref cannot start with a hyphen", base.place)
