"""Find Argo CD's objects among a repo's files, and tell them from templates and patches."""

import posixpath
import re

from gitopsmith.base.yaml.nodes import at, map_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.argocd.fields import SHAPES
from gitopsmith.engines.argocd.scan.model import ArgoScan
from gitopsmith.engines.inventory import LiveCluster, inventory_of
from gitopsmith.engines.scanning.reader import Parsed, RepoReader, join
from gitopsmith.kube.kustomization import Kustomization
from gitopsmith.kube.object import objects
from gitopsmith.problems.problem import GitopsmithError

HELM_TEMPLATE = "it is a Helm template"
KIND = re.compile(rb"""kind"?: *["']?(Application|ApplicationSet|AppProject)\b""")
_OTHER_TEMPLATE = re.compile(r"\{%|\.Values\b|^\s*\{\{|\$\{|^\s*%\{|\{\{ *cookiecutter", re.M)
_SPEC_REFERENCE = re.compile(r"<< *(shared|project|cluster|services?|live)[.\[]")


def kind_of(node: Node) -> str:
    kind = text_at(node, "kind")
    return kind if kind in SHAPES and text_at(node, "apiVersion").startswith("argoproj.io/") else ""


def discover(scan: ArgoScan, files: list[str], kustomizations: list[Kustomization]) -> list[Node]:
    """The whole objects. Notes their files in the scan, and those that cannot be read."""
    reader, found = scan.reader, []
    patches = {patch.path for kustomization in kustomizations for patch in kustomization.patches()}
    has_spec = any(posixpath.basename(path) == "gitopsmith.yaml" for path in files)
    generated = [path.removesuffix(".gitopsmith.lock") for path in files if _is_lock(path)]
    for path in reader.mentioning(b"argoproj.io/"):
        if not KIND.search(reader.content(path)) or path in patches:
            continue
        parsed = reader.parse(path)
        is_input = has_spec and not path.startswith(tuple(generated))
        if is_input and _SPEC_REFERENCE.search(parsed.file.text):
            continue
        found += _objects_in(path, parsed, scan)
    return found


def _objects_in(path: str, parsed: Parsed, scan: ArgoScan) -> list[Node]:
    """The whole objects of one file. Notes the file in the scan."""
    if chart_of(scan.reader, path):
        scan.unread[path] = HELM_TEMPLATE
    elif parsed.failure and _is_for_another_tool(parsed.file.text):
        scan.unread[path] = "it is a template, and not YAML yet"
    elif parsed.failure:
        scan.unread[path] = parsed.failure.message
        scan.documents.append(parsed)
    elif whole := [node for node in objects(parsed.documents) if is_whole(node)]:
        scan.documents.append(parsed)
        return whole
    return []


def declared_clusters(reader: RepoReader) -> list[LiveCluster]:
    """The clusters that Secrets in the repo register."""
    clusters: dict[str, LiveCluster] = {}
    for path in reader.mentioning(b"argocd.argoproj.io/secret-type"):
        parsed = reader.parse(path)
        if chart_of(reader, path) or _is_template(parsed):
            continue
        try:
            clusters |= {each.name: each for each in inventory_of(parsed.documents).of("argocd")}
        except GitopsmithError:
            continue  # encrypted, or filled in later
    return list(clusters.values())


def _is_lock(path: str) -> bool:
    return posixpath.basename(path) == ".gitopsmith.lock"


def _is_for_another_tool(content: str) -> bool:
    """Only a set has placeholders of its own."""
    has_stray_braces = "{{" in content and "ApplicationSet" not in content
    return has_stray_braces or bool(_OTHER_TEMPLATE.search(content))


def _is_template(parsed: Parsed) -> bool:
    return bool(re.search(r"\{\{|\$\{|<<|ENC\[", parsed.file.text))


def is_whole(node: Node) -> bool:
    """What lacks the required fields is a patch, which some tool applies to a whole object."""
    spec = map_at(node, "spec")
    if kind_of(node) == "Application":
        has_source = spec.keys() & {"source", "sources", "sourceHydrator"}
        return bool(has_source) and bool(spec.keys() & {"destination", "project"})
    if kind_of(node) == "ApplicationSet":
        return "generators" in spec and "template" in spec
    return kind_of(node) == "AppProject" and at(node, "spec") is not None


def chart_of(reader: RepoReader, path: str) -> str:
    """The chart that has a file among its templates, if there is one."""
    steps = path.split("/")
    charts = ("/".join(steps[:depth]) for depth, step in enumerate(steps) if step == "templates")
    return next((chart or "." for chart in charts if reader.kind(join(chart, "Chart.yaml"))), "")
