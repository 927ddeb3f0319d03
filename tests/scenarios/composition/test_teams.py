"""Labels, AppProjects, and the options that reach every part of a service."""

import pytest
import yaml

from support import edit, run
from support.deployed import on_fleet
from support.preview import commit, data, refusal, spec, text
from support.rendering import config_map

PARTS = "manifests: m.yaml, secrets: {store: s, keys: {a: b}}"
FILES = {"m.yaml": config_map("m")}
ANYWHERE = "destinations: [{name: '*', namespace: '*'}]"


def argocd(root, services, projects="{}", clusters="{a: }", layout="applications", files=FILES):
    options = f"{{layout: {layout}, appProjects: {projects}}}"
    project = f"name: p, repo: 'https://git.example.com/p.git', engine: argocd, argocd: {options}"
    return spec(root, f"services: {services}\nclusters: {clusters}\nproject: {{{project}}}", files)


def generated(root, kind):
    run("generate", "-f", root)
    documents = (x for path in root.glob("deploy/apps/*") for x in yaml.safe_load_all(path.open()))
    return {each["metadata"]["name"]: each for each in documents if each["kind"] == kind}


def test_labels_choose_what_show_and_diff_list(tmp_path):
    services = "services: {one: {labels: {team: a}}, two: {labels: {team: b}}, three: }"
    repo = commit(spec(tmp_path, services))
    assert list(data(repo, "show", "-l", "team=a")["a"]) == ["one"]
    assert list(data(repo, "show", "-l", "team!=a")["a"]) == ["two", "three"]
    edit(repo / "gitopsmith.yaml", "version: 1.0.0", "version: 2.0.0")
    assert [each["service"] for each in data(repo, "diff", "-l", "team=b")] == ["two"]
    for command in ("show", "diff"):
        assert "team=c" in refusal(repo, command, "-l", "team=c")


def test_a_service_that_leaves_a_team_shows_in_that_teams_diff(tmp_path):
    repo = commit(spec(tmp_path, "services: {app: {labels: {team: a}}}"))
    edit(repo / "gitopsmith.yaml", "team: a", "team: b")
    assert 'labels.team: "a" -> "b"' in text(repo, "diff", "-l", "team=a")


def test_who_may_deploy_reaches_every_application_and_the_rest_only_the_main_one(tmp_path):
    annotations = "{owner: x, argocd-image-updater.argoproj.io/image-list: i}"
    options = f"{{project: t, revisionHistoryLimit: 1, metadata: {{annotations: {annotations}}}}}"
    service = f"{{app: {{{PARTS}, labels: {{team: t}}, argocd: {options}}}}}"
    apps = generated(argocd(tmp_path, service, f"{{t: {{{ANYWHERE}}}}}"), "Application")
    assert sorted(apps) == ["p-app-a", "p-app-a-manifests", "p-app-a-secrets"]
    for name, app in apps.items():
        assert (app["spec"]["project"], app["metadata"]["labels"]) == ("t", {"team": "t"})
        annotations, is_main = app["metadata"]["annotations"], name == "p-app-a"
        assert annotations["owner"] == "x"
        assert ("argocd-image-updater.argoproj.io/image-list" in annotations) == is_main
        assert ("revisionHistoryLimit" in app["spec"]) == is_main


def test_who_may_deploy_reaches_every_bundle_and_the_rest_only_the_main_one(tmp_path):
    options = "{serviceAccount: t, paused: true, rolloutStrategy: {maxUnavailable: 1}"
    body = f"""
        defaults: {{fleet: {options}, helm: {{atomic: true}}}}}}
        services: {{app: {{chart: {{path: c}}, {PARTS}, labels: {{team: t}}}}}}
    """
    files = FILES | {"c/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}"}
    run("generate", "-f", spec(tmp_path, body, files))
    paths = sorted(tmp_path.glob("deploy/bundles/p-app*/fleet.yaml"))
    bundles = [yaml.safe_load(path.read_text()) for path in paths]
    assert [each["helm"].get("atomic") for each in bundles] == [True, None, None]
    for each in bundles:
        assert (each["serviceAccount"], each["paused"], each["labels"]["team"]) == ("t", True, "t")
        assert each["rolloutStrategy"] == {"maxUnavailable": 1}


def test_a_declared_project_allows_what_its_own_services_use(tmp_path):
    other = "{repo: 'https://other.example.com'}"
    services = f"{{app: {{argocd: {{project: t}}}}, open: {{chart: {other}}}}}"
    declared = f"{{t: {{description: ours, {ANYWHERE}}}}}"
    projects = generated(argocd(tmp_path, services, declared), "AppProject")
    own, team = "https://git.example.com/p.git", projects["t"]["spec"]
    assert team["sourceRepos"] == [own, "https://charts.example.com"]
    assert team["description"] == "ours"
    assert team["clusterResourceWhitelist"] == [{"group": "", "kind": "Namespace"}]
    assert projects["p"]["spec"]["sourceRepos"] == [own, "https://other.example.com"]


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ("destinations: [{name: a, namespace: t-*}]", "does not allow the namespace p there"),
        ("destinations: [{name: b, namespace: '*'}]", "does not allow the namespace p there"),
        ("destinations: []", "does not allow the namespace p there"),
        ("destinations: [{name: '*', namespace: p}]", "does not allow the namespace kube-system"),
        (
            "destinations: [{server: '*', namespace: '*'}, {server: '*', namespace: '!kube-*'}]",
            "does not allow the namespace kube-system",
        ),
        ("sourceRepos: ['https://git.example.com/*']", "not allow the repo https://charts.example"),
    ],
)
def test_what_a_declared_project_forbids_is_refused(tmp_path, rules, said):
    files = {"m.yaml": "{apiVersion: v1, kind: A, metadata: {name: m, namespace: kube-system}}"}
    service = "{app: {manifests: m.yaml, argocd: {project: t}}}"
    assert said in refusal(
        argocd(tmp_path, service, f"{{t: {{{rules}}}}}", files=files), "generate"
    )
    assert not (tmp_path / "deploy").exists()


def test_a_projects_name_is_checked(tmp_path):
    assert "exists already" in refusal(argocd(tmp_path, "{app: }", "{p: {}}"), "generate")
    argocd(tmp_path, "{app: {argocd: {project: datta}}}", f"{{data: {{{ANYWHERE}}}}}")
    assert "did you mean data?" in run("generate", "-f", tmp_path).stderr


def test_options_reach_the_set(tmp_path):
    def with_options(options, more=""):
        service = f"{{app: {{argocd: {{applicationSet: {options}}}, {more}}}}}"
        return argocd(tmp_path, service, clusters="{a: , b: }", layout="applicationsets")

    found = generated(with_options("{strategy: {type: RollingSync}}"), "ApplicationSet")["p-app"]
    assert found["spec"]["strategy"] == {"type": "RollingSync"}
    assert "RollingSync" not in str(found["spec"] | {"strategy": None})
    assert "did you mean strategy?" in refusal(with_options("{stratgy: {}}"), "generate")
    assert "generators is generated" in refusal(with_options("{generators: []}"), "generate")
    varied = "overrides: {b: {argocd: {applicationSet: {strategy: {type: AllAtOnce}}}}}"
    with_options("{strategy: {type: RollingSync}}", varied)
    assert "cannot vary by cluster" in refusal(tmp_path, "generate")


def test_a_whole_object_is_ignored_on_fleet_and_refused_on_argocd(tmp_path):
    drift = "{apiVersion: batch/v1, kind: Job, name: migrate}"
    repo = spec(tmp_path, f"services: {{app: {{ignoreDrift: [{drift}]}}}}")
    assert "warning" not in run("generate", "-f", repo).stderr
    options = yaml.safe_load((repo / "deploy/bundles/p-app/fleet.yaml").read_text())
    whole = {"namespace": "p", "operations": [{"op": "ignore"}]}
    assert options["diff"]["comparePatches"] == [yaml.safe_load(drift) | whole]
    said = refusal(repo, "generate", "--engine=argocd", "-o", tmp_path / "other")
    assert "argocd.argoproj.io/hook: Sync" in said


TENANT = "{operator: {only: [hub]}, app: {only: [t], dependsOn: [{name: operator, entry: hub}]}}"
ENTRIES = "{hub: , t: {target: hub}}"


def test_a_tenant_waits_for_its_clusters_operator_on_fleet(tmp_path):
    run("generate", "-f", spec(tmp_path, f"services: {TENANT}\nclusters: {ENTRIES}"))
    releases = on_fleet(tmp_path, ["hub"])["hub"]
    assert releases["p", "operator"].name in releases["p", "app"].raw["dependsOn"]


def test_a_tenant_waits_for_its_clusters_operator_on_argocd(tmp_path):
    apps = generated(argocd(tmp_path, TENANT, clusters=ENTRIES), "Application")
    waves = {
        name: int(each["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"])
        for name, each in apps.items()
    }
    assert waves["p-operator-hub"] < waves["p-app-t"]
