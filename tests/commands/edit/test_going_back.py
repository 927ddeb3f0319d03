"""`rollback` never brings a withdrawn release back, and `promote` never undoes a hotfix."""

import pytest

from support import run, write
from support.editing import Repo
from support.preview import git

API = "services:\n  api:\n    values: {image: {tag: first}}\n"
ROLLBACK = "rollback", "api", "--on", "production"
PROMOTE = "promote", "--from", "staging", "--to", "production"


def play(root, *steps, text=API):
    """Commit each step: `back` is a rollback, a word is production's new tag, else a command."""
    repo = Repo(root, text)
    repo.commit()
    for step in steps:
        if step == "back":
            repo.edit(*ROLLBACK)
        elif " " in step:
            repo.edit(*step.split())
        else:
            repo.edit("set", "api", f"values.image.tag={step}", "--on", "production")
        repo.commit()
    return repo


@pytest.mark.parametrize(
    ("steps", "way_back"),
    [
        ("good bad", "good first"),
        ("good bad back", "first"),
        ("good bad good", "first"),
        ("good bad back fix", "good first"),
        ("good bad back bad", "good first"),
        ("good bad back back bad", "first"),
        ("old good bad old", "first"),
        ("1.1 1.2 1.3 back 1.4 back", "1.1 first"),
    ],
)
@pytest.mark.parametrize("commits", [True, False], ids=["committed", "not committed"])
def test_each_rollback_goes_further_back(tmp_path, steps, way_back, commits):
    repo = play(tmp_path, *steps.split())
    for tag in way_back.split():
        repo.edit(*ROLLBACK)
        assert repo.tags()[-1] == tag
        if commits:
            repo.commit()
    said = repo.refuses(*ROLLBACK)
    assert "have been rolled back" in said
    repo.edit(*ROLLBACK, "--to", said.split()[-1])
    assert repo.tags()[-1] != "first"


def test_a_release_that_one_cluster_took_back_does_not_return_with_its_group(tmp_path):
    repo = play(tmp_path, "good", "bad", "rollback api --on prod-us", "back")
    assert repo.tags()[1:] == ["good", "good"]


def test_a_version_that_returns_as_part_of_a_new_release_withdraws_nothing(tmp_path):
    release = "set api values.image.tag={} chart.version={} --on production".format
    repo = play(tmp_path, release("b", "2.0.0"), release("c", "1.0.0"), "back")
    assert (repo.tags()[-1], repo.gets("api", "chart")["prod-us"]["version"]) == ("b", "2.0.0")


def test_a_local_chart_goes_further_back_through_its_pins(tmp_path):
    chart = "name: app\nversion: {}.0.0".format
    repo = Repo(tmp_path, "services: {api: {chart: {path: app}}}", {"app/Chart.yaml": chart(1)})
    for version in 1, 2, 3:
        write(tmp_path, {"app/Chart.yaml": chart(version)})
        run("generate", "-f", repo.spec)
        repo.commit()
    for version in 2, 1:
        repo.edit(*ROLLBACK)
        repo.commit()
        assert f"{version}.0.0@" in run("show", "-f", repo.spec).stdout
    assert "have been rolled back" in repo.refuses(*ROLLBACK)


def test_a_shallow_clone_goes_back_only_to_a_lower_version(tmp_path):
    play(tmp_path / "all", "1.1", "1.2", "back")
    git(tmp_path, "clone", "-q", "--depth=2", f"file://{tmp_path}/all", "shallow")
    assert "git fetch --unshallow" in Repo(tmp_path / "shallow").refuses(*ROLLBACK)


def test_a_shallow_clone_cannot_rule_out_that_a_promotion_undoes_a_hotfix(tmp_path):
    play(tmp_path / "all", "hotfix")
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{tmp_path}/all", "shallow")
    repo = Repo(tmp_path / "shallow")
    assert "git fetch --unshallow" in repo.refuses(*PROMOTE)
    repo.edit(*PROMOTE, "--allow-downgrade")


def test_a_rollback_that_leaves_a_version_behind_needs_a_flag(tmp_path):
    repo = play(tmp_path, "set api values.image.tag=b chart.name=other chart.version=7.0.0")
    assert "only some of the versions" in repo.refuses(*ROLLBACK)
    repo.edit(*ROLLBACK, "--allow-partial")
    assert repo.tags()[-1] == "first"


def staged(tag):
    return f"set api values.image.tag={tag} --on staging"


@pytest.mark.parametrize(
    ("release", "hotfix"), [("3f9a1c2", "b07e5d1"), ("1.4.0", "1.4.0-hotfix"), ("x", "1.0")]
)
def test_a_promotion_that_would_undo_a_hotfix_needs_a_flag(tmp_path, release, hotfix):
    repo = play(tmp_path, staged(release), " ".join(PROMOTE), hotfix, "set api values.other=1")
    said = repo.refuses(*PROMOTE)
    assert f"goes from {hotfix} to {release}" in said and "on prod-eu and prod-us" in said
    repo.edit(*PROMOTE, "--allow-downgrade")
    assert repo.tags() == [release] * 3


def test_a_hotfix_counts_before_it_is_committed_and_across_renames(tmp_path):
    repo = play(tmp_path, "rename service api backend", "rename cluster prod-us ohio")
    repo.edit("set", "backend", "values.image.tag=hotfix", "--on", "ohio")
    assert "on ohio" in repo.refuses(*PROMOTE)


def test_a_version_that_the_destination_never_left_needs_no_flag(tmp_path):
    repo = play(tmp_path, staged("b"), staged("c"), "hotfix", staged("b"))
    repo.edit(*PROMOTE)
    assert repo.tags() == ["b"] * 3


def test_a_higher_version_may_be_promoted_again_after_a_rollback(tmp_path):
    release = "set api values.image.tag={0} values.image.digest=sha256:{0} --on {1}".format
    steps = release(1, "production"), release(2, "staging"), " ".join(PROMOTE), "back"
    repo = play(tmp_path, *steps)
    repo.edit(*PROMOTE)
    assert repo.tags() == ["2"] * 3
