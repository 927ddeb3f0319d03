import pytest

from gitopsmith.base.globs import helm_ignores


@pytest.mark.parametrize("rule", ["[^k]*.yaml", "templates/[^k]*.yaml"])
def test_a_caret_negates_a_set_in_a_helmignore(rule):
    assert helm_ignores(rule, "templates/other.yaml")
    assert not helm_ignores(rule, "templates/kept.yaml")
