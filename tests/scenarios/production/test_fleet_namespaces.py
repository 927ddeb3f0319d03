"""`namespaceLabels` on Fleet, as modelled. ../real_fleet has what happens over time."""

import pytest
import yaml

from support import run, tree, write
from support.fleet_repos import REMOTE
from support.importing import Import, repo
from support.objects import documents, named
from support.tools import fleet_cluster, fleet_model

CHART = "chart: {repo: https://charts.example.com, name: api, version: 1.0.0}"
ENFORCE = "pod-security.kubernetes.io/enforce"
SHARED = f"""
    defaults: {{{CHART}}}
    services:
      api:
        namespaceLabels: {{team: 007, tier: global.fleet.clusterLabels.registered}}
        overrides: {{prod: {{namespaceLabels: {{{ENFORCE}: restricted}}}}}}
      web: {{namespaceLabels: {{on: ""}}}}
      jobs:
      apart: {{namespace: apart, overrides: {{prod: {{namespaceLabels: {{a: b}}}}}}}}
    """


def labels(bundles):
    """{namespace: labels}, of all Namespace objects on a cluster."""
    objects = [each for bundle in bundles.values() for each in bundle.get("manifests", ())]
    found = [each["metadata"] for each in objects if each["kind"] == "Namespace"]
    assert all(each["annotations"] == {"helm.sh/resource-policy": "keep"} for each in found)
    return {each["name"]: each["labels"] for each in found}


def awaited(bundles, name):
    return [each for each in bundles[name]["dependsOn"] if "-namespace." in each]


def options(folder, bundle):
    return yaml.safe_load((folder / f"deploy/bundles/{bundle}/fleet.yaml").read_text())


def test_each_cluster_gets_its_labels_before_any_service_in_the_namespace(generate, tmp_path):
    assert "warning" not in generate(SHARED)
    dev, prod = fleet_model(tmp_path, ["dev", "prod"]).values()
    shared = {"team": "007", "tier": "global.fleet.clusterLabels.registered", "on": ""}
    assert labels(dev) == {"shop": shared}
    assert labels(prod) == {"shop": shared | {ENFORCE: "restricted"}, "apart": {"a": "b"}}
    assert awaited(dev, "shop-jobs") == ["shop-namespace.shop"]
    assert awaited(dev, "shop-apart") == []
    assert awaited(prod, "shop-apart") == ["shop-namespace.apart"]
    assert run("lint", tmp_path).stderr == "No findings.\n"


def test_dropping_the_labels_is_no_removal(generate, tmp_path):
    generate(f"services: {{api: {{{CHART}, namespaceLabels: {{a: b}}}}}}")
    assert options(tmp_path, "shop-namespace.shop")
    generate(f"services: {{api: {{{CHART}}}}}")
    assert not list(tmp_path.glob("deploy/bundles/*namespace*"))


def test_a_selector_labels_only_its_own_clusters_and_entries_may_share_one(tmp_path):
    spec = f"""
        version: 1
        project: {{name: shop, repo: https://git.example.com/shop.git}}
        defaults: {{{CHART}, release: << cluster.name >>}}
        clusters:
          edge: {{selector: {{}}}}
          bare:
          blue: {{target: main}}
          green: {{target: main}}
        services:
          api:
            overrides:
              edge: {{namespaceLabels: {{edge: x}}}}
              blue: {{namespaceLabels: {{blue: x}}}}
              green: {{namespaceLabels: {{green: x}}}}
        """
    run("generate", "-f", write(tmp_path, {"gitopsmith.yaml": spec}))
    found = fleet_model(tmp_path, [fleet_cluster("e1"), "bare", "main"])
    assert {name: labels(bundles) for name, bundles in found.items()} == {
        "e1": {"shop": {"edge": "x"}},
        "bare": {},
        "main": {"shop": {"blue": "x", "green": "x"}},
    }


def test_long_namespaces_get_bundles_of_their_own(generate, tmp_path):
    service = f"{CHART}, namespace: {'n' * 55}-<< cluster.name >>, namespaceLabels: {{a: b}}"
    generate(f"services: {{api: {{{service}}}}}")
    for name, bundles in fleet_model(tmp_path, ["dev", "prod"]).items():
        assert labels(bundles) == {f"{'n' * 55}-{name}": {"a": "b"}}
        assert len(awaited(bundles, "shop-api")) == 1


@pytest.mark.parametrize(("auto", "paused"), [("false", True), ("true", None)])
def test_the_labels_are_paused_only_with_every_service_in_the_namespace(
    generate, tmp_path, auto, paused
):
    api = f"{CHART}, sync: {{auto: false}}, namespaceLabels: {{a: b}}"
    generate(f"services: {{api: {{{api}}}, web: {{{CHART}, sync: {{auto: {auto}}}}}}}")
    assert options(tmp_path, "shop-namespace.shop").get("paused") is paused


def test_labels_do_not_create_a_namespace_that_their_service_may_not(generate, tmp_path):
    api = f"{CHART}, namespaceLabels: {{a: b}}, fleet: {{createNamespace: false}}"
    generate(f"services: {{api: {{{api}}}}}")
    assert options(tmp_path, "shop-namespace.shop")["createNamespace"] is False


NAMESPACE = documents(named("v1", "Namespace", "shop"))
MEANT = "  # gitopsmith: allow-namespace-reset, allow-ignored-label"
OWNERS = {
    "ns.yaml": NAMESPACE,
    "built/kustomization.yaml": "resources: [ns.yaml]",
    "built/ns.yaml": NAMESPACE,
    "chart/Chart.yaml": "name: c",
    "chart/templates/ns.yaml": NAMESPACE.replace("shop", "{{ .Release.Namespace }}"),
}


@pytest.mark.parametrize(
    "owner", ["manifests: ns.yaml", "kustomize: built", "chart: {path: chart}"]
)
def test_a_namespace_that_a_service_deploys_is_left_to_it(generate, tmp_path, owner):
    write(tmp_path, OWNERS)
    services = "services: {base: {%s}, api: {%s, namespaceLabels: {%s: restricted}}}"
    report = generate(services % (owner, CHART, ENFORCE), code=1)
    assert f"error: Fleet would ignore {ENFORCE}, since the Namespace is deployed from" in report
    assert "help: move the labels into that object" in report

    assert "error: Fleet would delete the" in generate(services % (owner, CHART, "a"), code=1)
    generate(services % (owner, CHART, "a") + MEANT)
    assert options(tmp_path, "shop-api")["namespaceLabels"] == {"a": "restricted"}
    assert not list(tmp_path.glob("deploy/bundles/*namespace*"))


def test_a_git_repos_target_namespace_leaves_only_fleets_own_option(generate):
    services = "services: {api: {%s, overrides: {prod: {namespaceLabels: {%s: restricted}}}}}"
    project = "fleet: {gitRepo: {targetNamespace: shop}}"
    report = generate(services % (CHART, "a"), project=project, code=1)
    assert "since the GitRepo's targetNamespace forbids a Namespace object" in report
    assert "the same namespace labels, so it would not set these" in report
    report = generate(services % (CHART, ENFORCE), project=project, code=1)
    assert f"error: Fleet would ignore {ENFORCE}" in report


@pytest.mark.parametrize(
    ("option", "said", "modelled"),
    [
        ("namespaceLabels: {a: b}", "the namespace's other labels", "deletes all others"),
        ("namespaceAnnotations: {a: b}", "the namespace's other annotations", "deletes all others"),
        (f"namespaceLabels: {{{ENFORCE}: x}}", f"Fleet ignores {ENFORCE}", f"ignores {ENFORCE}"),
    ],
)
def test_fleets_own_options_are_refused_unless_meant(generate, tmp_path, option, said, modelled):
    services = f"services: {{api: {{{CHART}, fleet: {{{option}}}}}}}"
    assert said in generate(services, code=1)
    generate(services + MEANT)
    with pytest.raises(AssertionError, match=modelled):
        fleet_model(tmp_path, ["dev"])


def test_fleets_own_option_does_not_delete_the_settings_labels(generate, tmp_path):
    both = "namespaceLabels: {a: b}, fleet: {namespaceLabels: {c: d}}"
    generate(f"services: {{api: {{{CHART}, {both}}}}}{MEANT}")
    assert options(tmp_path, "shop-api")["namespaceLabels"] == {"a": "b", "c": "d"}


def test_import_does_not_start_to_enforce_a_label_that_fleet_has_ignored(tmp_path):
    old = {"apps/a/fleet.yaml": f"{REMOTE}namespaceLabels: {{{ENFORCE}: restricted}}"}
    done = Import(tmp_path, repo() | old)
    assert "1 identical, 0 different" in done.report
    assert done.spec["services"]["a"]["fleet"] == {"namespaceLabels": {ENFORCE: "restricted"}}
    assert "allow-ignored-label" in done.stderr


def test_a_generated_repo_is_imported_with_its_labels(generate, tmp_path, tmp_path_factory):
    generate(SHARED)
    done = Import(tmp_path_factory.mktemp("import"), tree(tmp_path))
    assert "4 identical, 0 different, 0 not imported" in done.report
    run("generate", "-f", done.new)
    before, after = (fleet_model(each, ["dev", "prod"]) for each in (tmp_path, done.new))
    assert list(map(labels, after.values())) == list(map(labels, before.values()))
