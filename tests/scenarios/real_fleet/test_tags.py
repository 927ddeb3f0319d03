"""The image that real Fleet deploys for a tag without quotes."""

from support import write
from support.fleet_lab import FleetLab, project

SPEC = """
shared: {build: 20240517}
defaults: {chart: {path: chart}}
clusters: {dev: }
services:
  minor: {values: {image: {tag: 1.10}}}
  dated: {values: {image: {tag: << shared.build >>}}}
"""
CHART = {
    "chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
    "chart/templates/image.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "{{ .Release.Name }}"}
        data: {image: "acme/api:{{ .Values.image.tag }}"}
    """,
}


def test_a_bare_tag_is_deployed_as_it_was_typed(tmp_path):
    project(write(tmp_path, CHART), SPEC)
    with FleetLab(tmp_path, ["dev"]) as lab:
        query = "get", "-n", "shop", "configmap", "minor", "dated"
        images = lab.kubectl("dev", *query, "-o", "jsonpath={.items[*].data.image}")
    assert images.split() == ["acme/api:1.10", "acme/api:20240517"]
