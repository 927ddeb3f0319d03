"""The three public names."""

import pytest

import gitopsmith
from support import copy_case, edit
from support.deployed import shown


def test_generate_returns_the_paths_that_change(tmp_path):
    spec = copy_case("iot", tmp_path) / "gitopsmith.yaml"
    pending = gitopsmith.generate(spec, tmp_path / "out", engine="argocd", check=True)
    assert "deploy/bootstrap/root.yaml" in pending
    assert not (tmp_path / "out").exists()
    assert gitopsmith.generate(str(spec), tmp_path / "out", engine="argocd") == pending
    assert gitopsmith.generate(spec, tmp_path / "out", engine="argocd") == []
    with pytest.raises(gitopsmith.GitopsmithError, match="would uninstall"):
        gitopsmith.generate(spec, tmp_path / "out", force=True)
    assert gitopsmith.generate(spec, tmp_path / "out", allow_removal=True)


def test_show_gives_the_commands_data_and_issues_warnings(tmp_path):
    spec = copy_case("iot", tmp_path) / "gitopsmith.yaml"
    edit(spec, '"2.10"', '"2.10\\x7f"')
    with pytest.warns(UserWarning, match="neither engine can deploy"):
        assert gitopsmith.show(spec) == shown(spec)
