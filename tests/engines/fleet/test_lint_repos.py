"""Lint on sound repos, linked bundles, exported clusters and nonsense."""

import json
import random

import pytest

from support import write
from support.fleet_repos import (
    AFTER_B,
    BOTH,
    OTHER,
    PROD,
    PROD_EU,
    REMOTE,
    VALUES,
    customized,
    findings,
    found,
    gitrepo,
    raw,
    remote,
    two,
)
from support.tools import fleet_cluster

SOUND = {
    "an anchor defined twice": raw("name: &n a\nlabels: {a: *n, b: &n b, c: *n}"),
    "a key that holds anchors": raw("common: &labels {a: b}\nlabels: *labels"),
    "keys in another case": raw("DefaultNamespace: a"),
    "escaped braces": raw(x=OTHER + "data: {a: '{{`{{ .Values.x }}`}}'}"),
    "braces in a comment": raw(x=OTHER + "# a: {{ .Values.x }}"),
    "values for a later Helm": raw(x=OTHER + "data: {values.yaml: 'a: {{ .Release.Name }}'}"),
    "templates without a Chart.yaml": raw(VALUES) | {"a/templates/x.yaml": "a: {{ .Values.a }}"},
    "a partial object as a patch": raw("yaml: {overlays: [x]}")
    | {"a/overlays/x/map_patch.yaml": "data: {a: b}"},
    "kustomize patches": raw(
        kustomization="resources: [map.yaml]\npatches: [{path: p.yaml}]", p="- {op: remove}"
    ),
    "YAML that is no manifest": raw(x="a: 1"),
    "JSON with a surrogate pair": raw() | {"a/x.json": '{"a": "\\ud83d\\ude00"}'},
    "scalars as they were meant": remote("  values: {enabled: yes, mode: 0644, ratio: 1.0}"),
    "numbers as people write them": remote("  values: {a: 0.50, b: .5, c: 1e9, d: 100.00}"),
    "a Grafana alert": raw(x=OTHER + "data: {a: 'CPU is at {{ .Values.B.Value }}'}"),
    "a template in a generator's file": raw(
        kustomization="resources: [map.yaml]\nconfigMapGenerator: [{name: a, files: [k=d.yaml]}]",
        d="a: '{{ .Values.a }}'",
    ),
    "a template that a file overrides": remote(
        "  valuesFiles: [v.yaml, w.yaml]", v="a: ${HOME}", w="a: 1"
    ),
    "a template across two values": remote("  values: {a: '${ $x := 1 }', b: '${ $x }'}"),
    "a version in each customization": {
        "a/fleet.yaml": "helm: {repo: https://example.com, chart: a}\n"
        + customized(f"{PROD}, helm: {{version: 1.0.0}}")
    },
    "a wide customization in AllMatches": raw(
        "targetCustomizationMode: AllMatches\n" + customized(PROD, PROD_EU)
    ),
    "a customization named after its target": remote(customized(f"name: prod, {PROD}, {VALUES}"))
    | {"repo.yaml": gitrepo(targets=f"[{{name: prod, {PROD}}}]")},
    "a dependency from another repo": raw("dependsOn: [{name: base-crds}]")
    | {"repo.yaml": gitrepo(), "base.yaml": gitrepo("paths: [crds]", name="base", repo="base")},
    "a dependency outside the GitRepo's paths": two("", "dependsOn: [{name: c}]")
    | {"repo.yaml": gitrepo()},
    "a screenshot, as macOS names it": raw() | {"a/at 9.41\u202fAM.png": ""},
    "a nested bundle": raw() | {"a/b/fleet.yaml": REMOTE},
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_repo_raises_no_alarm(tmp_path, name):
    assert found(tmp_path, SOUND[name]) == []


def test_a_fault_behind_many_symlinks_is_one_finding_in_the_real_file(tmp_path):
    for site in ("eu", "us"):
        (tmp_path / site).mkdir()
        (tmp_path / site / "app").symlink_to("../a")
    files = raw("pause: true") | {"repo.yaml": gitrepo("paths: [eu/*, us/*]")}
    assert "unknown-key a/fleet.yaml:1" in (both := found(tmp_path, files))
    assert [each for each in both if not each.startswith("duplicate-object")] == both[:1]


def test_a_path_from_above_the_folder_points_to_the_repo_s_root(tmp_path):
    [finding] = findings(tmp_path, raw() | {"repo.yaml": gitrepo("paths: [infra/a]")})
    assert finding.help.startswith("write a, unless DIR is not the repo's root")


def test_a_symlink_may_not_leave_its_bundle(tmp_path):
    write(tmp_path, raw() | {"shared.yaml": OTHER})
    (tmp_path / "a/link.yaml").symlink_to("../shared.yaml")
    assert found(tmp_path, {}) == ["path-leaves-bundle a/link.yaml:0"]
    assert found(tmp_path, {"a/.fleetignore": "link.yaml"}) == []


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"k8s": "1.29"}, []),
        ({"k8s": "1.30"}, ["retyped-scalar"]),
        ({"other": "x"}, ["failing-template"]),
        ({}, ["unexpanded-template"]),
    ],
)
def test_templates_are_run_for_each_exported_cluster(tmp_path, labels, expected):
    files = remote("  values: {version: '${ .ClusterLabels.k8s }'}")
    clusters = [fleet_cluster("fine", {"k8s": "v1"}), fleet_cluster("edge", labels)]
    result = findings(tmp_path, files, clusters)
    assert [each.rule.name for each in result] == expected
    assert all(each.message.startswith("on edge, ") for each in result)


def test_an_export_shows_where_a_dependency_is_absent(tmp_path):
    files = two(AFTER_B, f"overrideTargets: [{{{PROD}}}]") | BOTH
    prod, dev = fleet_cluster("eu", {"env": "prod"}), fleet_cluster("dev")
    assert found(tmp_path, files, [prod]) == []
    [finding] = findings(tmp_path, files, [prod, dev])
    assert "shop-b is not deployed on dev" in finding.message


def test_no_shape_of_fleet_yaml_crashes_the_rules(tmp_path):
    rng = random.Random(8)
    keys = """helm chart repo version values valuesFiles valuesFrom configMapKeyRef name key
        templateValues targetCustomizations overrideTargets clusterSelector matchExpressions
        matchLabels operator dependsOn selector kustomize dir yaml overlays namespace labels"""
    leaves = [None, "", ".", "..", "/", "x", "map.yaml", "a\\b", "${", "${ .x }", 1, True, [], {}]

    def data(depth):
        if depth == 0 or rng.random() < 0.25:
            return rng.choice(leaves)
        entries = {key: data(depth - 1) for key in rng.sample(keys.split(), 7)}
        return [entries] if rng.random() < 0.4 else entries

    for _ in range(150):
        for finding in findings(tmp_path, raw(json.dumps(data(3))), [fleet_cluster("dev")]):
            assert finding.place.file.name.startswith("a/")
