import os

import pytest

from gitopsmith import GitopsmithError
from gitopsmith.base import limits
from gitopsmith.system.revision import at_revision
from gitopsmith.system.source import WorkTree
from support import copy_case, edit, run, tree, write
from support.preview import commit, data, git, refusal, spec, text

LINKS = {
    "file": "v/a b.yaml",
    "folder": "v",
    "chain": "folder/../file",
    "out-and-in": "../sub/v",
    "out": "../secret",
    "far-out": "../../..",
    "absolute": "/nowhere/at/all",
    "v/up": "..",
    "broken": "nothing",
}


def outcome(work, *args):
    try:
        return work(*args)
    except GitopsmithError as failure:
        return str(failure)


def test_a_revision_reads_as_the_work_tree_did(tmp_path):
    root = tmp_path / "sub"
    write(tmp_path, {"secret": "s", "sub/v/a b.yaml": "a", "sub/v/é.yaml": "b", "sub/empty": ""})
    write(root, {"huge": b"x" * (limits.FILE_SIZE + 5), "zz": "after"})
    for name, target in (LINKS | {"absolute-in": root / "v"}).items():
        (root / name).symlink_to(target)
    commit(tmp_path)
    paths = [".", "v", "v/é.yaml", "empty", "huge", "zz", "none", "zz/x", "../secret", *LINKS]
    paths += ["folder/a b.yaml", "out-and-in/é.yaml", "absolute-in/é.yaml"]
    with at_revision(root, "HEAD") as old:
        for path in paths:
            for method in ("kind", "read", "real", "glob"):
                wanted = outcome(getattr(WorkTree(root), method), path)
                assert outcome(getattr(old, method), path) == wanted, (method, path)


def test_symlinks_in_a_circle_are_an_error(tmp_path):
    (tmp_path / "a").symlink_to("b")
    (tmp_path / "b").symlink_to("a")
    with at_revision(commit(tmp_path), "HEAD") as old:
        assert "circle" in outcome(old.read, "a")


def test_a_submodule_is_read_at_its_own_commit(tmp_path):
    commit(write(tmp_path / "charts", {"a": "old"}))
    commit(tmp_path)
    commit(write(tmp_path / "charts", {"a": "new"}))
    with at_revision(tmp_path, "HEAD") as old:
        assert old.read("charts/a") == b"old"


def test_nothing_in_the_repo_is_touched(tmp_path):
    root = commit(copy_case("iot", tmp_path))
    edit(root / "gitopsmith.yaml", "11883", "1")
    git(root, "add", "-A")
    edit(root / "gitopsmith.yaml", "replicas: 3", "replicas: 4")

    def state():
        return tree(root), {path: path.stat().st_mtime_ns for path in root.rglob("*")}

    before = state()
    assert len(data(root, "diff")) == 5
    assert state() == before


@pytest.mark.parametrize(
    "name",
    [
        "--output=out",
        "-h",
        "nope",
        "HEAD\nHEAD",
        "HEAD:gitopsmith.yaml",
        "HEAD..--output=out",
        "-h...HEAD",
        "",
    ],
)
def test_a_name_is_a_commit_or_an_error_and_never_an_option(tmp_path, name):
    root = commit(spec(tmp_path, ""))
    assert "is not a revision" in refusal(root, "diff", "--", name)
    assert sorted(os.listdir(root)) == [".git", "gitopsmith.yaml"]


def test_branches_tags_and_ancestors_are_revisions(tmp_path):
    root = commit(spec(tmp_path, ""))
    git(root, "tag", "-a", "-m", "one", "v1")
    git(root, "branch", "release/1")
    commit(spec(root, "services: {app: , db: }"))
    for name in ("v1", "release/1", "HEAD~1"):
        assert [each["service"] for each in data(root, "diff", name)] == ["db"]


def test_without_a_spec_or_a_commit_everything_is_added(tmp_path):
    root = spec(tmp_path / "new", "")
    git(tmp_path, "init", "-q")
    added = [{"cluster": "a", "service": "app", "change": "added", "fields": []}]
    assert data(root, "diff") == added
    git(tmp_path, "commit", "--allow-empty", "-m", "empty")
    assert data(root, "diff") == added
    assert "HEAD has no gitopsmith.yaml" in run("diff", "-f", root).stderr


def test_a_crlf_checkout_of_a_subfolder_changes_nothing(tmp_path):
    copy_case("iot", tmp_path / "origin")
    commit(tmp_path / "origin")
    git(tmp_path, "clone", "-c", "core.autocrlf=true", "origin", "clone")
    assert b"\r\n" in (tmp_path / "clone/iot/charts/app/values.yaml").read_bytes()
    assert data(tmp_path / "clone/iot", "diff") == []


def test_a_hook_in_a_linked_work_tree_finds_the_subfolder(tmp_path, monkeypatch):
    spec(tmp_path / "main/sub", "")
    git(commit(tmp_path / "main"), "worktree", "add", tmp_path / "linked")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "main/.git/worktrees/linked"))
    assert text(tmp_path / "linked/sub", "diff") == "No deployment changes against HEAD.\n"


def test_outside_a_repo_or_without_git_the_cause_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert "must lie in a git repo" in refusal(spec(tmp_path, ""), "diff")
    monkeypatch.setenv("PATH", "")
    assert "git is not installed" in refusal(tmp_path, "diff")
