"""Removals are judged against the deployed branch, and a consent is committed with its change."""

import pytest

from support import generated, run, tree, write
from support.guarded import Guarded
from support.preview import commit, git

WEB, API = "web: {chart: {path: web}}", "api: {chart: {path: web}}"


@pytest.fixture(params=["fleet", "argocd"])
def repo(request, tmp_path):
    return Guarded(tmp_path, request.param, WEB, API)


def records(repo):
    return sorted(path.read_text() for path in repo.root.glob("deploy/.accepted/*"))


def test_a_commit_that_was_never_pushed_hides_no_removal(repo):
    repo.change(f"  {API}\n", "")
    repo.generate("--allow-removal")
    for path in repo.root.glob("deploy/.accepted/*"):
        path.unlink()
    repo.commit()
    assert "api (release api in p), on prod" in repo.refused("generate", "--check")


def test_what_was_never_pushed_goes_without_a_question(repo):
    repo.change(API, f"{API}\n  new: {{chart: {{path: web}}}}")
    repo.generate()
    repo.commit()
    assert "uninstall" not in repo.run("remove", "service", "new")


@pytest.mark.parametrize("is_pushed", [False, True])
def test_protect_counts_once_it_is_pushed(repo, is_pushed):
    repo.run("set", "api", "protect=true")
    repo.push() if is_pushed else repo.commit()
    assert ("workloads stay" in repo.refused("remove", "service", "api")) == is_pushed


def test_a_consent_holds_in_a_clone_until_it_is_deployed(repo, tmp_path):
    repo.git("checkout", "-qb", "feature")
    repo.run("remove", "service", "api", "--allow-removal")
    assert records(repo) == ["release api prod p api\n"]
    repo.commit()
    repo.git("push", "-q", "origin", "feature")
    git(tmp_path, "clone", "-q", "--branch=feature", "origin", "ci")
    run("generate", "-f", tmp_path / "ci", "--check")

    repo.push()
    repo.generate("--check")  # a spent record does not make the folder out of date
    repo.run("set", "web", "values.tag=two")
    assert records(repo) == []


def test_a_revert_does_not_bring_a_consent_back(repo):
    repo.run("remove", "service", "api", "--allow-removal")
    repo.push()
    repo.change(WEB, f"{WEB}\n  {API}")
    repo.generate()
    repo.push()
    repo.git("revert", "--no-edit", "HEAD")
    assert records(repo)
    assert "api (release api in p)" in repo.refused("generate", "--check")


def test_a_removal_that_is_undone_leaves_no_record(repo):
    repo.run("remove", "service", "api", "--allow-removal")
    repo.git("checkout", "gitopsmith.yaml")
    repo.generate()
    assert repo.git("status", "--porcelain") == ""


def test_a_branch_does_not_remove_what_the_deployed_branch_has_gained_since(repo):
    repo.git("branch", "feature")
    repo.change(API, f"{API}\n  new: {{chart: {{path: web}}}}")
    repo.generate()
    repo.push()
    repo.git("checkout", "-q", "feature")
    assert "uninstall" not in repo.run("set", "web", "values.tag=two")


def test_two_branches_that_each_accept_a_loss_merge(tmp_path):
    others = [f"{name}: {{chart: {{path: web}}}}" for name in ("a", "b", "c", "d", "e", "f")]
    repo = Guarded(tmp_path, "fleet", *others)
    repo.run("remove", "service", "f", "--allow-removal")
    repo.push()
    for name in "a", "d":
        repo.git("checkout", "-qB", name, "main")
        repo.run("remove", "service", name, "--allow-removal")
        repo.commit()
    repo.git("merge", "a")
    repo.generate("--check")
    assert records(repo) == ["release a prod p a\n", "release d prod p d\n"]


def test_in_a_fork_the_projects_repo_is_the_deployed_one(repo):
    repo.git("remote", "add", "upstream", "git@git.example.com:p.git")
    repo.git("update-ref", "refs/remotes/upstream/main", "HEAD")
    repo.run("set", "api", "protect=true")
    repo.push()  # to the fork
    assert "workloads stay" not in repo.refused("remove", "service", "api")


def test_without_a_remote_the_local_branch_is_the_deployed_one(repo):
    repo.git("remote", "remove", "origin")
    repo.git("checkout", "-qb", "feature")
    repo.run("set", "api", "protect=true")
    repo.commit()
    assert "workloads stay" not in repo.refused("remove", "service", "api")


def test_the_flag_on_an_edit_accepts_only_what_that_edit_removes(repo):
    repo.change(WEB, "web: {chart: {path: web}, namespace: other}")
    assert "web (release web in p)" in repo.refused("remove", "service", "api")
    said = repo.refused("remove", "service", "api", "--allow-removal")
    assert "apart from this edit" in said
    assert "web (release web in p)" in said
    assert "api (release" not in said
    repo.generate("--allow-removal")
    assert "uninstalls api" in repo.run("remove", "service", "api", "--allow-removal")


@pytest.mark.parametrize("in_git", [False, True])
def test_a_second_spec_of_the_same_project_is_no_move(in_git, tmp_path):
    repo = Guarded(tmp_path, "fleet", WEB, in_git=in_git)
    first = tree(repo.root / "deploy")
    text = (repo.root / "gitopsmith.yaml").read_text()
    write(repo.root, {"test.yaml": text.replace("name: p,", "name: p, path: deploy-test,")})
    said = run("generate", "-f", repo.root / "test.yaml").output
    # `apply` would point the first one's GitRepo at the new folder, if they share a Fleet.
    assert "kubectl create -f deploy-test/bootstrap/" in said
    assert "git rm" not in said
    assert tree(repo.root / "deploy") == first


STRAYS = [
    ("argocd", "sources/web/.argocd-source.yaml"),
    ("argocd", "sources/web/.argocd-source-p-web-prod.yaml"),
    ("argocd", "sources/web/templates/more.yaml"),
    ("argocd", "sources/web/values.yaml"),
    ("argocd", "apps/kustomization.yaml"),
    ("fleet", "bundles/p-web/kustomization.yaml"),
    ("fleet", "bundles/.fleetignore"),
    ("fleet", "bundles/p-web/p-web/templates/more.yaml"),
]


@pytest.mark.parametrize(("engine", "path"), STRAYS)
def test_a_stray_file_that_outranks_the_spec_stops_the_run(engine, path, tmp_path):
    repo = Guarded(tmp_path, engine, WEB)
    before = generated(repo.root / "deploy")
    commit(write(repo.root, {f"deploy/{path}": "a: b\n"}))
    for command in ["generate"], ["generate", "--check"], ["set", "web", "values.tag=two"]:
        assert f"deploy/{path}: error: this file is not generated" in repo.refused(*command)
    repo.generate("--force")
    assert generated(repo.root / "deploy") == before


def test_other_files_in_the_generated_folder_may_stay(repo):
    chart = next(repo.root.glob("deploy/**/Chart.yaml")).parent
    write(chart, {"README.md": "notes", "charts/built.tgz": "ignored"})
    repo.write({".gitignore": "*.tgz", "deploy/apps/mine.yaml": "kind: Application"})
    assert "up to date" in repo.generate()
