"""A live value without a default never deploys empty text."""

import json
import shutil

import pytest
import yaml

from support import edit, run
from support.deployed import ECHO, on_fleet
from support.live_labels import BODY, DEFAULT, lay_out_sources, stores_and_tags
from support.preview import refusal, spec, text
from support.tools import fleet_cluster

MODES = pytest.mark.parametrize("mode", ["configmap", "inline"])
SHOPS = "clusters: {shops: {selector: {matchLabels: {kind: shop}}}}\n"
PARTS = ("till", "till-manifests", "till-secrets")


def till(root, options="fleet: {}"):
    project = f"project: {{name: p, repo: 'https://git.example.com/p.git', {options}}}"
    return spec(lay_out_sources(root), f"{project}\ndefaults: {{}}{BODY.replace(DEFAULT, '')}")


def shop(name, **labels):
    return fleet_cluster(name, {"kind": "shop", **labels})


def failure_on_fleet(repo, clusters, name):
    with pytest.raises(AssertionError) as failure:
        on_fleet(repo, clusters, "--cluster", name)
    return str(failure.value)


@MODES
def test_on_fleet_only_the_cluster_without_the_label_fails(tmp_path, mode):
    run("generate", "-f", till(tmp_path, f"fleet: {{values: {mode}}}"))
    clusters = [shop("full", store="007"), shop("empty", store=""), shop("bare")]
    for name, store in ("full", "007"), ("empty", ""):
        releases = on_fleet(tmp_path, clusters, "--cluster", name)[name]
        objects = (releases["till", part].objects[0] for part in PARTS)
        assert stores_and_tags(*objects) == {(store, "v1")}
    assert "till/cluster-lacks-label-store" in failure_on_fleet(tmp_path, clusters, "bare")


@MODES
@pytest.mark.parametrize(
    "service",
    [
        "{values: {a: << live.labels.store >>, b: [<< live.labels.zone >>]}}",
        "{values: {a: << live.labels.store >>}, manifestsBefore: m.yaml}",
    ],
)
def test_on_fleet_the_error_names_the_label_that_is_lacking(tmp_path, mode, service):
    files = {"m.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: << live.labels.zone >>"}
    project = f"project: {{name: p, repo: 'https://a.example.com/p', fleet: {{values: {mode}}}}}"
    run("generate", "-f", spec(tmp_path, f"{SHOPS}services: {{app: {service}}}\n{project}", files))
    clusters = [shop("no-zone", store="1"), shop("no-store", zone="a")]
    assert "cluster-lacks-label-zone" in failure_on_fleet(tmp_path, clusters, "no-zone")
    assert "cluster-lacks-label-store" in failure_on_fleet(tmp_path, clusters, "no-store")


def test_on_fleet_a_stopped_cluster_keeps_its_release_namespace_and_protection(tmp_path):
    body = """
        clusters: {a: , shops: {selector: {matchLabels: {kind: shop}}}}
        services:
          app:
            overrides:
              shops: {namespace: n1, release: r, protect: true, values: {a: << live.labels.x >>}}
    """
    run("generate", "-f", spec(tmp_path, body))
    bundle = yaml.safe_load((tmp_path / "deploy/bundles/p-app/fleet.yaml").read_text())
    _, stopped, ordinary = bundle["targetCustomizations"]
    assert (stopped["name"], ordinary["name"]) == ("shops.cluster-lacks-label-x", "shops")
    kept = stopped["defaultNamespace"], stopped["helm"]["releaseName"], stopped["keepResources"]
    assert kept == ("n1", "r", True)


def test_on_fleet_a_cluster_of_another_entry_needs_no_label(tmp_path):
    shutil.copytree(ECHO, tmp_path / "echo")
    body = """
        clusters:
          flagship: {shared: {store: first}}
          kiosks: {selector: {matchLabels: {size: small}}, shared: {store: none}}
          shops: {selector: {matchLabels: {kind: shop}}}
        shared: {store: << live.labels.store >>}
        services: {app: {values: {store: << shared.store >>}}}
    """
    run("generate", "-f", spec(tmp_path, body))
    deployed = on_fleet(tmp_path, [shop("flagship"), shop("kiosk", size="small")])
    stores = {name: releases["p", "app"].values["store"] for name, releases in deployed.items()}
    assert stores == {"flagship": "first", "kiosk": "none"}


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
@pytest.mark.parametrize(
    "reference",
    [
        "live.labels.kind",
        "live.labels.a | default('b')",
        "live.labels.a | default('')",
        "live.annotations.a | default('')",
    ],
)
def test_a_label_that_is_selected_or_has_a_default_stops_no_cluster(tmp_path, engine, reference):
    repo = spec(tmp_path, f'{SHOPS}services: {{app: {{values: {{a: "<< {reference} >>"}}}}}}')
    assert "warning" not in run("generate", "-f", repo, "--engine", engine).stderr
    assert not [path for path in repo.glob("deploy/**/*.yaml") if "lacks" in path.read_text()]


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        ("live.annotations.owner", "empty text on a cluster without the annotation owner"),
        ("live.labels['cattle.io/x']", "Fleet hides the label cattle.io/x"),
        ("live.annotations['field.cattle.io/x'] | default('a')", "Fleet hides the annotation"),
        ("live.labels['no key']", "no cluster can have the label no key"),
    ],
)
def test_what_fleet_cannot_stop_for_is_refused(tmp_path, reference, said):
    repo = spec(tmp_path, f'{SHOPS}services: {{app: {{values: {{a: "<< {reference} >>"}}}}}}')
    assert said in refusal(repo, "generate")
    assert not (tmp_path / "deploy").exists()


def test_a_selector_that_may_match_a_cluster_with_no_labels_is_refused_on_fleet(tmp_path):
    body = "clusters: {all: {selector: {}}}\nservices: {app: {values: {a: << live.name >>}}}"
    file = spec(tmp_path, body) / "gitopsmith.yaml"
    assert "can match a cluster with no labels" in refusal(tmp_path, "generate")
    edit(file, "{}}}", "{}}}  # gitopsmith: allow-unlabelled-clusters")
    run("generate", "-f", file)

    spec(tmp_path, body.replace("live.name", "live.labels.x"))  # such a cluster is then stopped
    run("generate", "-f", file)
    clusters = [fleet_cluster("bare", {})]
    assert "cluster-lacks-label-x" in failure_on_fleet(tmp_path, clusters, "bare")


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
def test_render_fails_where_the_engine_would(tmp_path, engine):
    repo = till(tmp_path, f"engine: {engine}")
    said = refusal(repo, "render", "till", "--cluster=shops", "--label=zone=a")
    assert "this cluster lacks the label store" in said
    assert "--label store=VALUE" in said
    for store in ("007", ""):
        output = text(repo, "render", "till", "--cluster=shops", f"--label=store={store}")
        external_secret, echo, identity = yaml.safe_load_all(output)
        assert stores_and_tags(echo, identity, external_secret) == {(store, "v1")}


@pytest.mark.parametrize("options", ["fleet: {}", "fleet: {values: inline}", "engine: argocd"])
def test_what_stops_a_cluster_is_no_fault_to_lint(tmp_path, options):
    run("generate", "-f", till(tmp_path, options))
    assert json.loads(run("lint", tmp_path, "--format", "json").stdout) == []
