"""The Kubernetes objects that a deployment holds, as far as they show without running Helm."""

from collections.abc import Iterator

from gitopsmith.engines.fleet.scan import BundleDeployment
from gitopsmith.engines.fleet.scan.raw import raw_objects
from gitopsmith.engines.scanning.reader import join
from gitopsmith.kube.object import ParsedObject, WrittenObject


def objects_of(deployment: BundleDeployment) -> Iterator[WrittenObject]:
    chart = deployment.chart
    templates = f"{join(chart.path, 'templates')}/" if chart and chart.path else None
    for file in deployment.files:
        if file.role in ("manifest", "kustomize"):
            yield from map(ParsedObject.of, raw_objects(deployment.reader.parse(file.path)))
        elif file.role == "template" or (templates and file.path.startswith(templates)):
            yield from deployment.reader.template(file.path).objects()
