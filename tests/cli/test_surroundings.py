"""Commands in a git hook, and with a stdout that is not a terminal's."""

import pytest

from support import tree
from support.preview import commit, git, spec
from support.starters import shell


@pytest.mark.parametrize("command", ["show", "show --format json", "schema", "--help"])
def test_a_full_stdout_is_an_error(tmp_path, command):
    said = shell(f"gitopsmith {command} > /dev/full", spec(tmp_path, ""), code=1)
    assert said.strip() == "error: cannot write the output: No space left on device"


def test_results_are_utf8_whatever_the_locale(tmp_path):
    root = spec(tmp_path, "services: {app: {values: {sign: 東京 é}}}")
    shell("gitopsmith show app --cluster a > shown", root, PYTHONIOENCODING="cp1252")
    assert "東京 é".encode() in (root / "shown").read_bytes()


def test_init_needs_no_stdin(tmp_path):
    assert "Generated" in shell("gitopsmith init --defaults <&-", tmp_path)


def test_a_hooks_repo_is_neither_read_nor_changed(tmp_path):
    other, own = tmp_path / "other", tmp_path / "own"
    for root in (other, own):
        root.mkdir()
        git(commit(root), "remote", "add", "origin", f"https://git.example.com/{root.name}.git")
    before = tree(other)
    script = "gitopsmith init --defaults; gitopsmith update --data ci=gitlab; gitopsmith diff"
    hook = {"GIT_DIR": other / ".git", "GIT_INDEX_FILE": other / ".git/index"}
    shell(f"{script}; gitopsmith generate --check; gitopsmith eject", own, **hook)
    assert "git.example.com/own.git" in (own / "deploy/bootstrap/gitrepo.yaml").read_text()
    assert tree(other) == before
