"""The case `production` uses every production setting. This is what the engines make of it."""

import base64
import json

import pytest
import yaml

from support import CASES, copy_case, edit, run
from support.deployed import assert_deploys, echoed, from_lab, on_fleet, package_echo, shown
from support.tools import argocd_lab, fleet_cluster

DISPLAY_NAME = "management.cattle.io/cluster-display-name"
REPO = "https://git.example.com/acme/shop-gitops.git"
CHARTS = "https://charts.example.com/private"
RANCHER = [
    fleet_cluster("local", {DISPLAY_NAME: "local"}, workspace="fleet-local"),
    fleet_cluster("c-stage", {DISPLAY_NAME: "staging"}),
    fleet_cluster("c-prod", {DISPLAY_NAME: "prod-eu"}),
    fleet_cluster("staging", {DISPLAY_NAME: "someone-elses"}),
]
LOGINS = {"GIT_USER": "git", "GIT_TOKEN": "g$1", "CHARTS_USER": "helm", "CHARTS_TOKEN": "h 2"}


@pytest.fixture(scope="module", params=["configmap", "inline"])
def repo(request, tmp_path_factory):
    repo = copy_case("production", tmp_path_factory.mktemp(request.param))
    edit(repo / "gitopsmith.yaml", "values: configmap", f"values: {request.param}")
    run("generate", "-f", repo)
    return repo


@pytest.fixture(scope="module")
def fleet(repo):
    return by_release(on_fleet(repo, RANCHER))


@pytest.fixture(scope="module")
def lab(tmp_path_factory, blocks):
    """One run of Argo CD, whose API server also takes the commands of the guide to clusters."""
    root = tmp_path_factory.mktemp("argocd")
    repo = copy_case("production", root)
    (repo / "services/fleet-only.yaml").unlink()
    run("generate", "-f", repo, "--engine", "argocd")
    script = [
        *(f"{name}='{text}'" for name, text in LOGINS.items()),
        "kubectl create namespace fleet-default",
        *blocks("guides/connect-clusters.md", "On Fleet", "sh"),
        *blocks("guides/connect-clusters.md", "On Argo CD", "sh"),
        f"kubectl get secrets -A -o json > {root}/secrets.json",
    ]
    (root / "secrets.sh").write_text("\n".join(script))
    mirror = f"{CHARTS}={package_echo(root / 'charts', 'app', '1.0.0')}"
    flags = ["--mirror", mirror, "--exec", f"sh -e {root}/secrets.sh"]
    report = argocd_lab(repo, REPO, ["local", "staging", "prod-eu"], *flags)
    secrets = json.loads((root / "secrets.json").read_text())["items"]
    return {"repo": repo, "deployed": from_lab(report)["shop"], "secrets": secrets}


def by_release(deployed):
    return {name: {key[1]: each for key, each in all.items()} for name, all in deployed.items()}


def options(repo, release):
    return yaml.safe_load((repo / release.raw["path"] / "fleet.yaml").read_text())


def check_secrets(rancher, prod):
    store = {"secretStoreRef": {"kind": "ClusterSecretStore", "name": "vault"}}
    [api] = prod["api-secrets"].objects
    assert api["spec"] == store | {
        "refreshInterval": "15m",
        "data": [
            {"secretKey": "password", "remoteRef": {"key": "shop/prod/db", "property": "password"}},
            {"secretKey": "token", "remoteRef": {"key": "shop/prod/token"}},
        ],
        "target": {
            "name": "api-secrets",
            "template": {
                "mergePolicy": "Merge",
                "data": {"url": "postgres://api:{{ .password | urlquery }}@db.prod/api"},
            },
        },
    }
    [pull] = prod["registry-login-secrets"].objects
    auth = '{{ printf "%s:%s" .user .token | b64enc }}'
    assert pull["spec"]["target"] == {
        "name": "registry-login",
        "template": {
            "type": "kubernetes.io/dockerconfigjson",
            "data": {
                ".dockerconfigjson": '{"auths": {"registry.example.com": {"auth": "' + auth + '"}}}'
            },
        },
    }
    [backup] = rancher["backup-secrets"].objects
    assert backup["spec"] == store | {
        "target": {"name": "backup-secrets"},
        "dataFrom": [{"extract": {"key": "shop/rancher/backup"}}],
    }
    sealed = yaml.safe_load((CASES / "production/manifests/before/sealed.yaml").read_text())
    assert sealed in prod["api-before"].objects


def test_fleet_finds_clusters_by_display_name_and_workspace(fleet):
    operator = {"cert-manager", "cert-manager-manifests"}
    apps = {"api", "api-before", "api-secrets", "registry-login-secrets", "legacy", "legacy-before"}
    assert {cluster: set(releases) for cluster, releases in fleet.items()} == {
        "local": operator | {"backup-secrets"},
        "c-stage": operator | apps,
        "c-prod": apps,
        "staging": set(),
    }


def test_fleet_installs_a_chart_after_its_secrets_and_manifests_before(fleet):
    prod = fleet["c-prod"]
    assert {"shop-api-secrets", "shop-api-before"} <= set(prod["api"].raw["dependsOn"])
    for early in ("api-secrets", "api-before"):
        waits_for = set(prod[early].raw["dependsOn"]) - {"shop-values-prod"}
        assert waits_for == {"shop-registry-login-secrets"}


def test_fleet_waits_for_an_optional_dependency_only_where_it_is_deployed(fleet):
    operator = {"shop-cert-manager", "shop-cert-manager-manifests"}
    assert operator <= set(fleet["c-stage"]["api"].raw["dependsOn"])
    assert not operator & set(fleet["c-prod"]["api"].raw["dependsOn"])


def test_fleet_gets_the_secrets_as_they_were_typed(fleet):
    check_secrets(fleet["local"], fleet["c-prod"])
    pull = [{"name": "registry-login"}]
    assert fleet["c-prod"]["api"].values == {"secret": "api-secrets", "imagePullSecrets": pull}


def test_values_from_outranks_every_layer_in_both_value_modes(fleet):
    wanted = {"replicas": 7, "zones": ["c"], "licence": {"owner": "acme", "key": "full"}}
    assert echoed(fleet["c-stage"]["legacy"].objects) == wanted
    assert echoed(fleet["c-prod"]["legacy"].objects) == wanted | {"tier": "gold"}


def test_fleet_runs_kustomize_over_the_chart(fleet):
    [body] = fleet["c-prod"]["legacy"].objects
    assert body["metadata"]["annotations"] == {"example.com/patched": "true"}


def test_timeout_and_ownership_reach_only_the_clusters_that_set_them(repo, fleet):
    api = options(repo, fleet["c-prod"]["api"])
    own = {each["name"]: each["helm"] for each in api["targetCustomizations"]}
    assert (api["helm"]["timeoutSeconds"], api["helm"].get("takeOwnership")) == (300, None)
    assert own == {"prod": {"timeoutSeconds": 900, "takeOwnership": True}}
    assert options(repo, fleet["local"]["cert-manager"])["helm"]["takeOwnership"] is True


def test_each_workspace_has_a_gitrepo_that_names_the_secrets(repo):
    found = [yaml.safe_load(path.read_text()) for path in (repo / "deploy/bootstrap").iterdir()]
    assert {
        (
            each["metadata"]["namespace"],
            *map(each["spec"].get, ("clientSecretName", "helmSecretName")),
        )
        for each in found
    } == {(name, "shop-git", "shop-charts") for name in ("fleet-default", "fleet-local")}


def test_argocd_deploys_all_that_is_not_fleet_only(lab):
    wanted = shown(lab["repo"], "--engine", "argocd")
    assert_deploys(lab["deployed"], wanted, {"rancher": "local", "prod": "prod-eu"})
    releases = by_release(lab["deployed"])
    check_secrets(releases["local"], releases["prod-eu"])


def test_argocd_applies_every_part_server_side(lab):
    apps = [each.raw for releases in lab["deployed"].values() for each in releases.values()]
    assert len(apps) == 13
    assert all("ServerSideApply=true" in app["spec"]["syncPolicy"]["syncOptions"] for app in apps)


def test_the_documented_commands_create_the_secrets_that_each_engine_reads(lab):
    def secret(namespace, name):
        for each in lab["secrets"]:
            if (each["metadata"]["namespace"], each["metadata"]["name"]) == (namespace, name):
                data = {key: base64.b64decode(text).decode() for key, text in each["data"].items()}
                return each["type"], each["metadata"].get("labels"), data
        return None

    git, helm = {"username": "git", "password": "g$1"}, {"username": "helm", "password": "h 2"}
    assert secret("fleet-default", "shop-git") == ("kubernetes.io/basic-auth", None, git)
    assert secret("fleet-default", "shop-charts") == ("Opaque", None, helm)
    label = {"argocd.argoproj.io/secret-type": "repository"}
    assert secret("argocd", "shop-git")[1:] == (label, git | {"type": "git", "url": REPO})
    helm |= {"type": "helm", "name": "shop-charts", "url": CHARTS}
    assert secret("argocd", "shop-charts")[1:] == (label, helm)


def test_argocd_refuses_each_fleet_only_setting_at_its_line(tmp_path):
    repo = copy_case("production", tmp_path)
    report = run("generate", "-f", repo, "--engine", "argocd", code=1).stderr
    assert [line for line in report.splitlines() if ": error: " in line] == [
        "services/fleet-only.yaml:5:16: error: kustomize beside a chart works only on Fleet",
        "services/fleet-only.yaml:8:7: error: valuesFrom works only on Fleet",
    ]
    assert not (repo / "deploy").exists()


@pytest.mark.parametrize(
    ("engine", "warning"),
    [("fleet", "Fleet has no switch for server-side apply"), ("argocd", "Argo CD has no timeout")],
)
def test_a_sync_setting_that_the_engine_lacks_gets_a_warning(tmp_path, engine, warning):
    repo = copy_case("production", tmp_path)
    (repo / "services/fleet-only.yaml").unlink()
    assert f"warning: {warning}" in run("generate", "-f", repo, "--engine", engine).stderr
