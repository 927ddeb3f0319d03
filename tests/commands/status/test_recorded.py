"""`status` on what the real engines have answered."""

import json
import shutil
import time

import pytest

from support import edit, run
from support.preview import commit, git
from support.release_stories import every_state
from support.releasing import Replayed


@pytest.fixture(params=["fleet", "argocd"])
def shop(request, tmp_path, monkeypatch):
    monkeypatch.setattr("gitopsmith.commands.status.PAUSE", 0)
    shop = Replayed(tmp_path, request.param, monkeypatch)
    shop.answer("ready")
    return shop


def status(shop, *args, code=1):
    return run("status", "-f", shop.repo, *args, code=code)


def release(shop):
    shop.edit("set", "api", "values.image.tag=1.0.1", "--on", "staging")


def test_every_state(shop):
    every_state(shop)


def test_the_text_has_the_matrix_and_then_the_messages(shop):
    release(shop)
    lines = status(shop).stdout.splitlines()
    assert [each.split() for each in lines[:2]] == [
        ["SERVICE", "staging", "prod-eu", "production", "shops"],
        ["api", "behind", "ready", "ready", "ready"],
    ]
    old, new = (each[:8] for each in shop.commits)
    assert lines[-4:] == [
        "behind: api on staging",
        f"  it is at {old}, and {new} changes it",
        "",
        f"Against {new}: 3 ready, 1 behind.",
    ]


def test_a_service_a_cluster_a_stage_or_a_group_can_be_chosen(shop):
    def clusters(*args):
        return [
            x["cluster"] for x in json.loads(status(shop, *args, "--format", "json", code=0).stdout)
        ]

    release(shop)
    assert clusters("api", "--cluster", "production") == ["prod-us"]
    assert clusters("--cluster", "shops") == ["shops"]
    assert "did you mean api?" in status(shop, "apy").stderr
    assert "did you mean staging?" in status(shop, "--cluster", "stagin").stderr


def test_it_only_gets_in_a_few_calls(shop):
    status(shop, "--context", "hub", code=0)
    calls = (shop.folder / "calls").read_text().splitlines()
    assert 0 < len(calls) <= 4
    assert all(each.startswith("get ") and " --context=hub " in each for each in calls)


def test_a_commit_that_changes_nothing_deployed_is_ready_at_once(shop):
    (shop.repo / "README.md").write_text("More words.")
    shop.edit("rename", "service", "api", "backend")
    assert "backend  ready" in status(shop, code=0).stdout


def test_an_edit_to_the_chart_is_behind_everywhere(shop):
    edit(shop.repo / "app/Chart.yaml", "1.0.0", "1.0.1")
    shop.edit("generate")
    assert "4 behind" in status(shop).stdout


def test_a_new_live_value_is_behind(shop):
    edit(shop.repo / "gitopsmith.yaml", "live.labels.kind", "live.name")
    shop.edit("generate")
    assert "behind: api on shop-1" in status(shop).stdout


@pytest.mark.parametrize("shop", ["argocd"], indirect=True)
def test_an_application_that_lacks_a_live_label_has_failed_and_names_it(shop):
    [file] = shop.folder.glob("answers/applications.*")
    answer = json.loads(file.read_text())
    [app] = [app for app in answer["items"] if app["metadata"]["name"].endswith("-shop-1")]
    helm = app["spec"]["sources"][0]["helm"]
    helm["valueFiles"].insert(0, "$values/cluster-lacks-label-kind")
    message = "open cluster-lacks-label-kind: no such file or directory"
    app["status"]["conditions"] = [{"type": "ComparisonError", "message": message}]
    file.write_text(json.dumps(answer))
    assert f"failed: api on shop-1\n  {message}" in status(shop).stdout


def test_what_is_not_committed_is_a_warning_and_what_is_not_generated_is_never_ready(shop):
    edit(shop.repo / "gitopsmith.yaml", "1.0.0", "2.0.0")
    assert "not committed" in status(shop, code=0).stderr
    commit(shop.repo)
    assert "run generate" in status(shop, "--wait").stdout


def test_waiting_ends_when_it_has_arrived_or_the_time_is_up(shop, monkeypatch):
    release(shop)
    assert "Gave up after 0.2 s" in status(shop, "--wait", "--timeout", "0.2").stderr
    steps = [
        lambda: (shop.folder / "answers").rename(shop.folder / "lost"),
        lambda: shop.answer("arrived"),
    ]
    monkeypatch.setattr("gitopsmith.commands.status.sleep", lambda seconds: steps.pop(0)())
    said = status(shop, "--wait", code=0).stderr
    assert "3 ready, 1 behind" in said
    assert "cannot reach the cluster" in said


def test_waiting_ends_at_once_for_what_is_ahead(shop):
    release(shop)
    shop.answer("arrived")
    git(shop.repo, "checkout", "-q", "HEAD~")
    start = time.monotonic()
    assert "ahead: api on staging" in status(shop, "--wait", "--timeout", "60").stdout
    assert time.monotonic() - start < 30


def test_an_engine_without_the_project_is_called_the_wrong_context(shop):
    for path in (shop.folder / "answers").iterdir():
        path.write_text('{"items": []}')
    said = status(shop, "--context", "other").stdout
    assert "the context other has no" in said
    assert "4 missing" in said


def test_without_kubectl_or_git_it_says_so(shop, monkeypatch, tmp_path):
    (tmp_path / "bin/kubectl").unlink()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert "this needs kubectl" in status(shop).stderr
    (shop.repo / ".git").rename(tmp_path / "away")
    assert "is not in a git repo" in status(shop).stderr
