"""What git ignores or encrypts is not pushed by way of the generated folder."""

import os

import pytest

from gitopsmith import pipeline
from gitopsmith.problems.problem import Problems
from gitopsmith.system import git as our_git
from gitopsmith.system import watch
from support import edit, run, tree, write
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


def declare(root, *products):
    edit(root / "gitopsmith.yaml", "{name: p,", f"{{buildProducts: {list(products)}, name: p,")
    return root


def refused(root):
    """What a run says that must stop before it writes."""
    said = refusal(root, "generate")
    assert not (root / "deploy").exists()
    assert MARK not in said
    return said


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


ROUTES = [
    ("services: {app: {valuesFiles: [dist/v.yaml]}}", {"dist/v.yaml": f"a: {MARK}"}),
    (
        "services: {app: {valuesFiles: [{path: dist/v.yaml, optional: true}]}}",
        {"dist/v.yaml": f"a: {MARK}"},
    ),
    ("services: {app: {values: !include dist/v.yaml}}", {"dist/v.yaml": f"a: {MARK}"}),
    ("services: {app: {values: {a: !file dist/a.txt}}}", {"dist/a.txt": MARK}),
    ("services: {app: {values: {a: !template dist/a.txt}}}", {"dist/a.txt": MARK}),
    ("services: {app: {manifests: dist/m.yaml}}", {"dist/m.yaml": config_map(MARK)}),
    ("services: {app: {manifestsBefore: dist}}", {"dist/m.yaml": config_map(MARK)}),
    ("services: {app: {chart: {path: dist}}}", {"dist/Chart.yaml": f"{CHART}# {MARK}"}),
    ("services: {app: {kustomize: dist}}", {"dist/kustomization.yaml": f"namePrefix: {MARK}"}),
    (
        "services: {app: {kustomize: k}}",
        {"k/kustomization.yaml": "resources: [../dist/m.yaml]", "dist/m.yaml": config_map(MARK)},
    ),
    ("include: [dist/*.yaml, dist/s.yaml]", {"dist/s.yaml": f"services: {{{MARK}: }}"}),
]


@pytest.mark.parametrize("rule", ["/dist/", "dist/*", "/dist/**"])
@pytest.mark.parametrize(("body", "files"), ROUTES)
def test_an_ignored_file_is_used_only_as_a_build_product(tmp_path, rule, body, files):
    root = commit(spec(tmp_path, body, files | {".gitignore": rule}))
    said = refused(root)
    assert said.count("error: git ignores dist,") == 1
    assert "buildProducts: [dist]" in said
    said, is_deployed = generate(declare(root, "./dist/"))
    assert "warning" not in said
    assert is_deployed


@pytest.mark.parametrize("folder", [".", "infra/gitops"])
@pytest.mark.parametrize(("body", "files"), ROUTES)
def test_a_file_that_git_encrypts_is_refused(tmp_path, folder, body, files):
    commit(write(tmp_path, {".gitattributes": f"{folder}/dist/** filter=crypt".removeprefix("./")}))
    root = spec(tmp_path / folder, body, files)
    assert "through a filter such as git-crypt" in refused(root)
    assert generate(declare(root, "dist"))[1]


@pytest.mark.parametrize(
    ("file", "attributes", "is_refused"),
    [
        (".gitattributes", "*.yaml filter=git-crypt\ngitopsmith.yaml !filter", True),
        (".gitattributes", "[attr]private filter=git-crypt-prod\nv.yaml private", True),
        (".gitattributes", "gitopsmith.yaml filter=git-crypt", True),
        ("values/.gitattributes", "v.yaml filter=crypt", True),
        (".git/info/attributes", "v.yaml filter=crypt", True),
        (".gitattributes", "v.yaml filter=lfs\nother filter=crypt", False),
        (".gitattributes", "values/* filter=git-crypt\nv.yaml -filter", False),
        (".gitattributes", "values/* filter=git-crypt\nv.yaml !filter", False),
    ],
)
def test_git_says_which_files_it_encrypts(tmp_path, file, attributes, is_refused):
    body = "services: {app: {valuesFiles: link.yaml}}"
    root = commit(spec(tmp_path, body, {"values/v.yaml": f"a: {MARK}"}))
    (root / "link.yaml").symlink_to("values/v.yaml")
    write(root, {file: attributes})
    assert "through a filter" in refused(root) if is_refused else generate(root)[1]


def test_a_worktree_has_the_attributes_of_its_repo(tmp_path):
    body = "services: {app: {valuesFiles: v.yaml}}"
    root = commit(spec(tmp_path / "main", body, {"v.yaml": f"a: {MARK}"}))
    write(root, {".git/info/attributes": "v.yaml filter=crypt"})
    git(root, "worktree", "add", "-q", tmp_path / "other")
    assert "git stores v.yaml through a filter" in refused(tmp_path / "other")


def test_ciphertext_is_not_deployed_from_a_locked_checkout(tmp_path):
    files = {"charts/app/Chart.yaml": CHART, "charts/app/files/a": "\0GITCRYPT\0abc"}
    root = commit(spec(tmp_path, LOCAL_CHART, files | {".gitattributes": "a filter=git-crypt"}))
    assert "through a filter" in refused(root)
    assert "this checkout is locked" in refused(declare(root, "charts/app/files"))


def test_a_build_product_covers_neither_a_like_name_nor_where_a_link_leads(tmp_path):
    files = {"dist2/v.yaml": f"a: {MARK}", "dist/x": "", ".gitignore": "dist*/"}
    root = declare(
        commit(spec(tmp_path, "services: {app: {valuesFiles: dist/v.yaml}}", files)), "dist"
    )
    (root / "dist/v.yaml").symlink_to("../dist2/v.yaml")
    assert "git ignores dist2," in refused(root)


@pytest.mark.parametrize(
    ("entry", "message"), [("../a", "outside the repo"), ("a/*", "not a glob")]
)
def test_a_build_product_is_a_path_in_the_repo(tmp_path, entry, message):
    assert message in refused(declare(spec(tmp_path, ""), entry))


def test_a_folder_is_no_build_product_because_its_last_file_is_ignored(tmp_path):
    files = {"m/a.local.yaml": config_map(MARK), ".gitignore": "*.local.yaml"}
    said, is_deployed = generate(commit(spec(tmp_path, "services: {app: {manifests: m}}", files)))
    assert "left out" in said
    assert not is_deployed


def test_a_build_product_that_a_search_finds_is_used(tmp_path):
    files = {"m/a.yaml": config_map("a"), "m/b.yaml": config_map(MARK), ".gitignore": "/m/b.yaml"}
    root = declare(commit(spec(tmp_path, "services: {app: {manifests: m}}", files)), "m/b.yaml")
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


def test_an_ignored_clone_is_used_only_as_a_build_product(tmp_path):
    files = {"charts/app/Chart.yaml": f"{CHART}# {MARK}", ".gitignore": "/charts/"}
    commit(spec(tmp_path, LOCAL_CHART, files) / "charts/app")
    assert "git ignores charts," in refused(commit(tmp_path))
    assert generate(declare(tmp_path, "charts/app"))[1]


def test_an_ignored_subchart_archive_is_told_the_way_out(tmp_path):
    needs = "dependencies: [{name: db, version: 1.0.0, repository: 'https://charts.example.com'}]"
    files = {"charts/app/Chart.yaml": CHART + needs, "charts/app/charts/db-1.0.0.tgz": MARK}
    root = commit(spec(tmp_path, LOCAL_CHART, files | {".gitignore": "*.tgz"}))
    estate = pipeline.resolve_file(root / "gitopsmith.yaml", problems := Problems())
    [warning] = problems
    assert "git ignores charts/app/charts/db-1.0.0.tgz" in warning.message
    assert "commit it or list its folder" in warning.help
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
def test_a_file_that_a_kustomization_names_is_used_only_as_a_build_product(tmp_path, text):
    root = kustomization(tmp_path, text)
    assert refused(root).count("git ignores k/made.yaml") == 1
    assert generate(declare(root, "k/made.yaml"))[1]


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
    root = commit(declare(spec(tmp_path, "services: {app: {manifests: dist}}", files), "dist"))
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
    write(root, {".gitattributes": "*.png filter=lfs"})
    started, start = [], our_git.start
    monkeypatch.setattr(our_git, "start", lambda *args: started.append(args) or start(*args))
    run("show", "-f", root)
    assert not started
    run("show", "-f", commit(root))
    assert len(started) == 1


def test_a_run_stops_if_git_cannot_say_what_it_ignores(tmp_path):
    root = write(commit(chart_with_a_local_file(tmp_path)), {".git/index": "broken"})
    assert refused(root).count("error: cannot tell which files git ignores") == 1


def test_without_git_a_run_stops_only_at_a_file_that_a_rule_may_match(tmp_path, monkeypatch):
    root = commit(chart_with_a_local_file(tmp_path))
    monkeypatch.setenv("PATH", os.devnull + "-none")
    assert "git is not installed, and the rule *.local.yaml may match" in refusal(root, "show")
    (root / "charts/app/a.local.yaml").unlink()
    assert run("show", "-f", root).stderr == ""
