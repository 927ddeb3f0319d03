"""The scanner finds what the Fleet model, which was written apart from it, deploys."""

import json

import pytest

from gitopsmith.engines.fleet.scan.repo import scan
from gitopsmith.engines.inventory import read_inventory
from gitopsmith.system.source import Memory, WorkTree
from support import write
from support.tools import fleet_cluster, fleet_model


def config_map(name):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n"


GITREPO = """
    apiVersion: fleet.cattle.io/v1alpha1
    kind: GitRepo
    metadata: {name: shop, namespace: fleet-default}
    spec:
      repo: https://git.example.com/shop
      paths: [apps, linked/*]
      targets:
        - {name: labelled, clusterSelector: {matchExpressions: [{key: env, operator: Exists}]}}
"""
LONG = "apps/A_folder-with-a-name-that-is-too-long-for-a-release"
REPO = {
    "gitrepo.yaml": GITREPO,
    "apps/loose.yaml": config_map("loose"),
    f"{LONG}/fleet.yml": "",
    f"{LONG}/map.yaml": config_map("long"),
    "apps/web/fleet.yaml": """
        DefaultNamespace: web
        dependsOn: [{name: shop-apps}]
        helm:
          repo: https://charts.example.com
          chart: web
          version: 1.0.0
          values: {a: inline, map: {x: 1, z: 2}, list: [1, 2]}
          valuesFiles: [../../values/web.yaml]
        targetCustomizations:
          - name: eu
            clusterGroup: europe
            namespace: forced
            helm:
              version: 2.0.0
              releaseName: web-eu
              values: {map: null, list: [3]}
              valuesFiles: [eu.yaml]
          - {name: labelled, clusterName: c-1, helm: {values: {lent: true}}}
          - {name: none, clusterName: shown, doNotDeploy: true}
    """,
    "values/web.yaml": "a: file",
    "apps/web/eu.yaml": "map: {x: 5}",
    "apps/raw/fleet.yaml": """
        targetCustomizations:
          - {clusterSelector: {matchLabels: {env: prod}}, yaml: {overlays: [prod]}}
    """,
    "apps/raw/.fleetignore": "skip*\ndocs/*",
    "apps/raw/one.yaml": config_map("one"),
    "apps/raw/skip.yaml": config_map("skipped"),
    "apps/raw/docs/x.yaml": config_map("documented"),
    "apps/raw/overlays/prod/one.yaml": config_map("replaced"),
    "apps/raw/overlays/prod/two.yaml": config_map("added"),
    "apps/empty/fleet.yaml": "",
    "apps/built/fleet.yaml": "kustomize: {dir: prod}\noverrideTargets: [{clusterName: bare}]",
    "apps/built/prod/kustomization.yaml": "resources: [../base]",
    "apps/built/base/kustomization.yaml": "resources: [map.yaml]",
    "apps/built/base/map.yaml": config_map("built"),
    "apps/built/base/spare.yaml": config_map("spare"),
    "lib/local/fleet.yaml": """
        name: local
        targetCustomizationMode: AllMatches
        helm: {chart: chart, values: {a: 0}}
        targetCustomizations:
          - {name: all, clusterSelector: {}, helm: {values: {a: 1, b: 1}}}
          - {name: prod, clusterSelector: {matchLabels: {env: prod}}, helm: {values: {b: 2}}}
    """,
    "lib/local/chart/Chart.yaml": "{apiVersion: v2, name: local, version: 1.0.0}",
    "lib/local/chart/templates/map.yaml": config_map("local"),
}
CLUSTERS = [
    fleet_cluster("eu", {"env": "prod", "region": "eu"}),
    fleet_cluster("dev", {"env": "dev"}),
    fleet_cluster("c-1", {"env": "dev"}),
    fleet_cluster("c-2", {"env": "dev", "management.cattle.io/cluster-display-name": "shown"}),
    fleet_cluster("bare"),
    fleet_cluster("elsewhere", {"env": "prod"}, workspace="other"),
    {
        "apiVersion": "fleet.cattle.io/v1alpha1",
        "kind": "ClusterGroup",
        "metadata": {"name": "europe", "namespace": "fleet-default"},
        "spec": {"selector": {"matchLabels": {"region": "eu"}}},
    },
]


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    root = write(tmp_path_factory.mktemp("repo"), REPO)
    (root / "linked").mkdir()
    (root / "linked/local").symlink_to("../lib/local")
    return root


@pytest.fixture(scope="module")
def scanned(repo):
    inventory = read_inventory(json.dumps({"kind": "List", "items": CLUSTERS}).encode(), "export")
    found = scan(WorkTree(repo), inventory)
    [gitrepo] = found.gitrepos
    return {
        cluster.name: {each.bundle.name: each for each in found.deployments(gitrepo, cluster)}
        for cluster in inventory.clusters
    }


def test_each_cluster_gets_what_the_model_deploys(repo, scanned):
    modelled = fleet_model(repo, CLUSTERS, warnings=True)
    assert sum(map(len, scanned.values())) == 20
    for cluster, deployments in scanned.items():
        assert deployments.keys() == modelled.get(cluster, {}).keys()
        for name, ours in deployments.items():
            theirs = modelled[cluster][name]
            assert (ours.mode, ours.namespace, ours.release, ours.values.plain()) == tuple(
                theirs[key] for key in ("mode", "namespace", "releaseName", "values")
            )
            if ours.mode != "external-chart":
                documents = (x for f in ours.files for x in ours.reader.parse(f.path).documents)
                names = [x.plain()["metadata"]["name"] for x in documents if x.get("kind")]
                assert sorted(names) == sorted(x["metadata"]["name"] for x in theirs["manifests"])


def test_values_know_their_layers_and_places(scanned):
    web = scanned["eu"]["shop-apps-web"]
    assert [(layer.customization, layer.file) for layer in web.layers] == [
        (None, None),
        (None, "values/web.yaml"),
        ("eu", None),
        ("eu", "apps/web/eu.yaml"),
    ]
    assert str(web.values.get("a").place) == "values/web.yaml:1:4"
    assert str(web.chart) == "https://charts.example.com web 2.0.0"


def scan_of(files):
    return scan(Memory({name: text.encode() for name, text in files.items()}))


def test_options_are_replaced_appended_or_switched_on():
    options = """
        helm:
          chart: oci://r/a
          atomic: true
          maxHistory: 1
          valuesFrom: [{secretKeyRef: {name: a}}]
        targetCustomizations:
          - clusterName: a
            defaultNamespace: b
            helm: {atomic: false, maxHistory: 2, valuesFrom: [{secretKeyRef: {name: b}}]}
    """
    found = scan_of({"fleet.yaml": options})
    [bundle] = found.bundles
    assert found.variant(bundle, bundle.folder.customizations[0]).options.plain() == {
        "defaultNamespace": "b",
        "helm": {
            "chart": "oci://r/a",
            "atomic": True,
            "maxHistory": 1,
            "valuesFrom": [{"secretKeyRef": {"name": "a"}}, {"secretKeyRef": {"name": "b"}}],
        },
    }


def test_a_patch_goes_with_the_file_that_it_changes():
    files = {"fleet.yaml": "yaml: {overlays: [x]}", "a.yaml": "", "overlays/x/a_patch.yaml": ""}
    found = scan_of(files)
    [file] = found.variant(found.bundles[0], None).files
    assert (file.path, file.patches) == ("a.yaml", ("overlays/x/a_patch.yaml",))


def test_listed_bundles_may_share_a_base():
    listed = "bundles: [{base: app, options: dev.yaml}, {base: app, options: prod.yaml}]"
    gitrepo = GITREPO.replace("paths: [apps, linked/*]", listed)
    found = scan_of({"r.yaml": gitrepo, "app/dev.yaml": "", "app/prod.yaml": ""})
    assert [bundle.name for bundle in found.bundles] == ["shop-app-dev", "shop-app-prod"]


def test_a_gitrepo_that_a_bundle_deploys_for_another_repo_is_not_followed():
    found = scan_of({"hub/fleet.yaml": "", "hub/shop.yaml": GITREPO})
    assert [each.name for each in found.foreign] == ["shop"]
    assert [bundle.path for bundle in found.bundles] == ["hub"]


def test_a_repo_without_fleet_gives_a_falsy_scan():
    assert not scan_of({"map.yaml": config_map("a"), ".github/workflows/fleet.yaml": "on: push"})
