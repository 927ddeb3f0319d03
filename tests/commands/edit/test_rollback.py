from support import edit, run
from support.editing import STAGES, Repo
from support.preview import git

API = "services:\n  api:\n    values: {image: {tag: 1.0.0}, replicas: 1}\n  web:\n"
ROLLBACK = "rollback", "api", "--on", "production"


def history(root, *commands, text=STAGES + API):
    """A commit at the start, and one after each command."""
    repo = Repo(root, text)
    repo.commits = [repo.commit()]
    for command in commands:
        repo.edit(*command.split())
        repo.commits.append(repo.commit())
    return repo


def test_the_versions_go_back_and_all_else_stays(tmp_path):
    repo = history(
        tmp_path,
        "set api values.image.tag=1.1.0",
        "set api values.image.tag=1.2.0 chart.version=2.0.0 --on production",
        "set api values.replicas=3",
        "set web chart.version=3.0.0",
        "set api values.image.tag=1.3.0 --on staging",
    )
    said = repo.edit(*ROLLBACK).stdout
    assert repo.tags() == ["1.3.0", "1.2.0", "1.1.0"]
    assert [each["version"] for each in repo.gets("api", "chart").values()] == [
        "1.0.0",
        "2.0.0",
        "1.0.0",
    ]
    assert said.endswith("stay, on prod-us:\n  values.replicas: 1 -> 3\n")
    assert repo.gets("api")["prod-us"]["replicas"] == 3
    assert "prod-eu" not in said


def test_without_stages_a_group_is_whole_and_each_cluster_gets_its_own_past(tmp_path):
    steps = (
        "set api values.image.tag=1.1.0 --on prod-eu",
        "set api values.image.tag=2 --on production --on prod-eu",
    )
    repo = history(tmp_path, *steps, text=API)
    repo.edit(*ROLLBACK)
    assert repo.tags() == ["1.0.0", "1.1.0", "1.0.0"]


def test_a_commit_can_be_named_and_a_change_need_not_be_committed(tmp_path):
    repo = history(tmp_path, "set api values.image.tag=2", "set api values.image.tag=3")
    repo.edit("set", "api", "values.image.tag=4")
    repo.edit(*ROLLBACK)
    assert repo.tags() == ["4", "4", "3"]
    repo.edit(*ROLLBACK, "--to", "HEAD~2")
    assert repo.tags() == ["4", "4", "1.0.0"]


def test_a_tag_that_was_the_charts_default_is_taken_out(tmp_path):
    repo = history(tmp_path, "set web values.image.tag=2 --on production")
    repo.edit("rollback", "web", "--on", "production")
    assert list(repo.gets("web").values()) == [{}, {"image": {"tag": "2"}}, {}]


def test_it_looks_past_renames_and_a_cluster_that_joined_follows(tmp_path):
    repo = history(
        tmp_path,
        "set api values.image.tag=2",
        "rename service api backend",
        "rename cluster prod-us ohio",
        "add cluster prod-ap --group production",
    )
    repo.edit("rollback", "backend", "--on", "production")
    assert repo.tags("backend") == ["2", "2", "1.0.0", "1.0.0"]


def test_what_a_merged_branch_held_on_the_way_never_ran(tmp_path):
    repo = history(tmp_path)
    trunk = git(tmp_path, "branch", "--show-current").strip()
    git(tmp_path, "checkout", "-qb", "topic")
    for tag in "2", "3":
        repo.edit("set", "api", f"values.image.tag={tag}")
        repo.commit()
    git(tmp_path, "checkout", "-q", trunk)
    git(tmp_path, "merge", "-q", "--no-ff", "-m", "merge", "topic")
    repo.edit(*ROLLBACK)
    assert repo.tags()[-1] == "1.0.0"


def test_a_broken_commit_is_passed_over_and_named(tmp_path):
    repo = history(tmp_path)
    edit(repo.spec, "1.0.0}, replicas", "<< shared.no >>}, replicas")
    broken = repo.commit()
    edit(repo.spec, "<< shared.no >>", "2.0.0")
    run("generate", "-f", repo.spec)
    assert f"{broken[:8]} is passed over" in repo.edit(*ROLLBACK).stderr
    assert repo.tags()[-1] == "1.0.0"


def test_it_never_passes_for_done_when_there_is_no_way_back(tmp_path):
    repo = history(tmp_path / "a", "set api values.replicas=2")
    assert "no commit has other versions of api on prod-us" in repo.refuses(*ROLLBACK)
    assert "'--all' is not a revision" in repo.refuses(*ROLLBACK, "--to=--all")
    repo.edit("set", "api", "chart.name=other", "chart.version=7.0.0")
    assert "nothing of api can be rolled back" in repo.refuses(*ROLLBACK)
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{tmp_path}/a", "shallow")
    assert "git fetch --unshallow" in Repo(tmp_path / "shallow").refuses(*ROLLBACK)
    assert "must lie in a git repo" in Repo(tmp_path / "no-git", API).refuses(*ROLLBACK)


def test_a_follower_goes_back_alone_and_the_canary_stays(tmp_path):
    text = STAGES + API + "    values: {image: {tag: << services.api.values.image.tag >>}}\n"
    repo = history(tmp_path, "set api values.image.tag=2", text=text)
    repo.edit("rollback", "web", "--on", "production")
    assert (repo.tags(), repo.tags("web")) == (["2"] * 3, ["2", "2", "1.0.0"])
