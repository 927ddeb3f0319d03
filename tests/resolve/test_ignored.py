"""What git ignores is not pushed by way of the generated folder, unless the spec names it."""

import os

import pytest

from gitopsmith import git as our_git
from gitopsmith import pipeline, watch
from gitopsmith.errors import Problems
from support import run, tree, write
from support.preview import commit, git, refusal, spec

CHART = "apiVersion: v2\nname: app\nversion: 1.0.0\n"
LOCAL_CHART = "services: {app: {chart: {path: charts/app}}}"
MARK = "only-on-this-laptop"


def config_map(name):
    return f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"


def generate(root):
    """What the run says, and whether the marked content is in its output."""
    said = run("generate", "-f", root).stderr
    return said, any(MARK.encode() in content for content in tree(root / "deploy").values())


def chart_with_a_local_file(root):
    files = {"charts/app/Chart.yaml": CHART, "charts/app/a.local.yaml": MARK}
    return spec(root, LOCAL_CHART, files | {".gitignore": "*.local.yaml"})


@pytest.mark.parametrize("folder", [".", "infra/gitops"])
@pytest.mark.parametrize(
    ("body", "path", "content"),
    [
        (LOCAL_CHART, "charts/app/secrets.local.yaml", MARK),
        (LOCAL_CHART, "charts/app/.env", MARK),
        (LOCAL_CHART, "charts/app/tmp/deep/é.txt", MARK),
        ("services: {app: {kustomize: k}}", "k/.env", MARK),
        ("services: {app: {manifests: m}}", "m/b.local.yaml", config_map(MARK)),
        ("include: ['*.yaml']", "b.local.yaml", f"services: {{{MARK}: }}"),
    ],
)
def test_a_file_that_a_search_finds_is_left_out(tmp_path, folder, body, path, content):
    commit(write(tmp_path, {".gitignore": "*.local.yaml\n.env\ntmp/"}))
    files = {"charts/app/Chart.yaml": CHART, "k/kustomization.yaml": "namePrefix: a"}
    root = spec(tmp_path / folder, body, files | {"m/a.yaml": config_map("a"), path: content})
    said, is_deployed = generate(root)
    assert f"warning: git ignores {path}, so it is left out" in said
    assert not is_deployed


@pytest.mark.parametrize("rule", ["dist/", "dist/*", "/dist/**"])
@pytest.mark.parametrize(
    ("body", "files"),
    [
        ("services: {app: {valuesFiles: [dist/v.yaml]}}", {"dist/v.yaml": f"a: {MARK}"}),
        ("services: {app: {manifests: dist/m.yaml}}", {"dist/m.yaml": config_map(MARK)}),
        ("services: {app: {manifests: dist}}", {"dist/m.yaml": config_map(MARK)}),
        ("services: {app: {chart: {path: dist}}}", {"dist/Chart.yaml": f"{CHART}# {MARK}"}),
        ("include: [dist/*.yaml, dist/s.yaml]", {"dist/s.yaml": f"services: {{{MARK}: }}"}),
    ],
)
def test_a_build_product_that_the_spec_names_is_used(tmp_path, rule, body, files):
    said, is_deployed = generate(commit(spec(tmp_path, body, files | {".gitignore": rule})))
    assert "warning: git ignores dist/" in said
    assert "left out" not in said
    assert is_deployed


def test_a_folder_is_no_build_product_because_its_last_file_is_ignored(tmp_path):
    files = {"m/a.local.yaml": config_map(MARK), ".gitignore": "*.local.yaml"}
    said, is_deployed = generate(commit(spec(tmp_path, "services: {app: {manifests: m}}", files)))
    assert "left out" in said
    assert not is_deployed


def test_listing_a_file_beside_its_folder_is_a_way_out(tmp_path):
    files = {"m/a.yaml": config_map("a"), "m/b.yaml": config_map(MARK), ".gitignore": "/m/b.yaml"}
    root = commit(spec(tmp_path, "services: {app: {manifests: [m, m/b.yaml]}}", files))
    said, is_deployed = generate(root)
    assert "left out" not in said
    assert is_deployed


def test_a_tracked_file_is_not_ignored(tmp_path):
    root = commit(chart_with_a_local_file(tmp_path))
    write(root, {".gitignore": "/charts/app/a.local.yaml"})
    git(root, "add", "--force", "charts/app/a.local.yaml")
    said, is_deployed = generate(root)
    assert "warning" not in said
    assert is_deployed


def test_helmignore_ends_the_warning(tmp_path):
    root = write(commit(chart_with_a_local_file(tmp_path)), {"charts/app/.helmignore": "*.local.*"})
    said, is_deployed = generate(root)
    assert "warning" not in said
    assert not is_deployed


def test_a_link_to_an_ignored_file_is_left_out(tmp_path):
    root = write(chart_with_a_local_file(tmp_path), {"b.local.yaml": MARK})
    (root / "charts/app/link.yaml").symlink_to("../../b.local.yaml")
    said, is_deployed = generate(commit(root))
    assert "charts/app/link.yaml" in said
    assert not is_deployed


def test_a_submodule_has_rules_of_its_own(tmp_path):
    files = {"charts/app/Chart.yaml": CHART, "charts/app/.env": MARK}
    root = spec(tmp_path, LOCAL_CHART, files | {"charts/app/.gitignore": ".env"})
    commit(root / "charts/app")
    said, is_deployed = generate(commit(root))
    assert "git ignores charts/app/.env" in said
    assert not is_deployed


def test_an_ignored_clone_that_the_spec_names_is_used(tmp_path):
    files = {"charts/app/Chart.yaml": f"{CHART}# {MARK}", ".gitignore": "/charts/"}
    commit(spec(tmp_path, LOCAL_CHART, files) / "charts/app")
    said, is_deployed = generate(commit(tmp_path))
    assert "git ignores charts/app/, but it is named here" in said
    assert is_deployed


def test_an_ignored_subchart_archive_is_told_the_way_out(tmp_path):
    needs = "dependencies: [{name: db, version: 1.0.0, repository: 'https://charts.example.com'}]"
    files = {"charts/app/Chart.yaml": CHART + needs, "charts/app/charts/db-1.0.0.tgz": MARK}
    root = commit(spec(tmp_path, LOCAL_CHART, files | {".gitignore": "*.tgz"}))
    estate = pipeline.resolve_file(root / "gitopsmith.yaml", problems := Problems())
    [warning] = problems
    assert "git ignores charts/app/charts/db-1.0.0.tgz" in warning.message
    assert "stop ignoring it and commit it" in warning.help
    assert estate.clusters["a"]["app"].settings.local_chart.repos == ("https://charts.example.com",)


def kustomization(root, text):
    files = {"k/kustomization.yaml": text, "k/made.yaml": config_map(MARK)}
    files[".gitignore"] = "/k/made.yaml"
    return commit(spec(root, "services: {app: {kustomize: k}}", files))


@pytest.mark.parametrize(
    "text",
    [
        "resources: [made.yaml]",
        "patches: [{path: ./made.yaml}]",
        "configMapGenerator: [{name: a, files: [key=made.yaml]}]",
    ],
)
def test_a_file_that_a_kustomization_names_is_used(tmp_path, text):
    said, is_deployed = generate(kustomization(tmp_path, text))
    assert said.count("git ignores k/made.yaml") == 1
    assert is_deployed


def test_a_secret_is_not_made_from_an_ignored_file(tmp_path):
    root = kustomization(tmp_path, "secretGenerator: [{name: a, envs: [made.yaml]}]")
    assert "k/kustomization.yaml:1:36: error: git ignores k/made.yaml" in refusal(root, "generate")


def test_an_edit_leaves_it_out_too(tmp_path):
    root = commit(chart_with_a_local_file(tmp_path))
    run("add", "cluster", "b", "-f", root)
    assert not [path for path in tree(root / "deploy") if path.endswith("a.local.yaml")]


def test_diff_sees_no_change_in_a_file_that_is_left_out(tmp_path):
    result = run("diff", "-f", commit(chart_with_a_local_file(tmp_path)), "--format", "json")
    assert result.stdout == "[]\n"


def test_diff_says_why_a_commit_lacks_a_build_product(tmp_path):
    files = {"dist/m.yaml": config_map("a"), ".gitignore": "dist/"}
    root = commit(spec(tmp_path, "services: {app: {manifests: dist}}", files))
    assert "dist is not in the commit, since git ignores it" in refusal(root, "diff")


def test_watch_notices_a_change_of_the_rules(tmp_path):
    source = watch.Watched(commit(chart_with_a_local_file(tmp_path)))
    pipeline.resolve(source, "gitopsmith.yaml", Problems())
    assert source.changes() == {}
    write(tmp_path, {".gitignore": ""})
    assert list(source.changes()) == ["charts/app/a.local.yaml"]


def test_git_is_asked_once_and_only_in_a_repo(tmp_path, monkeypatch):
    files = {f"m{index}/a.yaml": config_map(f"a{index}") for index in range(5)}
    root = spec(tmp_path, "services: {app: {manifests: [m0, m1, m2, m3, m4/a.yaml]}}", files)
    started, start = [], our_git.start
    monkeypatch.setattr(our_git, "start", lambda *args: started.append(args) or start(*args))
    run("show", "-f", root)
    assert not started
    run("show", "-f", commit(root))
    assert len(started) == 1


def test_a_run_that_cannot_ask_git_says_so(tmp_path, monkeypatch):
    root = commit(chart_with_a_local_file(tmp_path))
    monkeypatch.setenv("PATH", os.devnull + "-none")
    said = run("show", "-f", root).stderr
    assert said.count("warning: cannot tell which files git ignores") == 1
    assert "git is not installed" in said
