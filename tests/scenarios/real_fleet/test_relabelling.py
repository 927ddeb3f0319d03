"""On real Fleet, a new label changes values in place, and switches add-ons on and off."""

import json
import shutil

import pytest

from support import edit, run
from support.deployed import ECHO
from support.fleet_lab import FleetLab, project

BODY = """
shared: {memory: 512Mi}
groups:
  pi: {selector: {matchLabels: {hardware: pi}}, shared: {memory: 256Mi}}
  early: {selector: {matchLabels: {wave: "1"}}}
  with-logs: {selector: {matchLabels: {logs: "true"}}}
  with-mesh: {selector: {matchLabels: {mesh: "true"}}}
clusters:
  lab:
  shops: {selector: {matchLabels: {kind: shop}}}
defaults: {namespace: till, chart: {path: echo}}
services:
  logs: {only: [with-logs]}
  mesh: {only: [with-mesh], namespaceLabels: {mesh: enabled}}
  sign: {values: {text: << live.labels.sign | default("none") >>}}
  scale: {only: [lab], values: {store: << live.labels.store >>}}
  till:
    dependsOn: [{name: logs, optional: true}]
    values: {memory: << shared.memory >>, tag: v1}
    overrides:
      early: {values: {tag: v2}}
      early+pi: {values: {debug: true}}
"""


def label(lab, cluster, *changes):
    lab.kubectl(
        "local", "-n", "fleet-default", "label", "--overwrite", "clusters", cluster, *changes
    )


def objects(lab, cluster):
    """The services' objects and the ConfigMap of values, by name."""
    arguments = ["configmaps,namespaces", "-A", "-o", "json"]
    listed = json.loads(lab.kubectl(cluster, "get", *arguments))["items"]
    names = {"till", "shop-values"}
    return {
        f"{body['kind']}/{body['metadata']['name']}": body
        for body in listed
        if body["metadata"].get("namespace", body["metadata"]["name"]) in names
    }


def values(bodies):
    """The values that each service runs with."""
    return {
        name.removeprefix("ConfigMap/").removesuffix("-echo"): json.loads(
            body["data"]["values.json"]
        )
        for name, body in bodies.items()
        if name.endswith("-echo")
    }


def uids(bodies):
    return {name: body["metadata"]["uid"] for name, body in bodies.items()}


@pytest.mark.parametrize("mode", ["configmap", "inline"])
def test_a_relabelling_changes_values_in_place_and_swaps_an_add_on(tmp_path, mode):
    shutil.copytree(ECHO, tmp_path / "echo")
    spec = project(tmp_path, BODY)
    edit(spec, "fleet: {", f"fleet: {{values: {mode}, ")
    run("generate", "-f", spec)
    with FleetLab(tmp_path, ["north:kind=shop,logs=true", "lab:store=007,kind=shop"]) as lab:
        before = objects(lab, "north")
        sign, till = {"text": "none"}, {"memory": "512Mi", "tag": "v1"}
        assert values(before) == {"logs": {}, "sign": sign, "till": till}
        in_lab = objects(lab, "lab")
        assert values(in_lab) == {"sign": sign, "till": till, "scale": {"store": "007"}}

        label(lab, "north", "hardware=pi", "wave=1", "mesh=true", "logs-")
        label(lab, "lab", "hardware=pi", "mesh=true", "sign=open", "store=008")
        lab.settle()
        after = objects(lab, "north")
        changed = {"memory": "256Mi", "tag": "v2", "debug": True}
        assert values(after) == {"mesh": {}, "sign": sign, "till": changed}
        assert after["Namespace/till"]["metadata"]["labels"]["mesh"] == "enabled"
        del before["ConfigMap/logs-echo"], after["ConfigMap/mesh-echo"]
        assert uids(after) == uids(before)
        # A named entry reads live labels, but no label puts it in a group.
        running = {"sign": {"text": "open"}, "till": till, "scale": {"store": "008"}}
        assert values(objects(lab, "lab")) == running

        label(lab, "lab", "hardware-", "mesh-", "sign-", "store-", "kind-")
        errors = lab.settle(20, errors=True)["errors"]
        assert "cluster-lacks-label-store" in "\n".join(errors)
        unlabelled = objects(lab, "lab")
        assert values(unlabelled) == running | {"sign": sign}
        assert uids(unlabelled) == uids(in_lab)
