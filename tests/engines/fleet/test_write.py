"""The generated repo, judged by what the Fleet model makes of it."""

import json
import random

import jsonschema
import pytest
import yaml

from support import CASE_NAMES, copy_case_for_fleet, edit, run, schemas, tree, write
from support.cases import SHOPS, TARGETS, wanted, wanted_in_shops
from support.deployed import assert_deploys, echoed, exactly, on_fleet, shown
from support.preview import commit, git
from support.random_specs import CLUSTERS, random_spec
from support.tools import fleet_cluster, fleet_model

MODES = pytest.mark.parametrize("mode", ["configmap", "inline"])


def generated(name, mode, tmp_path):
    repo = copy_case_for_fleet(name, tmp_path)
    edit(repo / "gitopsmith.yaml", "project:\n", f"project:\n  fleet: {{values: {mode}}}\n")
    run("generate", "-f", repo, "--engine", "fleet")
    return repo


def assert_valid(repo):
    bundle_schema = json.loads((schemas() / "fleet/fleet.yaml.schema.json").read_text())
    validator = jsonschema.validators.validator_for(bundle_schema)(bundle_schema)
    for path in repo.glob("deploy/**/fleet.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    crd = yaml.safe_load((schemas() / "fleet/gitrepo.crd.yaml").read_text())
    git_repo = yaml.safe_load((repo / "deploy/bootstrap/gitrepo.yaml").read_text())
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    jsonschema.validate(git_repo, schema)
    assert git_repo["spec"].keys() <= schema["properties"]["spec"]["properties"].keys()


def waits(releases, release):
    """The bundles that a release waits for, directly or not."""
    by_name = {each.name: each for each in releases.values()}
    direct = [by_name[name] for name in release.raw["dependsOn"] if name in by_name]
    return {name for each in direct for name in (each.name, *waits(releases, each))}


def assert_ordered(releases, services):
    def parts(service):
        keys = [
            (service["namespace"], service["release"] + end)
            for end in ("-secrets", "", "-manifests")
        ]
        return [releases[key] for key in keys if key in releases]

    def everything_before(service):
        others = [services[name] for name in service["dependsOn"]]
        return {
            name
            for other in others
            for part in parts(other)
            for name in (part.name, *everything_before(other))
        }

    for service in services.values():
        before = everything_before(service)
        for part in parts(service):
            assert waits(releases, part) == before, part.name
            before = before | {part.name}


@MODES
@pytest.mark.parametrize("name", CASE_NAMES)
def test_each_case_deploys_exactly_what_is_expected_in_order(name, mode, tmp_path):
    repo = generated(name, mode, tmp_path)
    expected = wanted(name, repo)
    clusters = {TARGETS.get(entry, entry) for entry in expected}
    deployed = on_fleet(repo, [*clusters, "stranger"])
    assert_deploys(deployed, expected, TARGETS)
    assert_valid(repo)
    for entry, services in expected.items():
        releases = deployed[TARGETS.get(entry, entry)]
        assert_ordered(releases, services)
        for service in services.values():
            chart, found = service["chart"], releases[service["namespace"], service["release"]]
            if chart.get("repo", "").startswith("https"):
                assert found.raw["chart"] == chart


def test_a_cluster_gets_one_config_map_with_only_its_own_values(tmp_path):
    result = fleet_model(generated("iot", "configmap", tmp_path), ["dev", "prod-us", "stranger"])
    assert result["stranger"] == {}
    (own,) = [bundle for name, bundle in result["dev"].items() if "-values-" in name]
    (config_map,) = own["manifests"]
    assert config_map["metadata"]["name"] == "sensors-values"
    everything = json.dumps(result["dev"])
    assert "dev.example.com" in everything
    assert not any(text in everything for text in ("11883", "prod-", "us-east-1", "500m"))


@MODES
def test_git_oci_and_kustomize_sources_and_their_settings(mode, tmp_path):
    repo = generated("sources", mode, tmp_path)
    assert_valid(repo)
    dev, prod = on_fleet(repo, ["dev", "prod"]).values()
    git, oci = prod["sources", "from-git"], prod["sources", "from-oci"]
    address = "git::https://git.example.com/acme/upstream.git//charts/tool?ref=v1.0.0"
    assert (git.raw["chart"]["name"], git.values) == (address, {"greeting": "{{ hello }} prod"})
    address = "oci://registry.example.com/charts/cache"
    assert oci.raw["chart"] == {"repo": None, "name": address, "version": "1.2.3"}
    assert oci.values == {"size": "007", "replicas": 3}
    for releases, name in ((dev, "settings"), (prod, "prod-settings")):
        (found,) = releases["sources", "plain"].objects
        assert (found["metadata"]["name"], found["data"]) == (
            name,
            {"template": "{{ .kept }} ${KEPT}"},
        )
    for releases, has_crds in ((dev, True), (prod, False)):
        bundle = releases["mixed", "mixed"].raw
        assert (repo / bundle["path"] / bundle["chart"]["name"] / "crds").exists() == has_crds
    options = yaml.safe_load((repo / "deploy/bundles/sources-mixed/fleet.yaml").read_text())
    assert options["helm"]["atomic"] is True
    assert options["diff"]["comparePatches"][0]["jsonPointers"] == ["/spec/replicas"]
    kept = [each["name"] for each in options["targetCustomizations"] if each.get("keepResources")]
    assert (kept, options.get("keepResources")) == (["prod"], None)


@MODES
def test_selectors_fan_out_and_live_values_stay_text(mode, tmp_path):
    repo = generated("selectors", mode, tmp_path)
    assert_valid(repo)
    owners = {"shop-2": 'a: b #c "d" ${e} {{ f }}\nü'}
    clusters = [
        fleet_cluster(name, labels, {"example.com/owner": owners[name]} if name in owners else {})
        for name, (labels, _) in SHOPS.items()
    ]
    deployed = on_fleet(repo, clusters)
    assert_deploys(deployed, wanted_in_shops(repo, owners))
    assert deployed["shop-2"]["shops", "till"].values["store"] == "007"


@pytest.mark.parametrize("helm", [3, 4])
@MODES
@pytest.mark.parametrize("seed", range(3))
def test_random_specs_come_back_as_they_went_in(seed, mode, helm, tmp_path):
    expected = random_spec(seed + 100 * helm, tmp_path, fleet={"values": mode})
    run("generate", "-f", tmp_path)
    deployed = on_fleet(tmp_path, CLUSTERS, helm=helm)
    assert_deploys(deployed, expected)
    for releases in deployed.values():
        for release in releases.values():
            if (values := echoed(release.objects)) is not None:
                assert exactly(without_nulls(values)) == exactly(without_nulls(release.values))


def without_nulls(data):
    """To Helm, a null in a map is a key to delete."""
    if not isinstance(data, dict):
        return data
    return {key: without_nulls(item) for key, item in data.items() if item is not None}


@MODES
def test_changing_an_override_adds_at_most_three_lines_and_redeploys_only_that(mode, tmp_path):
    repo, clusters = generated("iot", mode, tmp_path), ["dev", "prod-eu", "prod-us"]
    files, before = tree(repo / "deploy"), on_fleet(repo, clusters)
    edit(repo / "gitopsmith.yaml", "memory: 2Gi", "memory: 3Gi")
    run("generate", "-f", repo)
    added = {
        path: set(content.splitlines()) - set(files[path].splitlines())
        for path, content in tree(repo / "deploy").items()
        if content != files[path] and not path.endswith(".lock")
    }
    assert 1 <= sum(map(len, added.values())) <= 3
    assert all("backend" in path or "values-prod-us" in path for path in added)
    after = on_fleet(repo, clusters)
    changed = [(c, key[1]) for c in clusters for key in after[c] if after[c][key] != before[c][key]]
    assert changed == [("prod-us", "backend")]


@MODES
def test_a_shared_value_is_written_once(mode, tmp_path):
    files = tree(generated("iot", mode, tmp_path) / "deploy")
    assert sum(content.count(b"ghcr.io/acme/backend") for content in files.values()) == 1


SMALL = """
version: 1
project: {name: p, repo: "https://git.example.com/p.git", fleet: {values: %s}}
defaults: {chart: {repo: "https://charts.example.com", name: app, version: 1.0.0}}
clusters: {a: , b: }
services:
"""


def small(tmp_path, services, mode="configmap", files=None):
    return write(tmp_path, {"gitopsmith.yaml": SMALL % mode + services, **(files or {})})


@MODES
def test_a_dependency_that_only_some_clusters_have_is_waited_for_there(mode, tmp_path):
    services = "  db: {only: [a]}\n  app: {dependsOn: [{name: db, optional: true}]}"
    run("generate", "-f", small(tmp_path, services, mode))
    a, b = on_fleet(tmp_path, ["a", "b"]).values()
    assert (waits(a, a["p", "app"]), waits(b, b["p", "app"])) == ({"p-db"}, set())


@MODES
def test_each_cluster_may_have_another_form_of_source(mode, tmp_path):
    services = """
  app:
    values: {x: 1}
    overrides:
      b: {chart: {repo: "oci://registry.example.com/c"}, values: {z: 2}}
    """
    run("generate", "-f", small(tmp_path, services, mode))
    a, b = (releases["p", "app"] for releases in on_fleet(tmp_path, ["a", "b"]).values())
    assert (a.raw["chart"]["repo"], a.values) == ("https://charts.example.com", {"x": 1})
    assert (b.raw["chart"]["repo"], b.values) == (None, {"x": 1, "z": 2})


def test_a_repo_without_services_still_has_a_bundle(tmp_path):
    run("generate", "-f", small(tmp_path, "", "inline"))
    assert list(fleet_model(tmp_path, ["a"])["a"]) == ["p-start"]


@pytest.mark.parametrize(
    ("services", "message"),
    [
        ("  app: {sync: {serverSide: true}}", "no switch for server-side apply"),
        ("  db:\n  app: {overrides: {b: {dependsOn: [db]}}}", "waits for the service db"),
    ],
)
def test_a_harmless_setting_that_fleet_cannot_honour_warns(services, message, tmp_path):
    assert message in run("generate", "-f", small(tmp_path, services)).stderr


@pytest.mark.parametrize(
    ("services", "mode", "message"),
    [
        (f"  {'a' * 62}: {{release: a}}", "inline", "over Fleet's limit of 63"),
        (f"  {'a' * 50}: {{secrets: {{store: s, keys: {{k: v}}}}}}", "inline", "limit of 53"),
        ("  values-a:", "configmap", "would both have the bundle p-values-a"),
        ("  a: {secrets: {store: s, keys: {k: v}}}\n  a-secrets:", "inline", "is taken by a"),
        (f"  app: {{values: {{k: {'x' * 1_100_000}}}}}", "configmap", "ConfigMap of a are over"),
        (f"  app: {{values: {{k: {'x' * 600_000}}}}}", "inline", "512 KiB for one cluster"),
        ("  app: {values: {k: global.fleet.clusterLabels.x}}", "inline", "a cluster's label"),
        ("  app: {fleet: {helm: {releaseName: x}}}", "inline", "use `release`"),
        ("  app: {fleet: {namespace: other}}", "inline", "would move the release out of p"),
        ("  app: {overrides: {b: {fleet: {deleteNamespace: true}}}}", "inline", "cannot vary"),
        (
            "  x: {overrides: {a: {dependsOn: [z]}}}\n  z: {overrides: {b: {dependsOn: [x]}}}",
            "inline",
            "together form a cycle",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_what_fleet_would_refuse_later_is_refused_now(services, mode, message, tmp_path):
    assert message in run("generate", "-f", small(tmp_path, services, mode), code=1).stderr
    assert not (tmp_path / "deploy").exists()


def test_a_bundle_that_is_too_large_even_when_compressed_is_refused(tmp_path):
    chart = {"c/Chart.yaml": "name: c", "c/files/blob": random.Random(0).randbytes(900_000)}
    spec = small(tmp_path, "  app: {chart: {path: c}}", files=chart)
    assert "limit of about 1 MiB" in run("generate", "-f", spec, code=1).stderr
    write(tmp_path, {"c/files/blob": b"x" * 2_000_000})
    run("generate", "-f", spec)


def test_a_part_and_a_service_of_the_same_name_keep_their_own_values(tmp_path):
    services = """
  vault: {secrets: {store: s, keys: {k: << cluster.name >>}}}
  vault-secrets: {namespace: other, names: {chart: operator}, values: {k: << cluster.name >>}}
    """
    run("generate", "-f", small(tmp_path, services, "inline"))
    assert_deploys(on_fleet(tmp_path, ["a", "b"]), shown(tmp_path))


def test_an_object_may_have_any_file_name_and_other_keys_on_each_cluster(tmp_path):
    config_map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}"
    files = {"m/fleet.json": config_map % "plain", "m/whole.yaml": "<< shared.object >>"}
    services = f"  app: {{manifests: m}}\nshared: {{object: {config_map % 'whole'}}}"
    spec = small(tmp_path, services, files=files)
    edit(spec / "gitopsmith.yaml", "b: }", "b: {shared: {object: {data: {k: v}}}}}")
    run("generate", "-f", spec)
    assert_deploys(on_fleet(tmp_path, ["a", "b"]), shown(tmp_path))


def test_a_template_that_fleet_would_take_for_a_bundle_is_refused(tmp_path):
    files = {"c/Chart.yaml": "name: c", "c/templates/fleet.yaml": "{{ .Values.x }}"}
    spec = small(tmp_path, "  app: {chart: {path: c}}", files=files)
    assert "templates/fleet.yaml for a bundle" in run("generate", "-f", spec, code=1).stderr


def test_a_git_repos_target_namespace_holds_the_config_map_and_every_release(tmp_path):
    mode = "configmap, gitRepo: {targetNamespace: team}"
    spec = small(tmp_path, "  app: {values: {k: v}}", mode)
    assert "would move this release to team" in run("generate", "-f", spec, code=1).stderr
    edit(spec / "gitopsmith.yaml", "app: {", "app: {namespace: team, ")
    run("generate", "-f", spec)
    assert on_fleet(tmp_path, ["a"])["a"]["team", "app"].values == {"k": "v"}


def test_values_in_the_options_keep_their_type_on_each_cluster(tmp_path):
    options = "fleet: {helm: {values: {k: %s}}}"
    services = f"  app: {{{options % 1}, overrides: {{b: {{{options % 'true'}}}}}}}"
    run("generate", "-f", small(tmp_path, services))
    values = [each["p", "app"].values for each in on_fleet(tmp_path, ["a", "b"]).values()]
    assert exactly(values) == exactly([{"k": 1}, {"k": True}])


OVERRIDDEN = """
  app:
    values: {tag: v1, port: 80}
    manifests: m.yaml
    overrides: {b: {values: {tag: v9}}}
shared: {host: example.com}
"""
HOST = "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {host: << shared.host >>}}"


def as_fleet_compares(repo, cluster):
    """Helm runs when a bundle's files change, or the cluster's options."""
    files = tree(repo / "deploy/bundles")
    carried = {path: text for path, text in files.items() if not path.endswith("fleet.yaml")}
    return carried, fleet_model(repo, [cluster])[cluster]


@MODES
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("tag: v1", "tag: v2"),
        ("{tag: v1, port: 80}", "{port: 80, tag: v2}"),
        ("overrides: {", "overrides: {a: {values: {port: 81}}, "),
        ("{a: , b: }", "{a: {shared: {host: dev.example.com}}, b: }"),
    ],
    ids=["base", "reordered", "first override", "first shared value in a manifest"],
)
def test_a_cluster_whose_values_stay_the_same_is_not_touched(old, new, mode, tmp_path):
    run("generate", "-f", repo := small(tmp_path, OVERRIDDEN, mode, {"m.yaml": HOST}))
    before = {cluster: as_fleet_compares(repo, cluster) for cluster in "ab"}
    edit(repo / "gitopsmith.yaml", old, new)
    run("generate", "-f", repo)
    assert as_fleet_compares(repo, "a") != before["a"]
    assert as_fleet_compares(repo, "b") == before["b"]


def test_a_base_value_is_a_small_change_however_many_clusters_get_it(tmp_path):
    repo = small(tmp_path, OVERRIDDEN, files={"m.yaml": HOST})
    edit(repo / "gitopsmith.yaml", "{a: ,", "{" + "".join(f"c{n}: , " for n in range(50)))
    run("generate", "-f", repo)
    edit(commit(repo) / "gitopsmith.yaml", "tag: v1", "tag: v2")
    run("generate", "-f", repo)
    assert " 1 insertion" in git(repo, "diff", "--shortstat", "deploy", ":!*.lock")


def test_diff_names_the_clusters_that_another_chart_version_upgrades_too(tmp_path):
    repo = commit(small(tmp_path, "  app:\n  other:"))
    edit(repo / "gitopsmith.yaml", "  app:", "  app: {overrides: {a: {chart: {version: 2.0.0}}}}")
    warnings = run("diff", "-f", repo).stderr
    assert "app stays the same on b, and yet is upgraded there" in warnings
    assert "other" not in warnings


@pytest.mark.parametrize("helm", [3, 4])
def test_what_would_change_on_the_way_into_the_config_map_arrives_as_it_is(helm, tmp_path):
    texts = ["gitopsmith:null", "gitopsmith:u0041", "\x85\\", "global.fleet.clusterLabels.x"]
    values = {"none": None, "<" * 200: [None, 0.5, 12345678], "gitopsmith:key:": {}}
    values |= {text: text for text in texts}
    services = f"  global: {json.dumps({'values': values})}  # gitopsmith: allow-control-character"
    run("generate", "-f", repo := small(tmp_path, services))
    assert on_fleet(repo, ["a"], helm=helm)["a"]["p", "global"].values == values


@MODES
def test_300_clusters_that_share_large_values_are_accepted(mode, tmp_path):
    settings = {f"key{n}": "x" * 50 for n in range(100)}
    body = {"values": settings | {"host": "<< cluster.name >>"}}
    repo = small(tmp_path, f"  app: {json.dumps(body)}", mode)
    clusters = "".join(f"c{n}: {{groups: [all]}}, " for n in range(300))
    edit(repo / "gitopsmith.yaml", "clusters: {a: , b: }", f"clusters: {{{clusters}}}")
    group = {"shared": {"x": 1}, "defaults": {"values": {"more": settings}}}
    edit(repo / "gitopsmith.yaml", "services:", f"groups: {json.dumps({'all': group})}\nservices:")
    run("generate", "-f", repo)


def test_values_for_all_clusters_of_a_bundle_may_not_exceed_its_secret(tmp_path):
    repo = small(tmp_path, f"  app: {{values: {{k: {'x' * 400_000}<< cluster.name >>}}}}", "inline")
    edit(repo / "gitopsmith.yaml", "{a: ,", "{a: , c: ,")
    assert (
        "for all its clusters are over Fleet's 1 MiB" in run("generate", "-f", repo, code=1).stderr
    )
