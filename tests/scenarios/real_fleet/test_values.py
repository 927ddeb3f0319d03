"""How values reach real Fleet: in the bundle, through the ConfigMap, and after an upgrade."""

import gzip
import json
import shutil
import time
from base64 import b64decode

from support import edit, run, write
from support.deployed import ECHO, assert_deploys, exactly, shown
from support.fleet_lab import FleetLab, deployed, revisions
from support.old_output import lay_out_old_output

SPEC = r"""
version: 1
project:
  name: shop
  repo: https://git.example.com/shop.git
  fleet: {gitRepo: {pollingInterval: 2s}}
shared: {domain: example.com, port: 80}
defaults: {chart: {path: echo}}
groups:
  production: {shared: {port: 443}}
clusters:
  dev: {shared: {domain: dev.example.com}}
  prod: {groups: [production]}
services:
  api:
    manifests: route.yaml
    values:
      image: {tag: v1}
      host: api.<< shared.domain >>
      port: << shared.port >>
    overrides:
      production: {values: {image: {tag: v5}}}
  odd:
    values:
      nothing: null
      deep: {nothing: null, empty: {}, list: [null, {nothing: null}]}
      numbers: [9007199254740991, 1000000, 0.5]
      script: echo ${HOME} {{ .Values }}
      label: global.fleet.clusterLabels.env
      control: "\x85"  # gitopsmith: allow-control-character
  web:
    values: {image: {tag: w1}, nothing: null}
    overrides:
      dev: {values: {image: {tag: w2}}}
"""
ROUTE = "{apiVersion: v1, kind: ConfigMap, metadata: {name: r}, data: {host: << shared.domain >>}}"
CONFIG_MAP = ("configmap", "shop-values", "-n", "shop-values")


def started(folder):
    shutil.copytree(ECHO, folder / "echo")
    return write(folder, {"gitopsmith.yaml": SPEC, "route.yaml": ROUTE}) / "gitopsmith.yaml"


def push(lab, spec, *changes):
    """Push changes to the spec, and check that they arrive. Returns the releases that upgraded."""
    before = revisions(lab.state)
    for old, new in changes:
        edit(spec, old, new)
    run("generate", "-f", spec)
    after = revisions(lab.push())
    assert_deploys(deployed(lab.state, "shop"), shown(spec))
    print(*lab.state["events"], sep="\n")  # shown if the test fails
    return {key for key in after if after[key] != before[key]}


def stored(lab, cluster):
    found = lab.kubectl(cluster, "get", *CONFIG_MAP, "--ignore-not-found", "-o", "json")
    return json.loads(found)["data"] if found else None


def edit_by_hand(lab, cluster):
    data = dict.fromkeys(stored(lab, cluster), '{"host": "by hand"}')
    lab.kubectl(cluster, "patch", *CONFIG_MAP, "-p", json.dumps({"data": data}))


def assert_heals(lab, cluster, data):
    deadline = time.monotonic() + 60
    while stored(lab, cluster) != data:
        assert time.monotonic() < deadline
        time.sleep(1)
    lab.settle()


def values_by_revision(lab, cluster):
    """The values of each revision that Helm keeps of the services' releases."""
    listed = lab.kubectl(cluster, "get", "secrets", "-n", "shop", "-l", "owner=helm", "-o", "json")
    history = {}
    for secret in json.loads(listed)["items"]:
        record = json.loads(gzip.decompress(b64decode(b64decode(secret["data"]["release"]))))
        history.setdefault(record["name"], {})[record["version"]] = record.get("config")
    return history


def uids(state):
    return {
        (name, key): body["uid"]
        for name, cluster in state["clusters"].items()
        for key, body in cluster["objects"].items()
    }


def test_an_upgrade_changes_no_object_and_then_a_tag_arrives_with_no_error(tmp_path):
    spec = started(tmp_path / "repo")
    lay_out_old_output("values", [spec], "fleet")
    with FleetLab(spec.parent, ["dev:env=dev", "prod:env=prod"]) as lab:
        before = lab.state
        assert_deploys(deployed(before, "shop"), shown(spec))
        edit_by_hand(lab, "prod")  # under the old files, this blocks the cluster for good
        push(lab, spec)
        assert uids(lab.state) == uids(before)
        for cluster in "dev", "prod":
            history = values_by_revision(lab, cluster)
            assert history.keys() == {"api", "api-manifests", "odd", "web"}
            for values in history.values():
                newest = max(values)
                assert values.keys() >= set(range(2, newest + 1))  # none has been pruned
                assert all(exactly(found) == exactly(values[newest]) for found in values.values())

        upgraded = push(lab, spec, ("v1", "v2"), ("v5", "v6"), ("w2", "w3"))
        assert upgraded == {("dev", "shop/api"), ("prod", "shop/api"), ("dev", "shop/web")}
        errors = [event for event in lab.state["events"] if "ErrApplied:" in event]
        # Fleet 0.12 can hand out a bundle a moment before its content, whatever has changed.
        assert not [event for event in errors if "contents.fleet.cattle.io" not in event]


def test_the_config_map_heals_and_later_pushes_arrive(tmp_path):
    spec = started(tmp_path)
    run("generate", "-f", spec)
    with FleetLab(tmp_path, ["dev", "prod"]) as lab:
        upgraded = push(lab, spec, ("port: 80", "port: 81"))
        assert upgraded == {("dev", "shop/api"), ("dev", "shop-values/values-dev")}

        # A tag and a shared value at once: the service arrives while the ConfigMap is written.
        push(lab, spec, ("tag: v1", "tag: v2"), ("dev.example.com", "test.example.com"))
        assert not [event for event in lab.state["events"] if "[shop-values-" in event]

        dev, prod = stored(lab, "dev"), stored(lab, "prod")
        edit_by_hand(lab, "dev")
        lab.kubectl("prod", "delete", *CONFIG_MAP)
        assert_heals(lab, "dev", dev)
        assert_heals(lab, "prod", prod)
        push(lab, spec, ("port: 81", "port: 82"), ("port: 443", "port: 444"))

        # An agent that was offline meets the edit and the push at once.
        lab.stop("dev")
        edit_by_hand(lab, "dev")
        edit(spec, "port: 82", "port: 83")
        run("generate", "-f", spec)
        lab.shell("lab push")
        lab.start("dev")
        assert_deploys(deployed(lab.settle(), "shop"), shown(spec))
