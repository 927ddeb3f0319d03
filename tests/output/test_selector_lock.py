import pytest

from support import copy_case, edit, run


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
def test_a_new_value_on_selector_clusters_is_no_removal(tmp_path, engine):
    root = copy_case("selectors", tmp_path)
    run("generate", "-f", root, "--engine", engine)
    edit(root / "gitopsmith.yaml", '"007"', '"008"')
    assert "uninstall" not in run("generate", "-f", root, "--engine", engine).stderr
