"""`byChartVersion`, and the ranges that it takes."""

import itertools
import json
import subprocess

import pytest

from gitopsmith.base.ranges import VersionRange, exact_release
from support import helm, write
from support.specs import errors, resolved

home, each_helm = helm.home, helm.each_helm  # fixtures

SPEC = """
shared: {next: 41.0.0-rc.1}
clusters: {old: , new: , odd: }
services:
  app:
    chart: {version: 40.3.0}
    values: {logs: {level: INFO}, size: 1}
    byChartVersion:
      ">=41": {values: {logs: !unset , log: {level: INFO}, size: 2}}
      "41.0": {valuesFiles: first.yaml}
    overrides:
      new: {chart: {version: << shared.next >>}}
      odd: {chart: {version: 42.0.0}, values: {size: 9}}
  reader: {values: {size: << services.app.values.size >>}}
"""


def test_ranges_lie_just_above_their_own_layer_in_the_order_written():
    estate = resolved(SPEC, {"first.yaml": "size: 3"})
    assert {name: row["app"]["values"] for name, row in estate.items()} == {
        "old": {"logs": {"level": "INFO"}, "size": 1},
        "new": {"log": {"level": "INFO"}, "size": 3},
        "odd": {"log": {"level": "INFO"}, "size": 9},
    }
    assert [row["reader"]["values"]["size"] for row in estate.values()] == [1, 3, 9]


def test_a_higher_layer_can_drop_the_ranges_below_it():
    spec = SPEC.replace("values: {size: 9}", "byChartVersion: null")
    assert "logs" in resolved(spec, {"first.yaml": ""})["odd"]["app"]["values"]


def test_a_local_chart_has_the_version_in_its_own_file():
    spec = "services: {app: {chart: {path: c}, byChartVersion: {~1.10: {values: {a: 1}}}}}"
    files = {"c/Chart.yaml": "{apiVersion: v2, name: c, version: 1.10}"}
    assert resolved(spec, files)["a"]["app"]["values"] == {"a": 1}


@pytest.mark.parametrize(
    ("service", "message"),
    [
        ("byChartVersion: {latest: {values: {a: 1}}}", "'latest' is not a range of versions"),
        ("byChartVersion: {'>2, <1': {values: {a: 1}}}", "no version is in the range"),
        ("byChartVersion: {'>1': {namespace: a}}", "only values can follow"),
        ("byChartVersion: << shared.ranges >>", "must be written out"),
        ("byChartVersion: {'>1': !include a.yaml}", "must be written out"),
        ("chart: {version: 1.x}, byChartVersion: {'>1': }", "needs the chart's exact version"),
        (
            "chart: {git: 'https://example.com/c', ref: v1.0.0}, byChartVersion: {'>1': }",
            "needs the chart's exact version",
        ),
    ],
)
def test_a_mistake_is_located(service, message):
    said = errors(f"services: {{app: {{{service}}}}}")
    assert said.startswith("gitopsmith.yaml:1:")
    assert message in said


def test_ranges_hold_the_releases_that_they_hold_for_helm(tmp_path, each_helm):
    operators = ["", "=", "!=", ">", ">= ", "<", "<=", "~", "^", "=>", "~>"]
    operands = ["0", "1", "0.0", "0.2", "1.2", "1.x", "1.2.*", "0.0.0", "0.0.2", "0.2.1", "v1.2.1"]
    ranges = [operator + operand for operator in operators for operand in operands]
    ranges += ["*", ">=1.2.1-0", ">1.2.1-0", "1 - 1.2", "0.2.1 - 1.2.1", ">=1, <2 || 0.2", ">0 <2"]
    releases = [".".join(numbers) for numbers in itertools.product("012", "0123", "012")]
    template = """
        {{- $held := dict }}{{ range $range := .Values.ranges }}{{ $in := list }}
        {{- range $.Values.releases }}{{ if semverCompare $range . }}{{ $in = append $in . }}
        {{- end }}{{ end }}{{ $_ := set $held $range $in }}{{ end }}{{ toJson $held }}
    """
    chart = {
        "Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}",
        "values.yaml": json.dumps({"ranges": ranges, "releases": releases}),
        "templates/held.yaml": template,
    }
    output = subprocess.check_output(["helm", "template", write(tmp_path, chart)], text=True)
    ours = {
        text: [release for release in releases if VersionRange(text).holds(exact_release(release))]
        for text in ranges
    }
    assert ours == json.loads(output[output.index("{") :])
