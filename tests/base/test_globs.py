import pytest

from gitopsmith.base.globs import any_choice, as_go, by_folder, crossing, double_star, helm_ignores
from gitopsmith.engines.fleet.behaviour import why_not_carried


@pytest.mark.parametrize("rule", ["[^k]*.yaml", "templates/[^k]*.yaml"])
def test_a_caret_negates_a_set_in_a_helmignore(rule):
    assert helm_ignores(rule, "templates/other.yaml")
    assert not helm_ignores(rule, "templates/kept.yaml")


@pytest.mark.parametrize("matches", [as_go, by_folder, helm_ignores])
def test_to_go_an_exclamation_mark_in_a_set_is_a_character(matches):
    assert matches("[!k]*.yaml", "kept.yaml")
    assert matches("[!k]*.yaml", "!.yaml")
    assert not matches("[!k]*.yaml", "other.yaml")
    assert matches("[!-~].yaml", "a.yaml")
    assert matches("[^!k]*.yaml", "other.yaml")
    assert not matches("[^!k]*.yaml", "!.yaml")


@pytest.mark.parametrize("matches", [any_choice, crossing, double_star])
def test_to_git_and_argo_cds_own_globs_an_exclamation_mark_negates_a_set(matches):
    assert matches("[!k]*.yaml", "other.yaml")
    assert not matches("[!k]*.yaml", "kept.yaml")


def test_a_fleetignore_takes_an_exclamation_mark_in_a_set_for_a_character():
    assert why_not_carried("kept.yaml", False, ["[!k]*.yaml"])
    assert not why_not_carried("other.yaml", False, ["[!k]*.yaml"])
