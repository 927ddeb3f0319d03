"""Plain Kubernetes objects, as a repo may hold them: any part can be missing or misshapen."""

import re

from gitopsmith.base.yaml.nodes import plain_map
from gitopsmith.commands.importing.model import Data
from gitopsmith.engines.object_chart import chart_metadata
from gitopsmith.engines.parts import PLAIN_PARTS, SUFFIXES
from gitopsmith.kube import gotemplate
from gitopsmith.kube.object import HELM_HOOK, KubeObject
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.objects import hooks_in


def metadata_of(body: Data) -> Data:
    return plain_map(body.get("metadata"))


def title(body: Data) -> str:
    """Such as `Service/web`, or `Service/shop/web`."""
    member = KubeObject(body)
    return "/".join(filter(None, [member.kind, member.namespace, member.name]))


def helm_hooks(body: Data) -> set[str]:
    annotations = KubeObject(body).annotations
    return hooks_in(annotations[HELM_HOOK]) if HELM_HOOK in annotations else set()


def generated_part(chart: dict[str, bytes]) -> tuple[str, str] | None:
    """The service and the kind of part, if gitopsmith generated this chart for plain objects."""
    metadata = re.sub(rb"(?m)^#.*\n", b"", chart.get("Chart.yaml", b""))
    found = re.search(rb'^name: "?([a-z0-9-]+)', metadata, re.MULTILINE)
    name = found[1].decode() if found else ""
    for kind in PLAIN_PARTS:
        if name.endswith(SUFFIXES[kind]) and metadata == chart_metadata(name).encode():
            return name.removesuffix(SUFFIXES[kind]), kind
    return None


def rendered(chart: dict[str, bytes], values: Data) -> list[Data]:
    """The objects of such a chart. Raises gotemplate.Failure."""
    data, objects = {"Values": gotemplate.decoded(values)}, []
    for name, content in chart.items():
        if name.startswith("templates/"):
            text = gotemplate.render(content.decode(), data).replace("<no value>", "")
            objects += [each.plain() for each in read_documents(text.encode(), name, Problems())]
    return objects
