"""What an export of the clusters adds to lint and inspect, and what it cannot tell."""

import json

import pytest

from support import run, write
from support.fleet_repos import AFTER_B, PROD, customized, findings, found, gitrepo, raw, two
from support.tools import fleet_cluster

EU = fleet_cluster("c-m-x7k2", {"env": "prod", "management.cattle.io/cluster-display-name": "eu-1"})
DEV = fleet_cluster("dev")
LOCAL = fleet_cluster("local", workspace="fleet-local")
STORES = fleet_cluster("stores") | {"kind": "ClusterGroup", "spec": {"selector": {}}}


def targeting(*targets, name="shop"):
    return gitrepo(targets=f"[{', '.join(f'{{{each}}}' for each in targets)}]", name=name)


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("clusterName: eu1", "clusterName: eu-1"),
        ("clusterName: c-m-x7k", "clusterName: c-m-x7k2"),
        ("clusterGroup: store", "clusterGroup: stores"),
    ],
)
@pytest.mark.parametrize(
    ("place", "repo"),
    [
        ("repo.yaml:6", lambda target: raw() | {"repo.yaml": targeting(target)}),
        ("a/fleet.yaml:2", lambda target: raw(customized(target))),
        ("a/fleet.yaml:1", lambda target: raw(f"overrideTargets: [{{{target}}}]")),
    ],
)
def test_a_name_that_the_export_lacks_is_a_finding(tmp_path, wrong, right, place, repo):
    export = [EU, DEV, STORES]
    assert found(tmp_path, repo(wrong), export) == [f"unknown-cluster {place}"]
    assert findings(tmp_path, {}, export)[0].help == f"did you mean {right.split()[1]}?"
    assert found(tmp_path, {}) == []
    assert found(tmp_path, repo(right), export) == []


def test_a_cluster_in_another_workspace_is_out_of_reach(tmp_path):
    files = raw() | {"repo.yaml": targeting("clusterName: local")}
    [finding] = findings(tmp_path, files, [DEV, LOCAL])
    assert "no fleet-default cluster local" in finding.message
    assert found(tmp_path, {}, [LOCAL]) == []


def test_the_clusters_of_another_installation_are_not_missed(tmp_path):
    files = raw(customized("clusterName: dev", "clusterName: asia")) | {
        "west/repo.yaml": targeting("clusterName: dev", "clusterName: gone"),
        "east/repo.yaml": targeting("clusterName: asia"),
    }
    assert found(tmp_path, files, [DEV]) == ["unknown-cluster west/repo.yaml:6"]


def test_an_export_without_groups_says_nothing_of_groups(tmp_path):
    files = two(AFTER_B, "overrideTargets: [{clusterGroup: stores}]")
    assert found(tmp_path, files | {"repo.yaml": gitrepo("paths: [a, b]")}, [DEV]) == []
    files = {"repo.yaml": gitrepo("paths: [a, b]", targets="[]")}
    assert found(tmp_path, files, [DEV]) == []
    assert found(tmp_path, files, [DEV, STORES]) == ["empty-target repo.yaml:1"]


def with_export(command, root, files, *objects):
    write(root, files | {"clusters.txt": json.dumps({"kind": "List", "items": objects})})
    return run(command, root, "--clusters", root / "clusters.txt")


def test_a_selector_that_matches_nothing_is_only_a_note(tmp_path):
    files = raw(customized(PROD))
    assert "matches labels env=prod" in with_export("lint", tmp_path, files, DEV).stderr
    assert "unmatched  labels env=prod" in with_export("inspect", tmp_path, files, DEV).stdout
    assert with_export("lint", tmp_path, files, DEV, EU).stderr == "No findings.\n"


@pytest.mark.parametrize("command", ["lint", "inspect"])
def test_a_note_says_what_the_export_leaves_open(tmp_path, command):
    files = raw() | {"repo.yaml": targeting("clusterGroup: stores")}
    assert "no Fleet cluster for shop" in with_export(command, tmp_path, files, LOCAL).stderr
    assert "no ClusterGroup" in with_export(command, tmp_path, files, DEV).stderr
