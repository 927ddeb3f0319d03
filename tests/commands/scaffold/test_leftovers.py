"""What `eject` leaves around the generated folder."""

import pytest

from gitopsmith.commands.scaffold import starter
from support import copy_case, edit, run, tree, write
from support.starters import BLOCKS, commit, init, shell


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.chdir(init(tmp_path / "shop"))
    return tmp_path / "shop"


def names(folder):
    return {path.name for path in folder.iterdir()} - {".git"}


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
def test_of_a_new_repo_only_the_readme_and_the_deployed_folder_are_left(tmp_path, engine):
    repo = init(tmp_path / "shop", engine=engine, blocks=BLOCKS)
    assert "rm -r" not in run("eject", "-f", repo).stderr
    assert names(repo) == {"README.md", "deploy"}
    readme = (repo / "README.md").read_text()
    assert "create secret" in readme
    assert "gitopsmith" not in readme


def test_a_spec_that_git_does_not_have_stays_with_its_chart(repo):
    commit(repo)
    run("add", "service", "api")
    command = run("eject").stderr.split("run:\n")[1].splitlines()[0]
    assert command == "  rm -r charts/app gitopsmith.yaml"
    assert (repo / "charts/app/values.yaml").exists()


def test_a_committed_spec_goes_with_the_edited_starter_chart(repo):
    edit(repo / "charts/app/values.yaml", "port: 8080", "port: 9090")
    run("add", "service", "api")
    commit(repo)
    run("eject")
    assert names(repo) == {"README.md", "deploy", ".pre-commit-config.yaml"}


def test_the_users_own_charts_and_manifests_stay_and_are_listed(tmp_path, monkeypatch):
    repo = copy_case("selectors", tmp_path)
    monkeypatch.chdir(repo)
    run("generate")
    before = tree(commit(repo))
    assert "rm -r charts/echo manifests/identity.yaml\n" in run("eject").stderr
    gone = before.keys() - tree(repo).keys()
    assert {path for path in gone if not path.startswith("deploy/")} == {"gitopsmith.yaml"}


def test_a_spec_that_is_ejected_into_another_repo_stays(repo, tmp_path):
    run("eject", "-o", tmp_path / "out")
    assert names(repo) >= {"gitopsmith.yaml", "charts"}


def test_an_installed_hook_lets_the_next_commit_through(repo, tmp_path):
    commit(repo)
    script = """
        pre-commit install
        gitopsmith eject
        git add --all
        git -c user.name=a -c user.email=a@b commit -m Eject
    """
    assert "Eject" in shell(script, repo, PRE_COMMIT_HOME=tmp_path / "cache")


def test_edits_to_the_scaffolding_stay_and_our_part_goes_where_it_can(repo):
    edit(repo / "renovate.json5", "config:recommended", "config:best-practices")
    edit(repo / "README.md", "# shop\n", "# The shop\n")
    edit(repo / ".gitattributes", "# Reviews", "*.png binary\n# Reviews")
    assert "kept for your edits: renovate.json5\n" in run("eject").stderr
    assert (repo / ".gitattributes").read_text() == "*.png binary\n"
    readme = (repo / "README.md").read_text()
    assert readme.startswith("# The shop\n")
    assert "gitopsmith" not in readme


def test_a_readme_whose_edits_conflict_stays_as_it_is(repo):
    edit(repo / "README.md", "See what runs where", "Look around")
    before = (repo / "README.md").read_bytes()
    assert "kept for your edits: README.md" in run("eject").stderr
    assert (repo / "README.md").read_bytes() == before


@pytest.mark.parametrize("version", range(1, starter.VERSION))
def test_a_repo_from_an_earlier_starter_is_left_like_a_new_one(tmp_path, repo, version):
    old = starter.render(version, {"name": "shop", "install": "gitopsmith==0.2.0"})
    old_repo = write(tmp_path / "old", old.spec | old.scaffolding | old.records)
    edit(old_repo / starter.ANSWERS, f"_version: {starter.VERSION}", f"_version: {version}")
    run("generate", "-f", old_repo)
    for folder in (old_repo, repo):
        run("eject", "-f", folder)
    assert tree(old_repo) == tree(repo)
