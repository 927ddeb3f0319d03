"""What a deployment installs from: a chart, a kustomization, or plain objects."""

import posixpath
import re
from urllib.parse import unquote

from gitopsmith.commands.importing.model import Data
from gitopsmith.engines.fleet.behaviour import has_dot_name
from gitopsmith.engines.fleet.scan import BundleDeployment
from gitopsmith.engines.fleet.scan.deployments import BundleChart
from gitopsmith.engines.scanning.reader import RepoReader, join
from gitopsmith.kube.chart import Chart
from gitopsmith.problems.problem import error
from gitopsmith.resolve.folders import FLEET_NAMES
from gitopsmith.system.source import with_unix_newlines

_GIT = re.compile(r"git::(.+?)(?:(?<!:)//([^?]*))?(?:\?ref=([^&]+))?")


def remote_chart(chart: BundleChart) -> Data:
    """In the spec's form. With no version, Fleet takes the newest."""
    version = chart.version or "*"
    # An OCI `helm.repo` is the chart's whole address: Fleet does not add `helm.chart` to it.
    address = (chart.repo or chart.chart).rstrip("/")
    if address.startswith("oci://"):
        repo, _, name = address.rpartition("/")
        name, _, tag = (name, "", "") if "@" in name else name.partition(":")
        return {"repo": repo, "name": name, "version": tag or version}
    if chart.repo and chart.chart.startswith("oci://"):
        raise error(f"Fleet looks for {chart.chart} in the index of helm.repo: remove that")
    if chart.repo:
        return {"repo": chart.repo, "name": chart.chart, "version": version}
    if git := _GIT.fullmatch(chart.chart):
        return {"git": git[1], "path": git[2] or ".", "ref": unquote(git[3] or "HEAD")}
    if chart.chart.startswith(("https://", "http://")):
        return {"url": chart.chart}
    raise error(f"the chart {chart.chart} is neither in the bundle nor at an address that is known")


def chart_files(deployment: BundleDeployment, path: str) -> dict[str, bytes]:
    """Named from the chart's folder, with its `file://` dependencies packed in as Fleet does."""
    used = [each.path for each in deployment.files if each.role == "chart"]
    return _with_dependencies(deployment.reader, path, used, ())


def _with_dependencies(
    reader: RepoReader, chart: str, paths: list[str], users: tuple[str, ...]
) -> dict[str, bytes]:
    named = {posixpath.relpath(path, chart): path for path in paths}
    files = {
        name: content(reader, path)
        for name, path in named.items()
        if not has_dot_name(name)
        if posixpath.basename(name) not in FLEET_NAMES or name.startswith("templates/")
    }
    as_read = Chart(chart, files)
    for dependency in as_read.dependencies():
        if dependency.local_path is not None and not as_read.has_subchart(dependency.name):
            at = join(chart, dependency.local_path)
            if at in users or not reader.kind(join(at, "Chart.yaml")):
                raise error(f"its chart depends on {dependency.repository}, which Helm cannot load")
            inner = _with_dependencies(reader, at, list(reader.files(at)), (*users, chart))
            files |= {f"charts/{dependency.name}/{file}": data for file, data in inner.items()}
    return files


def kustomize_files(deployment: BundleDeployment) -> tuple[str, dict[str, bytes]]:
    """The kustomization's folder, and what its build reads. Paths are the repo's."""
    folder = posixpath.dirname(deployment.folder.locate(deployment.kustomization or ""))
    used = (each.path for each in deployment.files if each.role == "kustomize")
    return folder or ".", {path: content(deployment.reader, path) for path in used}


def content(reader: RepoReader, path: str) -> bytes:
    return with_unix_newlines(reader.source.read(path))
