"""log: what the commits of the deployed branch have changed."""

import json
from datetime import datetime

import pytest

from gitopsmith import pipeline
from gitopsmith.commands.views.log_dates import moment_in
from support import edit, run, write
from support.preview import data, git, refusal, spec, text

ESTATE = """
    groups: {production: }
    clusters:
      dev:
      prod-eu: {groups: [production]}
    services:
      api: {values: {tag: one}, overrides: {dev: {values: {debug: 1}}}}
      web: {valuesFiles: ["values/*.yaml"]}
"""
PASSWORD = "x7Kq9mPz2LwV8rTb"


def record(root, subject, *edits, author="Ada"):
    for old, new in edits:
        edit(root / "gitopsmith.yaml", old, new)
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", subject, f"--author={author} <a@example.com>")
    return root


@pytest.fixture
def repo(tmp_path):
    root = spec(
        tmp_path / "repo", ESTATE, {"values/a.yaml": "a: 1", "README.md": "", "docs/a.md": ""}
    )
    git(root, "init", "-q", "-b", "main")
    return record(root, "start")


def subjects(root, *args):
    return [entry["subject"] for entry in data(root, "log", *args)]


def notes(root, *args):
    return {entry["subject"]: " ".join(entry["notes"]) for entry in data(root, "log", *args)}


def test_it_lists_what_changed_on_a_cluster_as_diff_words_it(repo):
    record(repo, "release", ("tag: one", "tag: two"))
    record(repo, "debug", ("debug: 1", "debug: 2"))
    record(write(repo, {"values/b.yaml": "b: 1"}), "new file")
    record(write(repo, {"README.md": "text"}), "docs")
    record(repo, "comment", ("services:", "# all\nservices:"))
    assert subjects(repo) == ["new file", "debug", "release", "start"]
    assert subjects(repo, "--cluster", "production") == ["new file", "release", "start"]
    assert subjects(repo, "api", "--cluster", "dev") == ["debug", "release", "start"]
    assert data(repo, "log")[2]["changes"] == data(repo, "diff", "HEAD~5..HEAD~4")
    head, *lines = text(repo, "log", "api", "--cluster", "prod-eu", "--since", "HEAD~5").split("\n")
    assert head.endswith("  Ada: release")
    assert lines == [
        "  changed api on prod-eu",
        '    values.tag: "one" -> "two"',
        "",
        "1 commit of main changed api on prod-eu since HEAD~5.",
        "",
    ]


def test_it_follows_the_remote_branch_by_first_parents(repo, tmp_path):
    git(repo, "checkout", "-q", "-b", "topic")
    record(record(repo, "try", ("tag: one", "tag: bad")), "mend", ("tag: bad", "tag: two"))
    git(repo, "checkout", "-q", "main")
    git(repo, "merge", "-q", "--no-ff", "-m", "merge", "topic")
    assert "follows no remote main" in run("log", "-f", repo).stderr
    git(tmp_path, "clone", "-q", repo, "clone")
    clone = record(tmp_path / "clone", "not pushed", ("tag: two", "tag: three"))
    git(clone, "checkout", "-q", "--detach", "HEAD~2")
    assert subjects(clone) == ["merge", "start"]
    result = run("log", "-f", clone)
    assert "2 commits of origin/main" in result.stdout
    assert not result.stderr


def test_a_shallow_clone_is_said(repo, tmp_path):
    record(record(repo, "two", ("one", "two")), "three", ("two", "three"))
    git(tmp_path, "clone", "-q", "--depth=2", repo.as_uri(), "clone")
    three, two = data(tmp_path / "clone", "log")
    assert three["changes"]
    assert not two["changes"]
    assert "shallow" in two["notes"][0]
    assert subjects(tmp_path / "clone", "--since", "HEAD~") == ["three"]


def test_a_spec_that_does_not_resolve_is_said_and_bridged(repo):
    record(repo, "break", ("tag: one", "tag: << shared.no >>"))
    record(write(repo, {"README.md": "text"}), "docs")
    record(repo, "mend", ("<< shared.no >>", "two"))
    mend, broken, _ = data(repo, "log")
    assert mend["changes"][0]["fields"] == [{"key": "values.tag", "old": "one", "new": "two"}]
    assert git(repo, "rev-parse", "HEAD~3")[:12] in mend["notes"][0]
    assert "does not resolve" in broken["notes"][0]
    assert "shared.no is not defined" in broken["notes"][0]


def test_renames_are_said_and_followed(repo):
    record(repo, "release", ("tag: one", "tag: two"))
    record(repo, "kept name", ("  api: {", "  backend: {installedAs: api, release: api, "))
    record(repo, "new name", ("  web:", "  site:"))
    record(repo, "cluster", ("prod-eu: {", "europe: {installedAs: prod-eu, target: prod-eu, "))
    record(repo, "group", ("production: ", "live: "), ("[production]", "[live]"))
    assert subjects(repo, "backend") == ["cluster", "kept name", "release", "start"]
    assert subjects(repo, "api") == subjects(repo, "backend")
    assert subjects(repo, "site", "--cluster", "dev") == ["new name", "start"]
    assert "RENAMED web to site" in text(repo, "log", "site")
    said = notes(repo, "api", "--cluster", "live")
    assert list(said) == ["group", "cluster", "kept name", "release", "start"]
    assert said["group"] == "live is new here, so older commits are listed for europe"
    assert 'cluster.name: "prod-eu" -> "europe"' in text(repo, "log", "--cluster", "europe")


def test_a_name_that_no_commit_has_is_refused(repo):
    record(repo, "remove", ('  web: {valuesFiles: ["values/*.yaml"]}\n', ""))
    assert data(repo, "log", "web")[0]["changes"][0]["uninstalls"]
    assert "did you mean api?" in refusal(repo, "log", "apii")
    assert "write --cluster dev" in refusal(repo, "log", "dev")
    assert "did you mean prod-eu?" in refusal(repo, "log", "--cluster", "prod-ue")
    assert "is not an installation" in refusal(repo, "log", "--installation", "x")


def test_generated_files_that_part_from_the_spec_are_said(repo):
    run("generate", "-f", repo)
    record(repo, "generate")
    record(repo, "forgot", ("tag: one", "tag: two"))
    run("generate", "-f", repo)
    record(write(repo, {"README.md": "text"}), "caught up")
    for service in [], ["api"]:
        said = notes(repo, *service)
        assert "only once `generate` has run" in said["forgot"]
        assert "only generated files" in said["caught up"]
        assert "only generated files" in said["generate"]


def test_variants_and_installations_narrow_it(tmp_path):
    body = """
        installations: {hub: {engine: argocd}, edge: }
        groups: {pi: {selector: {matchLabels: {hardware: pi}}}}
        clusters: {a: {installation: hub}, shops: {installation: edge, selector: {}}}
        services: {app: {overrides: {a: {values: {a: 1}}, pi: {values: {pi: 1}}}}}
    """
    git(spec(tmp_path, body), "init", "-q", "-b", "main")
    record(record(record(tmp_path, "start"), "hub", ("a: 1", "a: 2")), "pi", ("pi: 1", "pi: 2"))
    assert subjects(tmp_path, "--installation", "hub") == ["hub", "start"]
    assert subjects(tmp_path, "--cluster", "shops+pi") == ["pi", "start"]


def test_secrets_are_hidden_and_no_text_drives_the_terminal(repo):
    subject = f"use {PASSWORD} and token=abcDEF123456 \x1b[2J\u202e"
    record(repo, subject, ("tag: one", f"password: {PASSWORD}"), author="Eve\x1b]0;x\x07y")
    shown = run("log", "-f", repo).output
    for output in shown, text(repo, "log", "--format", "json"):
        assert not any(part in output for part in (PASSWORD, "abcDEF", "\x1b", "\x07", "\u202e"))
    assert "use (hidden) and token=(hidden)" in shown


def test_the_limit_says_when_it_cuts_and_each_state_is_resolved_once(repo, monkeypatch):
    for number in range(3):
        record(write(repo, {"values/a.yaml": f"a: 1{number}"}), f"value {number}")
        record(write(repo, {f"docs/{number}.md": "text"}), "docs")
    result = run("log", "-f", repo, "-n", 2, "--format", "json")
    assert len(json.loads(result.stdout)) == 2
    assert "stopped at the limit, before 3 older commits" in result.stderr
    calls = []
    resolve = pipeline.resolve
    monkeypatch.setattr(pipeline, "resolve", lambda *args: calls.append(args) or resolve(*args))
    assert "limit" not in run("log", "-f", repo).stderr
    assert len(calls) == 4


def test_since_takes_a_date_and_refuses_an_unclear_one(repo, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2001-01-01T12:00:00Z")
    git(repo, "commit", "-q", "--amend", "-m", "old start")
    monkeypatch.delenv("GIT_COMMITTER_DATE")
    git(record(repo, "four", ("one", "four")), "tag", "friday")
    assert subjects(repo, "--since", "3 days ago") == ["four"]
    assert subjects(repo, "--since", "2000-12-31") == ["four", "old start"]
    for typed in "03/04/2026", "tusday", "2026-02-30", "", "HEAD@{tusday}", "--all":
        assert "is not a clear date" in refusal(repo, "log", f"--since={typed}")
    assert "in the future" in refusal(repo, "log", "--since", "2999-01-01")
    assert "both a date and a revision" in refusal(repo, "log", "--since", "friday")


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("Tuesday", "2026-03-03 00:00"),
        ("last tue", "2026-03-03 00:00"),
        ("thursday", "2026-02-26 00:00"),
        ("tuesday 2pm", "2026-03-03 14:00"),
        ("yesterday at 9:30", "2026-03-04 09:30"),
        ("today", "2026-03-05 00:00"),
        ("08:15", "2026-03-05 08:15"),
        ("90m", "2026-03-05 10:30"),
        ("2.days.ago", "2026-03-03 12:00"),
        ("last week", "2026-02-26 12:00"),
        ("1 March", "2026-03-01 00:00"),
        ("Dec 24th", "2025-12-24 00:00"),
        ("March 1, 2025", "2025-03-01 00:00"),
        ("2026-03-01 14:30", "2026-03-01 14:30"),
        *((typed, None) for typed in ("3", "1.3.2026", "25:00", "march", "2 fortnights ago")),
    ],
)
def test_dates_as_people_type_them(typed, wanted):
    moment = moment_in(typed, datetime(2026, 3, 5, 12))  # a Thursday
    assert (moment and f"{moment:%Y-%m-%d %H:%M}") == wanted
