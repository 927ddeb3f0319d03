"""What is generated reaches the engine through git: with the right paths, and no file hidden."""

import shutil

import pytest

from support import copy_case, copy_case_for_fleet, edit, run, tree, write
from support.applications import applications_in
from support.deployed import on_fleet
from support.preview import commit, git

ENGINES = pytest.mark.parametrize("engine", ["fleet", "argocd"])


@pytest.fixture
def top(tmp_path):
    git(tmp_path, "init", "-q")
    return tmp_path


def test_in_a_subfolder_fleet_finds_the_bundles(top):
    repo = copy_case_for_fleet("two-envs", top / "infra")
    run("generate", "-f", repo, "--engine", "fleet")
    git_repo = (repo / "deploy/bootstrap/gitrepo.yaml").read_text()
    assert "- infra/two-envs/deploy/bundles\n" in git_repo
    assert on_fleet(top, ["main"], "--gitrepo", repo / "deploy/bootstrap/gitrepo.yaml")["main"]


@pytest.mark.parametrize("layout", ["applicationsets", "applications"])
def test_in_a_subfolder_every_path_for_argo_cd_starts_at_the_top(layout, top):
    repo = copy_case("iot", top / "infra")
    edit(
        repo / "gitopsmith.yaml", "engine: fleet", f"engine: argocd\n  argocd: {{layout: {layout}}}"
    )
    run("generate", "-f", repo)
    run("generate", "-f", repo, "-o", top / "plain")
    expected = str(applications_in(top / "plain")).replace("deploy/", "infra/iot/deploy/")
    shutil.rmtree(top / "plain")
    assert str(applications_in(top)) == expected
    for text in tree(repo / "deploy/apps").values():
        assert text.count(b"deploy/") == text.count(b"infra/iot/deploy/")


@ENGINES
def test_a_prefix_that_changes_a_committed_path_is_a_move(engine, top):
    repo = copy_case("iot", top)
    run("generate", "-f", repo, "--engine", engine, "-o", repo)
    commit(top)
    output = run("generate", "-f", repo, "--engine", engine, code=1).stderr
    assert "the generated folder moves to iot/deploy" in output
    run("generate", "-f", repo, "--engine", engine, "-o", repo, "--check")
    assert "UNINSTALLS" not in run("diff", "-f", repo, "--engine", engine).stdout
    run("generate", "-f", repo, "--engine", engine, "--allow-removal")
    assert "unless it reads iot/deploy/" in run("diff", "-f", repo, "--engine", engine).stdout


def test_a_prefix_may_change_until_it_is_committed(top):
    run("generate", "-f", repo := copy_case("iot", top))
    git(repo, "init", "-q")
    run("generate", "-f", repo)
    assert "- deploy/bundles\n" in (repo / "deploy/bootstrap/gitrepo.yaml").read_text()


def test_moving_the_folder_of_the_spec_is_a_move(top):
    run("generate", "-f", copy_case("iot", top))
    git(commit(top), "mv", "iot", "platform")
    assert "moves to platform/deploy" in run("generate", "-f", top / "platform", code=1).stderr


def test_a_second_project_of_the_same_name_is_no_move(top):
    run("generate", "-f", copy_case("iot", top / "staging"))
    commit(top)
    run("generate", "-f", copy_case("iot", top / "production"))


@pytest.mark.parametrize("in_git", [True, False])
@pytest.mark.parametrize(
    ("rule", "hidden"),
    [("/deploy/values/", "deploy/values/"), ("*.lock", "deploy/.")],
)
def test_a_generated_file_that_git_ignores_is_refused_with_the_rule(rule, hidden, in_git, tmp_path):
    repo = write(copy_case("iot", tmp_path), {".gitignore": f"*.log\n{rule}\n"})
    if in_git:
        commit(repo)
    output = run("generate", "-f", repo, "--force", code=1).stderr
    assert f"git would never push {hidden}" in output
    assert f"because of .gitignore:2: {rule}" in output
    assert not (repo / "deploy").exists()
    write(repo, {".gitignore": f"{rule}\n!/deploy/**\n"})
    run("generate", "-f", repo)


def test_check_fails_on_a_hidden_file_unless_git_tracks_it(top):
    run("generate", "-f", repo := copy_case("iot", top))
    write(top, {".gitignore": "**/deploy/values/\n"})
    assert "`!/iot/deploy/**`" in run("generate", "-f", repo, "--check", code=1).stderr
    git(top, "add", "--force", ".")
    run("generate", "-f", repo, "--check")


@pytest.mark.parametrize("rule", ["build/", "**/deploy/values/"])
def test_an_output_folder_is_the_top_of_its_repo(rule, top):
    repo = copy_case("iot", write(top, {".gitignore": rule}))
    run("generate", "-f", repo, "-o", top / "build/out")
    assert "- deploy/bundles\n" in (top / "build/out/deploy/bootstrap/gitrepo.yaml").read_text()
    write(top, {"build/out/.gitignore": "values/"})
    assert "never push" in run("generate", "-f", repo, "-o", top / "build/out", code=1).stderr
