"""Groups by label on Fleet, judged by what the Fleet model deploys."""

import json
import os
import textwrap

import pytest
import yaml

from support import edit, generated, run, write
from support.deployed import assert_deploys, on_fleet, shown
from support.labelled import FILES, labelled_estate
from support.tools import fleet_cluster, fleet_model

SEEDS = range(int(os.environ.get("LABEL_SEEDS", "4")))
HEAD = """\
version: 1
project: {name: p, repo: "https://git.example.com/p.git"}
defaults: {chart: {path: charts/app}}
"""
SHOPS = """\
groups:
  pi: {selector: {matchLabels: {hardware: pi}}}
  mesh: {selector: {matchLabels: {mesh: "true"}}}
  pilot: {selector: {matchLabels: {wave: "1", country: dk}}}
clusters:
  shops: {selector: {matchLabels: {kind: shop}}}
"""


def spec(root, *blocks):
    text = HEAD + "".join(textwrap.dedent(block) for block in blocks)
    return write(root, FILES | {"gitopsmith.yaml": text})


def bundles_on(repo, **clusters):
    """Generate, and give the bundles of shops with further labels. None of them waits for ever."""
    run("generate", "-f", repo)
    shops = [fleet_cluster(name, {"kind": "shop"} | labels) for name, labels in clusters.items()]
    return fleet_model(repo, shops)


def fleet_yaml(repo, bundle):
    return yaml.safe_load((repo / "deploy/bundles" / bundle / "fleet.yaml").read_text())


def labelled_namespaces(deployed):
    """The labels that a namespace's bundle sets, on each cluster that has one."""
    return {
        cluster: sorted(bundle["values"]["labels"])
        for cluster, bundles in deployed.items()
        for name, bundle in bundles.items()
        if "-namespace." in name
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_each_cluster_gets_what_a_twin_with_named_clusters_gives_it(seed, tmp_path):
    estate = labelled_estate(seed, clusters=6)
    mode = ["configmap", "inline"][seed % 2]
    repo = estate.write(tmp_path / "labelled", fleet={"values": mode})
    run("generate", "-f", repo)
    wanted = shown(estate.write(tmp_path / "twin", is_twin=True))
    clusters = [fleet_cluster(name, labels) for name, labels in estate.clusters.items()]
    assert_deploys(on_fleet(repo, clusters), wanted)


def test_fifty_add_ons_that_label_one_namespace_are_fifty_small_files(tmp_path):
    names = [f"a{number}" for number in range(50)]
    groups = [f"  {name}: {{selector: {{matchLabels: {{{name}: x}}}}}}\n" for name in names]
    services = [f"  {name}: {{only: [{name}], namespaceLabels: {{a: b}}}}\n" for name in names]
    clusters = "clusters: {shops: {selector: {matchLabels: {kind: shop}}}}\n"
    repo = spec(tmp_path, "".join(["groups:\n", *groups, clusters, "services:\n", *services]))
    run("generate", "-f", repo)
    assert fleet_yaml(repo, "p-a7") == {
        "name": "p-a7",
        "dependsOn": [{"name": "p-namespace.p"}],
        "defaultNamespace": "p",
        "helm": {"releaseName": "a7", "chart": "p-a7", "disablePreProcess": True},
        "overrideTargets": [{"clusterSelector": {"matchLabels": {"kind": "shop", "a7": "x"}}}],
    }
    assert len(fleet_yaml(repo, "p-namespace.p")["overrideTargets"]) == 50


def test_a_cluster_of_an_earlier_entry_gets_nothing_of_a_later_one(tmp_path):
    body = """\
      others: {selector: {matchExpressions: [{key: kind, operator: Exists}]}}
    services:
      app: {only: [shops+pi, others], overrides: {others: {values: {other: true}}}}
    """
    repo = spec(tmp_path, SHOPS, body)
    deployed = bundles_on(repo, plain={}, pi={"hardware": "pi"}, lab={"kind": "lab"})
    values = {name: bundles.get("p-app", {}).get("values") for name, bundles in deployed.items()}
    assert values == {"plain": None, "pi": {}, "lab": {"other": True}}


def test_nothing_waits_for_a_bundle_that_a_label_has_switched_off(tmp_path):
    body = """
    shared: {size: 1}
    services:
      istio: {only: [mesh]}
      db: {overrides: {pi: {manifests: objects}}}
      till: {dependsOn: [{name: istio, optional: true}, db]}
      gate: {overrides: {mesh: {dependsOn: [istio]}}}
    """
    repo = spec(tmp_path, SHOPS, body)
    assert "warning" not in run("generate", "-f", repo).stderr
    deployed = bundles_on(repo, plain={}, full={"hardware": "pi", "mesh": "true"})

    def waits(cluster, bundle):
        return set(deployed[cluster][bundle]["dependsOn"]) - {"p-start"}

    assert waits("plain", "p-till") == {"p-db"}
    assert waits("full", "p-till") == {"p-db", "p-db-manifests", "p-istio"}
    assert (waits("plain", "p-gate"), waits("full", "p-gate")) == (set(), {"p-istio"})


def test_a_namespace_is_labelled_just_where_a_service_that_labels_it_goes(tmp_path):
    body = """
    services:
      plain:
      istio: {only: [mesh], namespaceLabels: {mesh: enabled}}
      guard: {except: [pilot], namespaceLabels: {guarded: always}}
    """
    pilot = {"wave": "1", "country": "dk"}
    mesh = {"mesh": "true"}
    clusters = {"none": pilot, "mesh": pilot | mesh, "guard": {"wave": "1"}, "both": mesh}
    deployed = bundles_on(spec(tmp_path, SHOPS, body), **clusters)
    assert labelled_namespaces(deployed) == {
        "mesh": ["mesh=enabled"],
        "guard": ["guarded=always"],
        "both": ["guarded=always", "mesh=enabled"],
    }
    assert "p-namespace.p" in deployed["mesh"]["p-plain"]["dependsOn"]


def test_the_config_map_has_one_key_for_each_distinct_variant(tmp_path):
    body = """
    shared: {size: 1}
    services:
      app: {values: {size: << shared.size >>}, overrides: {mesh: {values: {mesh: true}}}}
    """
    groups = SHOPS.replace("pi}}}", "pi}}, shared: {size: 2}}")
    deployed = bundles_on(spec(tmp_path, groups, body), one={"hardware": "pi", "mesh": "true"})
    [config_map] = deployed["one"]["p-values-shops"]["manifests"]
    assert sorted(config_map["data"].values()) == ['{"size":1}', '{"size":2}']
    assert deployed["one"]["p-app"]["values"] == {"size": 2, "mesh": True}


def test_variants_that_the_config_map_has_no_room_for_keep_their_values_in_the_bundle(tmp_path):
    axes = "abcd"
    shared = dict.fromkeys(axes, "off") | {"text": "x" * 15_000}
    groups = {
        axis: {"selector": {"matchLabels": {axis: "x"}}, "shared": {axis: "on"}} for axis in axes
    }
    service = {"values": {key: f"<< shared.{key} >>" for key in shared}}
    body = {"shared": shared, "groups": groups, "services": dict.fromkeys("pqr", service)}
    body["clusters"] = {"shops": {"selector": {"matchLabels": {"kind": "shop"}}}}
    repo = spec(tmp_path, *(f"{key}: {json.dumps(body[key])}\n" for key in body))
    bundles = bundles_on(repo, one={"a": "x", "c": "x"})["one"]
    for name in "pqr":
        assert bundles[f"p-{name}"]["values"] == shared | {"a": "on", "c": "on"}
    [config_map] = bundles["p-values-shops"]["manifests"]
    assert {key.partition(".")[0] for key in config_map["data"]} == {"p"}


def test_groups_with_long_or_confusable_names_keep_their_values_apart(tmp_path):
    names = ["a", "b", "a_b", *(letter * 63 for letter in "wxyz")]
    groups = {name: {"selector": {"matchLabels": {name: "x"}}} for name in names}
    overrides = {name: {"values": {name: 1}} for name in names}
    overrides["a+shops"] = {"values": {"own": dict.fromkeys("stuvw", "<< service.name >>")}}
    clusters = {"shops": {"selector": {"matchLabels": {"kind": "shop"}}}}
    body = {"groups": groups, "clusters": clusters, "services": {"app": {"overrides": overrides}}}
    repo = spec(tmp_path, yaml.safe_dump(body))
    having = {"two": ["a", "b"], "one": ["a_b"], "all": names}
    deployed = bundles_on(repo, **{name: dict.fromkeys(having[name], "x") for name in having})
    for cluster, keys in having.items():
        assert deployed[cluster]["p-app"]["values"].keys() - {"own"} == set(keys)
    assert max(len(one["name"]) for one in fleet_yaml(repo, "p-app")["targetCustomizations"]) <= 253


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ("sync: {auto: false}", "sync.auto"),
        ("labels: {tier: edge}", "labels"),
        ("fleet: {helm: {maxHistory: 2}}", "fleet.helm.maxHistory"),
        ("dependsOn: [db]", "dependsOn"),
    ],
)
def test_what_fleet_has_for_a_whole_bundle_cannot_depend_on_a_label(tmp_path, setting, name):
    body = f"services:\n  db:\n  app: {{overrides: {{pi: {{{setting}}}}}}}\n"
    said = run("generate", "-f", spec(tmp_path, SHOPS, body), code=1).stderr
    assert said.startswith("gitopsmith.yaml:12:")
    assert f"error: `{name}` cannot depend on a label" in said
    assert not (tmp_path / "deploy").exists()


def test_a_namespace_is_not_labelled_unasked_where_only_a_paused_service_goes(tmp_path):
    body = """
    services:
      manual: {sync: {auto: false}, namespaceLabels: {a: b}}
      istio: {only: [mesh]}
    """
    said = run("generate", "-f", spec(tmp_path, SHOPS, body), code=1).stderr
    assert "one bundle labels p on all clusters, so Fleet would not wait here" in said


@pytest.mark.parametrize("mode", ["configmap", "inline"])
def test_a_hold_changes_no_generated_byte(tmp_path, mode):
    body = """
    shared: {size: 1}
    groups:
      test: {}
      pi: {selector: {matchLabels: {hardware: pi}}, shared: {size: 2}}
      early: {selector: {matchLabels: {wave: "1"}}}
    clusters:
      lab: {groups: [test]}
      shops: {selector: {matchLabels: {kind: shop}}}
    services:
      app:
        manifests: objects
        values: {size: << shared.size >>}
        overrides: {}
    """
    file = spec(tmp_path, body) / "gitopsmith.yaml"
    edit(file, "{name: p,", f"{{fleet: {{values: {mode}}}, name: p,")
    run("generate", "-f", file)
    text, files = file.read_text(), generated(tmp_path / "deploy")
    layers = ["lab", "shops", "test", "pi", "early", "early+pi"]
    edits = [("overrides: {}", f"overrides: {{{layer}: {{hold: INC-1}}}}") for layer in layers]
    edits.append(("early: {", "early: {defaults: {hold: INC-1}, "))
    for old, new in edits:
        file.write_text(text.replace(old, new))
        run("generate", "-f", file)
        assert generated(tmp_path / "deploy") == files, new
