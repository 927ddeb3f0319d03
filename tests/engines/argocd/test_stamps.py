"""Which changes stop an Application until it has its new spec, and which paths it watches."""

import shutil

import pytest

from gitopsmith.engines.argocd.scan import scan
from gitopsmith.engines.inventory import Inventory
from gitopsmith.system.source import WorkTree
from support import edit, run, tree, write
from support.applications import GENERATE_PATHS, export

SPEC = """
version: 1
project: {name: p, repo: "https://git.example.com/p.git", engine: argocd}
groups: {production: }
clusters:
  dev:
  prod: {groups: [production]}
services:
  web:
    chart: {path: chart}
    values: {tag: v1}
"""
CHART = {
    "chart/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}",
    "chart/templates/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}",
    "overlay/kustomization.yaml": "resources: []",
}
REMOTE = '{repo: "https://charts.example.com", name: web, version: 1.0.0}'
SHOPS = "  shops: {selector: {matchLabels: {kind: shop}}}\nservices:"


def generated(repo, spec=SPEC):
    run("generate", "-f", write(repo, {"gitopsmith.yaml": spec, **CHART}))
    return repo


def applications(repo):
    inventory = Inventory(tuple(export(shop={"kind": "shop", "store": "1"})))
    return [app for app in scan(WorkTree(repo), inventory).applications if app.name != "p-root"]


def stopped_by(change, repo):
    """The Applications that cannot render with one commit's spec and the other's files."""
    before = shutil.copytree(repo / "deploy", repo.parent / "before")
    change()
    run("generate", "-f", repo, "--allow-removal")
    stopped = []
    for index, (specs, files) in enumerate([(before, repo / "deploy"), (repo / "deploy", before)]):
        mix = repo.parent / f"mix{index}"
        shutil.copytree(files, mix / "deploy")
        shutil.copytree(specs / "apps", mix / "deploy/apps", dirs_exist_ok=True)
        faulty = (app for app in applications(mix) if any(source.faults for source in app.sources))
        stopped.append(sorted(app.name.removeprefix("p-web-") for app in faulty))
    return stopped


@pytest.mark.parametrize("layout", ["applicationsets", "applications"])
@pytest.mark.parametrize(
    "override",
    [
        "values: {tag: v2}",
        f"chart: {REMOTE}",
        "chart: null, kustomize: overlay",
        "namespace: other",
        "release: other",
        "skipCrds: true",
        "sync: {prune: false}",
        "sync: {auto: false}",
        "argocd: {source: {helm: {ignoreMissingValueFiles: true}}}",
    ],
)
def test_a_new_spec_stops_its_application_in_either_order_and_no_other(tmp_path, layout, override):
    spec = SPEC.replace("engine: argocd", f"engine: argocd, argocd: {{layout: {layout}}}")
    spec = spec.replace("    values: {tag: v1}\n", "")
    repo = generated(tmp_path / "repo", spec)
    changed = {"gitopsmith.yaml": f"{spec}    overrides: {{production: {{{override}}}}}"}
    assert stopped_by(lambda: write(repo, changed), repo) == [["prod"], ["prod"]]


def test_a_new_cluster_stops_only_itself(tmp_path):
    repo = generated(tmp_path / "repo")
    spec = repo / "gitopsmith.yaml"
    assert stopped_by(lambda: edit(spec, "  dev:", "  dev:\n  qa:"), repo) == [[], ["qa"]]


def test_of_many_clusters_those_of_a_group_stop_together(tmp_path):
    many = "".join(f"  c{number}:\n" for number in range(10))
    repo = generated(tmp_path / "repo", SPEC.replace("  dev:\n", many))
    assert len(list(repo.glob("deploy/values/web/stamps/*"))) == 2
    spec, joining = repo / "gitopsmith.yaml", "  eu: {groups: [production]}\nservices:"
    assert stopped_by(lambda: edit(spec, "services:", joining), repo) == [["prod"], ["eu", "prod"]]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("tag: v1", "tag: << live.labels.store | default('v1') >>"),
        ("{kind: shop}", "{kind: shop, store: '1'}"),
        ("  dev:", "  dev:\n  flagship:"),
    ],
)
def test_a_selector_stops_when_its_live_values_or_its_clusters_change(tmp_path, old, new):
    repo = generated(tmp_path / "repo", SPEC.replace("services:", SHOPS) + "    only: [shops]\n")
    stopped = stopped_by(lambda: edit(repo / "gitopsmith.yaml", old, new), repo)
    assert stopped == [["shop"], ["shop"]]


def test_a_new_value_changes_one_line_and_one_of_the_lock(tmp_path):
    before = tree(generated(tmp_path) / "deploy")
    after = tree(generated(tmp_path, SPEC.replace("v1", "v2")) / "deploy")
    assert after.keys() == before.keys()
    changed = [
        path
        for path in after
        for old, new in zip(before[path].splitlines(), after[path].splitlines(), strict=True)
        if old != new
    ]
    assert changed == [".gitopsmith.lock", "values/web/base.yaml"]


def test_a_file_that_leaves_a_chart_changes_a_watched_path(tmp_path):
    repo = generated(tmp_path / "repo")
    stopped = stopped_by((repo / "chart/templates/map.yaml").unlink, repo)
    assert stopped == [["dev", "prod"]] * 2


@pytest.mark.parametrize(
    ("options", "has_stamps"),
    [
        ("{syncPolicy: {applicationsSync: create-only}}", False),
        ("{ignoreApplicationDifferences: [{jsonPointers: [/spec/sources/0/helm]}]}", False),
        ("{ignoreApplicationDifferences: [{jqPathExpressions: ['.spec.sources[]']}]}", False),
        ("{ignoreApplicationDifferences: [{jsonPointers: [/spec/syncPolicy]}]}", True),
    ],
)
def test_an_application_that_would_keep_an_old_stamp_gets_none(tmp_path, options, has_stamps):
    generated(tmp_path, f"{SPEC}    argocd: {{applicationSet: {options}}}")
    assert (tmp_path / "deploy/values/web/stamps").exists() == has_stamps


LOCAL_PATHS = "/deploy/values/web;/deploy/sources/chart"
OWN_PATHS = "argocd: {metadata: {annotations: {%s: '%s'}}}"


@pytest.mark.parametrize(
    ("settings", "paths"),
    [
        ("", LOCAL_PATHS),
        ("sync: {auto: false}", LOCAL_PATHS),
        (f"chart: {REMOTE}", "/deploy/values/web"),
        ('chart: {git: "https://git.example.com/other.git", ref: main}', ""),
        ("chart: null, kustomize: overlay", ""),
        ("argocd: {source: {helm: {valueFiles: [$values/more.yaml]}}}", ""),
        ("argocd: {syncPolicy: {retry: {refresh: false}}}", ""),
        (OWN_PATHS % (GENERATE_PATHS, ""), ""),
        (OWN_PATHS % (GENERATE_PATHS, "/more"), f"/more;{LOCAL_PATHS}"),
    ],
)
def test_paths_are_watched_only_where_no_change_can_be_missed(tmp_path, settings, paths):
    spec = SPEC.replace("engine: argocd", "engine: argocd, argocd: {manifestGeneratePaths: true}")
    spec = spec.replace("values: {tag: v1}", f"only: [dev]\n    overrides: {{dev: {{{settings}}}}}")
    (application,) = applications(generated(tmp_path, spec))
    assert application.annotation(GENERATE_PATHS) == paths


def test_by_default_paths_are_watched_only_where_no_sync_is_automated(tmp_path):
    repo = generated(tmp_path, SPEC + "    overrides: {production: {sync: {auto: false}}}")
    watched = {app.name: app.annotation(GENERATE_PATHS) for app in applications(repo)}
    assert watched == {"p-web-dev": "", "p-web-prod": LOCAL_PATHS}


def test_no_paths_are_watched_if_git_would_quote_a_name(tmp_path):
    write(tmp_path, {"chart/files/größe.txt": "1"})
    repo = generated(tmp_path, SPEC + "    sync: {auto: false}")
    assert {app.annotation(GENERATE_PATHS) for app in applications(repo)} == {""}
