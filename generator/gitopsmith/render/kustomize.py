"""Build kustomizations, alone or over a chart's output. For a scanner, build without fetching."""

import posixpath
import re
from dataclasses import replace
from urllib.parse import unquote

from gitopsmith.base.place import File, Place
from gitopsmith.base.trees import Map, add_to
from gitopsmith.base.yaml.nodes import list_at, plain_map, text_at
from gitopsmith.base.yaml.write import dump
from gitopsmith.kube.kustomization import (
    BASE_FIELDS,
    KUSTOMIZATIONS,
    Kustomization,
    is_kustomization_file,
    is_remote,
)
from gitopsmith.kube.object import MANIFEST_SUFFIXES
from gitopsmith.problems.documents import read_document, read_documents
from gitopsmith.problems.problem import Problems, error, some
from gitopsmith.render.work import RenderPool, working
from gitopsmith.resolve.folders import LocalChart, LocalKustomization
from gitopsmith.system.programs import lay_out

_CHART_OUTPUT = "fleet-manifests.yaml"  # as Fleet calls it
_OPTION_AS_REF = re.compile(r"[?&](ref|version)=-")
_SECONDS = 60
_PATH_KEYS = (
    *BASE_FIELDS,
    *("path", "paths", "files", "env", "envs", "crds", "configurations", "patchesstrategicmerge"),
)
_FETCHING = ("helmcharts", "helmchartinflationgenerator", "helmglobals")


def build(
    kustomization: LocalKustomization, chart: bytes | None, work: RenderPool, place: Place
) -> bytes:
    """What kustomize prints. Plugins and helmCharts stay off, as on both engines: no code runs."""
    root = kustomization.path
    files = dict(kustomization.files)
    for path in filter(is_kustomization_file, files):
        document = read_document(files[path], path, Problems())
        _check_bases(Kustomization(kustomization.root.files, path, document))
    if chart is not None:
        path = f"{root}/kustomization.yaml"
        document = read_document(files[path], path, Problems())
        resources = [item.plain() for item in list_at(document, "resources")]
        if _CHART_OUTPUT not in resources and isinstance(document.data, dict):
            with_chart = document.plain() | {"resources": [_CHART_OUTPUT, *resources]}
            files[path] = dump(with_chart).encode()
        files[f"{root}/{_CHART_OUTPUT}"] = chart
    command = ["kustomize", "build", f"./{root}"]
    return work.run(command, lay_out(work.folder(), files), f"kustomize cannot build {root}", place)


class Offline:
    """Builds what makes Applications or GitRepos in an existing repo. Nothing is fetched."""

    def kustomize(self, kustomization: LocalKustomization, more: Map) -> bytes:
        files = dict(kustomization.files)
        for path in (name for name in files if posixpath.basename(name) in KUSTOMIZATIONS):
            is_top = posixpath.dirname(path) == kustomization.path
            files[path] = _without_fetching(files, path, more if is_top else {})
        for path, content in files.items():
            # A transformer's own file can name further ones.
            if b"builtin" in content and path.endswith(MANIFEST_SUFFIXES):
                for document in read_documents(content, path, Problems()):
                    if text_at(document, "apiVersion") == "builtin":
                        _refuse_addresses(document.plain(), document.place)
        place = Place(File(kustomization.path))
        with working(_SECONDS) as work:
            return build(replace(kustomization, files=files), None, work, place)

    def helm(self, chart: LocalChart, values: Map, release: str, namespace: str) -> bytes:
        place = Place(File(chart.path))
        if chart.repos:
            repos = some(chart.repos)
            message = f"{chart.path} needs charts from {repos}, which are not fetched here"
            raise error(message, place, f"run `helm dependency build {chart.path}` first")
        with working(_SECONDS) as work:
            files = {f"chart/{name}": content for name, content in chart.files.items()}
            folder = lay_out(work.folder(), files | {"values.yaml": dump(values).encode()})
            # A schema may refer to any address.
            flags = [f"--namespace={namespace}", "--values=values.yaml", "--skip-schema-validation"]
            command = ["helm", "template", *flags, "--", release, "./chart"]
            return work.run(command, folder, f"helm cannot render {chart.path}", place)


def _check_bases(kustomization: Kustomization) -> None:
    """Refuse a base outside the repo. Kustomize confines files, but takes a base from anywhere."""
    # It takes what only looks like a URL for a path.
    for base in kustomization.listed(*BASE_FIELDS):
        path = kustomization.locate(base.text)
        if path.split("/")[0] in ("", "..") or base.text.lower().startswith("file://"):
            raise error(f"the base {base.text} is outside the repo", base.place)
        if _OPTION_AS_REF.search(unquote(base.text)):
            raise error("a ref cannot start with a hyphen", base.place)


def _without_fetching(files: dict[str, bytes], path: str, more: Map) -> bytes:
    """A kustomization.yaml, less its charts and all that it takes from outside the repo."""
    document = read_document(files[path], path, Problems())
    given = plain_map(document.plain())
    kept = {key: item for key, item in given.items() if key.casefold() not in _FETCHING}
    for key, items in kept.items():
        if key.casefold() in BASE_FIELDS and isinstance(items, list):
            kept[key] = [base for base in items if not is_remote(str(base))]
    _refuse_addresses(add_to(kept, more), Place(File(path)))
    if kept == given and not more:
        return files[path]
    return dump(add_to({"resources": []} | kept, more)).encode()


def _refuse_addresses(data: object, place: Place, key: str = "") -> None:
    """Raise for a file that is named by a URL, such as a patch: kustomize would fetch it."""
    if isinstance(data, dict):
        for name, item in data.items():
            _refuse_addresses(item, place, name.casefold())
    elif isinstance(data, list):
        for item in data:
            _refuse_addresses(item, place, key)
    elif key in _PATH_KEYS and is_remote(str(data).split("=", key == "files")[-1]):
        raise error(f"its {key} name {data}, which is not fetched here", place)
