"""Specs that are valid, and yet do not do what their author meant."""

import pytest

from support.specs import complaints, errors, resolved, warnings

CONFIG_MAP = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {a: %s}}"
POD = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {template: %s}}"


def with_value(value, shared="{replicas: 3}"):
    return complaints(f"shared: {shared}\nservices: {{app: {{values: {{a: '{value}'}}}}}}")


def test_a_default_that_hides_a_typo_is_refused():
    found = with_value("<< shared.replica | default(1) >>")
    assert "shared.replica is defined nowhere" in found
    assert "did you mean replicas?" in found
    assert "did you mean port?" in with_value("<< shared.a.prt | default(1) >>", "{a: {port: 1}}")
    assert "did you mean app?" in with_value("<< services.apps.release | default(1) >>")


@pytest.mark.parametrize(
    ("value", "shared"),
    [
        ("<< shared.replicas | default(1) >>", "{replicas: 3}"),
        ("<< shared.region | default(1) >>", "{replicas: 3}"),
        ("<< shared.replicas2 | default(shared.replicas) >>", "{replicas: 3}"),
        ("<< shared.a.port | default(1) >>", "{a: << shared.b >>, b: {port: 1}}"),
        ("<< shared.a[3] | default(1) >>", "{a: [1]}"),
    ],
)
def test_a_default_that_is_meant_does_not(value, shared):
    assert not with_value(value, shared)


def test_a_default_for_what_only_some_clusters_define_does_not_warn():
    assert not warnings("""
        shared: {replicas: 3}
        clusters: {a: , b: {shared: {replica: 2}}}
        services: {app: {values: {a: << shared.replica | default(1) >>}}}
    """)


def test_a_dotted_key_that_means_a_nested_one_is_refused():
    spec = "services: {app: {values: {image: {tag: a}}, overrides: {a: {values: {%s: b}}}}}"
    assert "image.tag is one key here" in complaints(spec % "image.tag")
    assert not complaints(spec % "image.ini")


def test_enabling_a_service_where_it_is_left_out_is_refused():
    spec = """
        groups: {g: }
        clusters: {a: {groups: [g]}, b: {groups: [g]}}
        services: {app: {only: [a], overrides: {%s: {enabled: true}}}}
    """
    assert "leaves app out of b all the same" in complaints(spec % "b")
    assert not complaints(spec % "g")


def test_an_only_with_its_entries_commented_out_is_refused():
    assert "`only` is empty" in errors("services:\n  app:\n    only:\n      # - a")
    assert resolved("services: {app: {only: []}}") == {"a": {}}
    assert "app" in resolved("services: {app: {only: null}}")["a"]


@pytest.mark.parametrize("name", ["env/a.yml", "env/A.yaml"])
def test_an_optional_file_in_another_spelling_is_refused(name):
    spec = "services: {app: {valuesFiles: [{path: env/<< cluster.name >>.yaml, optional: true}]}}"
    assert f"{name} is not read: this asks for env/a.yaml" in errors(spec, {name: "x: 1"})
    assert not warnings(f"{spec}  # gitopsmith: allow-absent-path", {name: "x: 1"})
    assert not warnings(spec, {"env/b.yaml": "x: 1"})
    assert not warnings(spec)
    assert not warnings(spec.replace("[", f"[./{name}, "), {name: "x: 1"})


def test_an_object_twice_in_one_file_is_refused():
    spec, first = "services: {app: {manifests: m}}", CONFIG_MAP % ("a", "x")
    copy = CONFIG_MAP % ("a", "other")
    assert "replaces the one on line 1" in complaints(spec, {"m/a.yaml": f"{first}\n---\n{copy}"})
    assert not complaints(spec, {"m/a.yaml": f"{first}\n---\n{first}"})
    assert not complaints(spec, {"m/a.yaml": f"{first}\n---\n{CONFIG_MAP % ('b', 'x')}"})


@pytest.mark.parametrize(
    ("manifest", "field"),
    [
        (CONFIG_MAP % ("a", "%s"), "data"),
        (POD % "{metadata: {annotations: {prometheus.io/port: %s}}}", "annotations"),
        (POD % "{spec: {containers: [{env: [{name: PORT, value: %s}]}]}}", "env"),
        (POD % "{spec: {initContainers: [{args: [--port, %s], ports: [{port: 1}]}]}}", "args"),
    ],
)
def test_a_number_where_kubernetes_takes_text_is_refused(manifest, field):
    def about(value):
        spec = "shared: {port: 80}\nservices: {app: {manifests: m.yaml}}"
        return complaints(spec, {"m.yaml": manifest % value})

    assert f"takes only text in {field}, and this is a number" in about("<< shared.port >>")
    assert not about('"<< shared.port >>"')


def test_an_object_that_helm_would_leave_out_is_refused():
    def with_hook(hook):
        manifest = CONFIG_MAP % (f"a, annotations: {{helm.sh/hook: '{hook}'}}", "x")
        return "services: {app: {manifests: m.yaml}}", {"m.yaml": manifest}

    assert "does not know the hook 'crd-install'" in errors(*with_hook("crd-install"))
    assert not warnings(*with_hook("Pre-Install, post-upgrade"))


def test_an_error_quotes_its_own_line_after_an_odd_line_break():
    found = errors("x-a: 'a\u2028  b'\nservices: {app: {protect: 7}}")
    assert "| services: {app: {protect: 7}}" in found


def test_a_chart_name_with_a_repo_alias_is_refused():
    assert "write redis, without" in errors("services: {app: {chart: {name: bitnami/redis}}}")
    chart = "{repo: 'oci://r.example.com', name: charts/redis, version: 1.0.0}"
    assert resolved(f"services: {{app: {{chart: {chart}}}}}")["a"]["app"]["chart"]


def test_a_quoted_flag_is_told_to_lose_its_quotes():
    assert "help: remove the quotes" in errors("services: {app: {protect: 'true'}}")
