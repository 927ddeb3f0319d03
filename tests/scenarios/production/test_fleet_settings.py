"""Settings that Fleet would take without a word, and then not honour."""

import pytest
import yaml

from support import run, write
from support.deployed import on_fleet
from support.tools import fleet_cluster

CHART = "chart: {repo: https://charts.example.com, name: api, version: 1.0.0}"


@pytest.mark.parametrize("mode", ["configmap", "inline"])
def test_values_from_outranks_live_values_and_nulls_and_may_differ_by_cluster(tmp_path, mode):
    source = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {values.yaml: '%s'}}"
    sources = [("all", "{zone: fixed, unset: {a: 1}, gone: null}"), ("edge", "{size: {disk: 9}}")]
    spec = f"""
        version: 1
        project: {{name: shop, repo: https://git.example.com/shop.git, fleet: {{values: {mode}}}}}
        clusters:
          hub:
          edge: {{selector: {{matchLabels: {{role: edge}}}}}}
        services:
          api:
            {CHART}
            manifestsBefore: sources.yaml
            valuesFrom: [{{configMap: all}}]
            values: {{zone: none, unset: null, gone: {{a: 1}}, size: {{disk: 1, cpu: 1}}, text: $X}}
            overrides:
              edge:
                valuesFrom: [{{configMap: edge}}, {{configMap: all}}]
                values: {{zone: << live.labels.zone >>, name: << live.name >>, text: "${{X}}"}}
        """
    objects = "\n---\n".join(source % each for each in sources)
    run("generate", "-f", write(tmp_path, {"gitopsmith.yaml": spec, "sources.yaml": objects}))
    deployed = on_fleet(tmp_path, ["hub", fleet_cluster("e1", {"role": "edge", "zone": "z"})])
    wanted = {"zone": "fixed", "unset": {"a": 1}, "gone": None}
    hub, edge = (deployed[name]["shop", "api"].values for name in ("hub", "e1"))
    assert hub == wanted | {"size": {"disk": 1, "cpu": 1}, "text": "$X"}
    assert edge == wanted | {"size": {"disk": 9, "cpu": 1}, "text": "${X}", "name": "e1"}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("{secret: a}, {secret: b}, {secret: a}", "valuesFrom lists this entry twice"),
        ("{secret: a, configMap: b}", "an entry of valuesFrom needs `secret` or `configMap`"),
        ("{key: values.yaml}", "an entry of valuesFrom needs `secret` or `configMap`"),
    ],
)
def test_an_ambiguous_values_from_is_refused(generate, entries, message):
    assert message in generate(f"services: {{api: {{{CHART}, valuesFrom: [{entries}]}}}}", code=1)


def test_drift_entries_for_one_object_become_one_patch(generate, tmp_path):
    generate(f"""
        x-size: &size {{apiVersion: apps/v1, kind: Deployment, name: api, paths: [/spec/replicas]}}
        services:
          api:
            {CHART}
            ignoreDrift: [*size]
            overrides:
              prod:
                ignoreDrift: [*size, {{<<: *size, paths: [/spec/paused]}}]
        """)
    body = yaml.safe_load((tmp_path / "deploy/bundles/shop-api/fleet.yaml").read_text())
    assert {
        each["name"]: [patch["jsonPointers"] for patch in each["diff"]["comparePatches"]]
        for each in body["targetCustomizations"]
    } == {"dev": [["/spec/replicas"]], "prod": [["/spec/replicas", "/spec/paused"]]}


@pytest.mark.parametrize(("switch", "code"), [("", 1), ("disablePreProcess: false", 0)])
def test_template_values_are_refused_unless_templating_is_on(generate, switch, code):
    fleet = f"fleet: {{helm: {{templateValues: {{name: '${{ .ClusterName }}'}}, {switch}}}}}"
    report = generate(f"services: {{api: {{{CHART}, {fleet}}}}}", code=code)
    assert ("error: Fleet would discard templateValues" in report) == bool(code)


def test_a_target_that_no_label_can_hold_is_refused(tmp_path):
    spec = """
        version: 1
        project: {name: shop, repo: https://git.example.com/shop.git, fleet: {targetLabel: site}}
        clusters:
          prod: {target: Prod (EU)}
        """
    report = run("generate", "-f", write(tmp_path, {"gitopsmith.yaml": spec}), code=1).stderr
    assert "gitopsmith.yaml:4:18: error: Prod (EU) cannot be a value of the label site" in report
