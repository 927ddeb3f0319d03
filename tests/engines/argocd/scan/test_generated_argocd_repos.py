"""A repo that we generate lints clean from its root, and scans as what the spec says."""

import json

import pytest

from gitopsmith.engines.argocd.lint import check
from gitopsmith.engines.argocd.scan import scan
from gitopsmith.engines.inventory import Inventory, LiveCluster
from gitopsmith.system.source import WorkTree
from support import CASE_NAMES, copy_case, edit, expected, run, write

TARGETS = {"two-envs": "main"}  # where all of a case's entries share one cluster


def generate(repo):
    run("generate", "-f", repo / "gitopsmith.yaml", "--engine", "argocd")
    assert json.loads(run("lint", repo, "--format", "json").stdout) == []


def releases(found):
    assert not [each.name for each in found.sets if each.unknown or each.failure]
    assert not [each.name for each in found.applications if each.unknown or each.blocked]
    return {
        (each.destination.cluster, each.destination.namespace, source.release): source
        for each in found.applications
        for source in each.sources
        if source.kind == "helm"
    }


@pytest.mark.parametrize("layout", ["applicationsets", "applications"])
@pytest.mark.parametrize("case", CASE_NAMES)
def test_each_case_scans_as_its_expected_releases(tmp_path, case, layout):
    repo = copy_case(case, tmp_path)
    edit(repo / "gitopsmith.yaml", "\nproject:\n", f"\nproject:\n  argocd: {{layout: {layout}}}\n")
    generate(repo)
    found = releases(scan(WorkTree(repo)))
    wanted = {
        (TARGETS.get(case, cluster), each["namespace"], each["release"]): each
        for cluster, services in expected(case).items()
        for each in services.values()
        if each["chart"]
    }
    assert wanted
    for key, each in wanted.items():
        assert found[key].values == each["values"]
        assert found[key].chart == each["chart"].get("name", "")


def test_a_selector_entry_expands_for_the_exported_clusters(tmp_path):
    spec = """
        version: 1
        project: {name: shop, repo: "https://git.example.com/shop.git", branch: release}
        clusters:
          named:
          gold: {selector: {matchLabels: {tier: gold}}, shared: {size: 3}}
          rest: {selector: {matchExpressions: [{key: tier, operator: Exists}]}}
        shared: {size: 1}
        services:
          web:
            chart: {repo: "https://charts.example.com", name: web, version: 1.0.0}
            values:
              size: << shared.size >>
              gone: null
            overrides:
              gold:
                values:
                  site: "{{ site }} << live.name >>/<< live.labels.id >>"
        """
    generate(write(tmp_path, {"gitopsmith.yaml": spec}))
    labels = {
        "named": {"tier": "gold"},
        "a": {"tier": "gold", "id": "007"},
        "b": {"tier": "tin"},
        "c": {},
    }
    secret = {"argocd.argoproj.io/secret-type": "cluster"}
    clusters = (
        LiveCluster("argocd", name, labels=own | secret, server=f"https://{name}")
        for name, own in labels.items()
    )
    found = scan(WorkTree(tmp_path), Inventory(tuple(clusters)))
    assert list(check(found)) == []
    assert {key[0]: source.values for key, source in releases(found).items()} == {
        "named": {"size": 1, "gone": None},
        "a": {"size": 3, "gone": None, "site": "{{ site }} a/007"},
        "b": {"size": 1, "gone": None},
    }
