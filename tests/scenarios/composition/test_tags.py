"""`!append`, `!merge`, `!replace` and `!unset`. test_twins.py tries them in numbers."""

import pytest

from support.rendering import config_map
from support.specs import errors, resolved


def layered(low, high, files=None):
    body = f"services:\n  app: {{{low}, overrides: {{a: {{{high}}}}}}}"
    return resolved(body, files)["a"]["app"]


@pytest.mark.parametrize(
    ("low", "high", "result"),
    [
        ("{k: [1]}", "{k: !append [1, 2]}", {"k": [1, 1, 2]}),
        ("{k: null}", "{k: !append [1], l: !merge [{name: a}]}", {"k": [1], "l": [{"name": "a"}]}),
        ("{k: {a: 1}}", "{k: !replace {b: 2}}", {"k": {"b": 2}}),
        ("{k: 1}", "!replace {l: 2}", {"l": 2}),
        ("{k: 1}", "!unset", {}),
        ("{k: 1, l: 1, m: 1}", "{k: !unset, l: null, m: !unset}", {"l": None}),
        ("{k: 'é {a: !unset}', l: 1}", "{l: !unset}", {"k": "é {a: !unset}"}),
        (
            "{k: [{name: a, v: 1, w: 1}, plain, {name: b}]}",
            "{k: !merge [{name: c}, {name: a, v: 2}, !unset {name: b}, !unset {name: z}]}",
            {"k": [{"name": "a", "v": 2, "w": 1}, "plain", {"name": "c"}]},
        ),
        ("{k: [{name: a, v: 1}]}", "{k: !merge [!replace {name: a}]}", {"k": [{"name": "a"}]}),
    ],
)
def test_a_tag_says_how_a_layer_merges(low, high, result):
    assert layered(f"values: {low}", f"values: {high}")["values"] == result


def test_two_groups_add_to_one_shared_list_and_tags_take_references():
    found = resolved("""
        shared: {hosts: [a], env: [{name: X, value: 1}], more: [{name: X, value: 2}]}
        groups: {g: {shared: {hosts: !append [b]}}, h: {shared: {hosts: !append [c]}}}
        clusters: {a: {groups: [g, h]}}
        services:
          app:
            values: {hosts: << shared.hosts >>, env: << shared.env >>}
            overrides:
              a: {values: {hosts: !append << shared.hosts >>, env: !merge << shared.more >>}}
    """)
    wanted = {"hosts": list("abcabc"), "env": [{"name": "X", "value": 2}]}
    assert found["a"]["app"]["values"] == wanted


def test_tags_work_on_settings():
    low = "namespace: n, sync: {prune: false}, manifests: a.yaml"
    low += ", ignoreDrift: [{apiVersion: v1, kind: A}]"
    high = "namespace: !unset, sync: !replace {selfHeal: true}, manifests: !replace [b.yaml]"
    high += ", ignoreDrift: !append [{apiVersion: v1, kind: B}]"
    found = layered(low, high, {"a.yaml": config_map("a"), "b.yaml": config_map("b")})
    assert found["namespace"] == "p"
    assert found["sync"] == {"auto": True, "prune": True, "selfHeal": True}
    assert [each["metadata"]["name"] for each in found["manifests"]] == ["b"]
    assert [each["kind"] for each in found["ignoreDrift"]] == ["A", "B"]


def test_concat_takes_lists_with_live_values():
    found = resolved("""
        shared: {own: [<< live.name >>], all: [x]}
        clusters: {a: {selector: {matchLabels: {k: v}}}}
        services: {app: {values: {hosts: << shared.all | concat(shared.own) >>}}}
    """)
    assert found["a"]["app"]["values"] == {"hosts": ["x", "<< live.name >>"]}


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ("{k: !apend [1]}", "did you mean !append?"),
        ("{k: !append x}", "!append takes a list, not text"),
        ("{k: !merge {a: 1}}", "!merge takes a list, not a map"),
        ("{k: !replace [1]}", "!replace takes a map, not a list"),
        ("{k: !unset 1}", "!unset takes nothing, not a number"),
        ("{k: !file [a]}", "!file takes a path, not a list"),
        ("{k: !append << cluster.name >>}", "!append takes a list, not text"),
        ("{k: !replace << cluster.name >>}", "what follows !replace must be a map, not text"),
        ("{map: !append [1]}", "!append needs a list below it, and there is a map"),
        ("{k: !merge [{value: 1}]}", "this item of !merge has no name"),
        ("{k: !merge [x]}", "this item of !merge has no name"),
        ("{k: [!unset {name: a}]}", "!unset cannot stand here"),
        ("{k: !append [!unset]}", "!unset cannot stand here"),
        ("{!unset k: 1}", "a key cannot have !unset"),
        ("{<<: !replace {a: 1}}", "<<: cannot take !replace"),
    ],
)
def test_a_mistake_is_located(values, said):
    found = errors(
        f"services:\n  app:\n    overrides: {{a: {{values: {values}}}}}\n    values: {{map: {{}}}}"
    )
    assert found.startswith("gitopsmith.yaml:3:")
    assert said in found


@pytest.mark.parametrize(
    "body",
    [
        "clusters: {a: , b: !unset }",
        "clusters: !include c.yaml",
        "clusters: {a: {groups: !append []}}",
        "clusters: {a: {shared: !unset }}",
        "services: {app: !replace {}}",
        "services: {app: {only: !append [a]}}",
        "services: {app: {only: !unset }}",
        "services: {app: {overrides: {a: !replace {}}}}",
        "include: [!file c.yaml]",
    ],
)
def test_a_tag_where_no_layer_merges_is_never_passed_over(body):
    assert "cannot stand here" in errors(body, {"c.yaml": "{}"})


def test_manifests_and_included_data_have_no_layers():
    files = {"m.yaml": "{apiVersion: v1, kind: A, list: !append [1]}", "d.yaml": "a: !unset"}
    for setting in ("manifests: m.yaml", "values: !include d.yaml"):
        assert "is not supported here" in errors(f"services: {{app: {{{setting}}}}}", files)


def test_no_secret_is_quoted_from_a_file_with_tags():
    said = errors("shared: {a: !unset, password: Xk29dm3nfu8sLq, c: .inf, b: !unset}")
    assert "password: (hidden), c: .inf, b: !unset}" in said
