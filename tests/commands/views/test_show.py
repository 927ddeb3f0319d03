import json

import pytest
import yaml

import gitopsmith
from support import CASE_NAMES, CASES, expected
from support.preview import data, refusal, spec, text


@pytest.fixture(autouse=True)
def _terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")


def hundred(root, overrides):
    groups = ["dev"] * 10 + ["prod"] * 90
    clusters = {f"c{at:02}": {"groups": [group]} for at, group in enumerate(groups)}
    body = {"groups": {"dev": {}, "prod": {}}, "clusters": clusters}
    return spec(root, yaml.dump(body | {"services": {"app": {"overrides": overrides}}}))


@pytest.mark.parametrize("case", CASE_NAMES)
def test_one_deployment_reads_back_as_its_values_or_its_objects(case):
    for cluster, services in expected(case).items():
        for service, wanted in services.items():
            shown = list(
                yaml.safe_load_all(text(CASES / case, "show", service, "--cluster", cluster))
            )
            assert shown == ([wanted["values"]] if wanted["chart"] else wanted["manifests"])


def test_a_hundred_clusters_fold_into_the_columns_that_differ(tmp_path):
    root = hundred(tmp_path, {"dev": {"chart": {"version": "2.0.0"}}, "c50": {"enabled": False}})
    assert text(root, "show").splitlines() == [
        "SERVICE  c00 +9  c10 +88  c50",
        "app      2.0.0   1.0.0    -",
        "",
        "c00 +9: all 10 clusters of dev",
        "c10 +88: all 90 clusters of prod but c50",
        "",
        "1 service on 100 clusters: 99 deployments.",
    ]


def test_columns_that_do_not_fit_become_rows(tmp_path):
    tags = {f"c{at}": {"values": {"image": {"tag": f"v{at}"}}} for at in range(10, 30)}
    lines = text(hundred(tmp_path, tags), "show").splitlines()
    assert max(map(len, lines)) <= 100
    assert (
        lines[1] == "app      1.0.0        all 100 clusters but c10, c11, c12, c13, c14 and 15 more"
    )
    assert lines[2].split() == ["1.0.0", "(v10)", "c10"]


def test_live_values_are_placeholders():
    shown = yaml.safe_load(text(CASES / "selectors", "show", "probe", "--cluster", "canaries"))
    assert shown == {"store": "<< live.labels.store >>", "plain": "007"}


def test_production_settings_are_shown_above_the_values():
    shown = text(CASES / "production", "show", "legacy", "--cluster", "prod")
    comment = [line[2:] for line in shown.splitlines()[1:] if line.startswith("#")]
    settings = yaml.safe_load("\n".join(comment))
    assert settings["kustomize"] == "kustomize/legacy"
    assert settings["valuesFrom"][0] == {"configMap": "legacy-tuning"}
    assert settings["sync"]["timeout"] == 300
    assert settings["manifestsBefore"]


def test_an_image_tag_cannot_steer_the_terminal(tmp_path):
    root = spec(tmp_path, r'services: {app: {values: {image: {tag: "a\e[2J\nb"}}}}')
    assert r"1.0.0 (a\x1b[2J\nb)" in text(root, "show")


def test_a_spec_without_services_or_clusters_is_an_empty_table(tmp_path):
    assert "0 deployments" in text(spec(tmp_path, "services: {}"), "show")
    assert "0 deployments" in text(spec(tmp_path, "clusters: {}"), "show")


@pytest.mark.parametrize(
    ("setting", "reason"),
    [("only: [b]", "`only`"), ("except: [a]", "`except`"), ("enabled: false", "`enabled`")],
)
def test_a_service_that_is_not_on_a_cluster_says_why(tmp_path, setting, reason):
    root = spec(tmp_path, f"clusters: {{a: , b: }}\nservices: {{app: {{{setting}}}}}")
    assert f"not deployed on a: {reason}" in refusal(root, "show", "app", "--cluster", "a")


def test_long_json_is_the_same_data_without_indents(tmp_path):
    root = hundred(tmp_path, {"prod": {"values": {"text": "x" * 2000}}})
    shown = text(root, "show", "--format", "json")
    assert shown.count("\n") == 1
    assert json.loads(shown) == gitopsmith.show(root)
    assert data(root, "show", "--cluster", "c50") == {"c50": gitopsmith.show(root)["c50"]}


def test_the_api_shares_nothing_that_a_caller_could_change(tmp_path):
    shown = gitopsmith.show(hundred(tmp_path, {"prod": {"values": {"a": {"b": 1}}}}))
    shown["c50"]["app"]["values"]["a"]["b"] = 2
    assert shown["c51"]["app"]["values"] == {"a": {"b": 1}}


def test_a_cluster_in_place_of_the_service_is_pointed_to_its_option():
    assert "write --cluster prod-us" in refusal(CASES / "iot", "show", "prod-us")


def test_a_group_stands_for_its_clusters():
    whole = data(CASES / "iot", "show")
    shown = data(CASES / "iot", "show", "--cluster", "production")
    assert shown == {name: whole[name] for name in ("prod-eu", "prod-us")}


def test_an_empty_table_is_a_sentence(tmp_path):
    root = spec(tmp_path, "services: {app: {enabled: false}}")
    assert text(root, "show", "app") == "It is not deployed anywhere.\n"
    assert text(root, "show", "--cluster", "a") == "Nothing is deployed there.\n"
