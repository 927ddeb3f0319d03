"""The generated folder is short, and says each thing once."""

import subprocess
import sys
from collections import Counter

import pytest

from support import ROOT, copy_case_for_fleet, edit, run, tree, write
from support.deployed import on_fleet
from support.tools import fleet_cluster


def generated(repo):
    run("generate", "-f", repo, "--engine", "fleet")
    return tree(repo / "deploy")


def lines_and_bytes(files):
    everything = b"".join(files.values())
    return everything.count(b"\n"), len(everything)


def assert_tidy(files):
    """Only a template with a user's text in it may make a line long."""
    for path, content in files.items():
        if path.endswith("/fleet.yaml") or path.startswith("values/shared"):
            lines = [line for line in content.decode().splitlines() if line]
            assert not [line for line in lines if len(line) >= 120 and "${ " not in line], path
            blocks = Counter(tuple(lines[start : start + 8]) for start in range(len(lines) - 7))
            assert not [block for block, count in blocks.items() if count > 1], path


def test_iot_is_small(tmp_path):
    lines, size = lines_and_bytes(generated(copy_case_for_fleet("iot", tmp_path)))
    assert lines <= 1_342
    assert size <= 43_576


def test_100_services_on_100_clusters_are_small(tmp_path):
    command = [sys.executable, "-m", "benchmarks.workload", "100", "100", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    files = generated(tmp_path)
    lines, size = lines_and_bytes(files)
    assert lines <= 94_194
    assert size <= 3_873_208
    assert_tidy(files)


@pytest.mark.parametrize("mode", ["configmap", "inline"])
@pytest.mark.parametrize("name", ["iot", "two-envs", "hub-spoke", "selectors"])
def test_no_line_is_long_and_no_block_stands_twice(name, mode, tmp_path):
    repo = copy_case_for_fleet(name, tmp_path)
    edit(repo / "gitopsmith.yaml", "project:\n", f"project:\n  fleet: {{values: {mode}}}\n")
    assert_tidy(generated(repo))


def with_selectors(folder, selectors, service):
    entries = "".join(
        f"  {name}: {{selector: {selector}, shared: {{zone: {name}}}}}\n"
        for name, selector in selectors.items()
    )
    spec = f"""\
version: 1
project: {{name: p, repo: "https://git.example.com/p.git"}}
defaults: {{chart: {{repo: "https://charts.example.com", name: app, version: 1.0.0}}}}
clusters:
{entries}services:
  app: {service}
"""
    return write(folder, {"gitopsmith.yaml": spec})


def test_selectors_that_cannot_overlap_cost_at_most_60_lines_each(tmp_path):
    selectors = {
        f"r{region}-t{tier}": f"{{matchLabels: {{region: r{region}, tier: t{tier}}}}}"
        for region in range(6)
        for tier in range(6)
    }
    service = "{values: {zone: << shared.zone >>, store: << live.labels.store >>}}"
    files = generated(with_selectors(tmp_path, selectors, service))
    assert lines_and_bytes(files)[0] <= 36 * 60
    assert_tidy(files)
    cluster = fleet_cluster("one", {"region": "r5", "tier": "t4", "store": "7"})
    assert on_fleet(tmp_path, [cluster])["one"]["p", "app"].values == {
        "zone": "r5-t4",
        "store": "7",
    }


def test_a_selector_is_guarded_against_just_those_that_can_overlap_it(tmp_path):
    selectors = {
        "labs": "{matchLabels: {kind: lab}}",
        "canaries": "{matchExpressions: [{key: canary, operator: Exists}]}",
        "shops": "{matchLabels: {kind: shop}}, yieldsTo: [canaries]",
    }
    files = generated(with_selectors(tmp_path, selectors, "{only: [shops]}"))
    assert b"labs" not in files["bundles/p-app/fleet.yaml"]
    labels = {"shop": {"kind": "shop"}, "canary": {"kind": "shop", "canary": "yes"}}
    deployed = on_fleet(tmp_path, [fleet_cluster(name, labels[name]) for name in labels])
    assert {name: len(releases) for name, releases in deployed.items()} == {"shop": 1, "canary": 0}
