import pytest

import gitopsmith
from support import CASE_NAMES, CASES, expected
from support.deployed import exactly, shown
from support.random_specs import random_spec
from support.specs import complaints, errors, resolved


def assert_contains(found, wanted):
    assert {c: list(found[c]) for c in found} == {c: list(wanted[c]) for c in wanted}
    for cluster, services in wanted.items():
        for name, service in services.items():
            assert exactly({key: found[cluster][name][key] for key in service}) == exactly(service)


@pytest.mark.parametrize("name", CASE_NAMES)
def test_show_agrees_with_each_case(name):
    assert_contains(shown(CASES / name), expected(name))


@pytest.mark.filterwarnings("ignore:.*neither engine can deploy")
@pytest.mark.parametrize("seed", range(60))
def test_random_specs_resolve_as_the_manual_says(seed, tmp_path):
    wanted = random_spec(seed, tmp_path)
    assert_contains(gitopsmith.show(tmp_path), wanted)


def stack(low, high, files=None):
    """The service `app`, with one layer of settings below and one above."""
    spec = f"defaults: {low}\nservices: {{app: {high}}}\nshared: {{chart: {{path: c}}}}"
    return resolved(spec, {"c/Chart.yaml": "name: c", **(files or {})})["a"]["app"]


REPO = {"repo": "https://c.example.com", "name": "app", "version": "1"}
GIT = {"git": "https://g.example.com/c.git", "path": "sub", "ref": "v1"}
THING = "{apiVersion: v1, kind: Thing, metadata: {name: %s}, v: %s}"


@pytest.mark.parametrize(
    ("low", "high", "chart"),
    [
        (REPO, {"version": "2"}, REPO | {"version": "2"}),
        (GIT, {"ref": "v2"}, GIT | {"ref": "v2"}),
        (REPO, GIT, GIT),
        (GIT, {"path": "c"}, {"path": "c"}),
        ({"path": "c"}, REPO, REPO),
        (REPO, "<< shared.chart | typed >>", {"path": "c"}),
    ],
)
def test_a_chart_merges_unless_it_has_another_form(low, high, chart):
    assert stack({"chart": low}, {"chart": high})["chart"] == chart


def test_null_resets_a_setting_and_an_empty_key_adds_nothing():
    low = (
        "{chart: {path: c}, namespace: low, sync: {auto: false}, values: {a: 1}, manifests: m.yaml}"
    )
    files = {"m.yaml": THING % ("x", 1)}
    found = stack(
        low, "{namespace: null, sync: {auto: null}, values: null, manifests: null}", files
    )
    assert (found["namespace"], found["sync"]["auto"]) == ("p", True)
    assert (found["values"], found["manifests"]) == ({}, [])
    assert stack(low, "{values: }", files)["values"] == {"a": 1}
    assert stack(low, "{chart: null}", files)["chart"] is None


def test_a_map_then_null_then_a_map_leaves_the_last():
    low, high = "{chart: {path: c}, values: {m: {a: 1}}}", "{valuesFiles: [f], values: {m: {b: 2}}}"
    assert stack(low, high, {"f": "m: null"})["values"] == {"m": {"b": 2}}


def test_a_later_object_replaces_its_namesake_in_place():
    files = {
        "low/b.yaml": f"{THING % ('b', 1)}\n---\n{THING % ('c', 1)}",
        "low/a/deep.json": '{"apiVersion":"v1","kind":"Thing","metadata":{"name":"a"},"v":1}',
        "low/fleet.yaml": "helm: {}",
        "low/README.md": "notes",
        "high.yaml": THING % ("b, namespace: p", 2),
    }
    found = stack(
        "{manifests: low}", "{manifests: [high.yaml, {path: no.yaml, optional: true}]}", files
    )
    assert [(each["metadata"]["name"], each["v"]) for each in found["manifests"]] == [
        ("a", 1),
        ("b", 2),
        ("c", 1),
    ]


def test_secrets_become_an_external_secret():
    secrets = "{keys: {a: 007, b: {key: db, property: pw}, c: null}, spec: {refreshInterval: 5m}}"
    found = stack(
        "{secrets: {store: vault, keys: {c: gone}}}", f"{{release: r, secrets: {secrets}}}"
    )
    assert found["externalSecret"] == {
        "apiVersion": "external-secrets.io/v1",
        "kind": "ExternalSecret",
        "metadata": {"name": "r-secrets"},
        "spec": {
            "secretStoreRef": {"kind": "ClusterSecretStore", "name": "vault"},
            "target": {"name": "r-secrets"},
            "data": [
                {"secretKey": "a", "remoteRef": {"key": "007"}},
                {"secretKey": "b", "remoteRef": {"key": "db", "property": "pw"}},
            ],
            "refreshInterval": "5m",
        },
    }


def test_a_disabled_service_needs_none_of_its_references():
    found = resolved("""
        clusters: {a: {shared: {on-here: true, v: 2}}, b: {shared: {on-here: false}}}
        services: {app: {enabled: << shared.on-here >>, chart: {version: << shared.v >>}}}
    """)
    assert (found["a"]["app"]["chart"]["version"], found["b"]) == ("2", {})


@pytest.mark.parametrize(
    ("services", "message"),
    [
        ("{app: {dependsOn: [dbb]}, db: }", "did you mean db?"),
        ("{app: {dependsOn: [db]}, db: {only: []}}", "db is not deployed wherever this service is"),
        ("{x: {dependsOn: [z]}, z: {dependsOn: [x]}}", "cycle: x -> z -> x"),
        ("{x: {dependsOn: [x]}}", "cycle: x -> x"),
        ("{x: {release: r}, z: {release: r}}", "the release r in the namespace p is taken by x"),
        ("{x: {namespaceLabels: {k: a}}, z: {namespaceLabels: {k: b}}}", "sets k to 'a'"),
        ("{app: {chart: null}}", "there is nothing to deploy"),
        ("{app: {chart: {version: null}}}", "this chart needs version"),
        ("{app: {chart: {ref: v1}}}", "a chart with `repo` has no ref"),
        ("{app: {secrets: {keys: {a: b}}}}", "these secrets have no store"),
        ("{app: {valuesFiles: [valeus.yaml]}}", "did you mean values.yaml?"),
        ("{app: {valuesFiles: [../x.yaml]}}", "outside the repo"),
        ("{app: {manifests: deploy/x.yaml}}", "overlaps the generated folder"),
        ("{app: {manifests: values.yaml}}", "this is not a Kubernetes object"),
        ("{app: {values: << project.name >>}}", "values must be a map, not text"),
    ],
)
def test_checks_across_settings_and_services(services, message):
    assert message in errors(f"services: {services}", {"values.yaml": "a: 1"})


def test_entries_that_share_a_target_cannot_share_a_release():
    assert "which has the same target" in errors("clusters: {a: {target: t}, b: {target: t}}")


def test_values_without_a_chart_are_refused_unless_they_are_only_inherited():
    files = {"m.yaml": THING % ("x", 1)}
    own = "services: {app: {chart: null, manifests: m.yaml, values: {a: 1}}}"
    assert "`values` has no effect without a chart" in complaints(own, files)
    assert not complaints("defaults: {values: {a: 1}}\nservices: {app: {manifests: m.yaml}}", files)


def test_an_object_that_two_releases_on_a_cluster_hold_is_refused():
    entries = "clusters: {a: {target: t}, b: {target: t}}\n"
    spec = entries + "services: {app: {namespace: << cluster.name >>, manifests: m.yaml}}"
    files = {"m.yaml": THING % ("x", 1)}
    assert not complaints(spec, files)
    issuer = {"m.yaml": files["m.yaml"].replace("Thing", "ClusterIssuer")}
    assert "app of a deploys the ClusterIssuer x too" in complaints(spec, issuer)
    secrets = "{secrets: {name: s, store: s, keys: {k: v}}}"
    both = f"services: {{one: {secrets}, two: {secrets}}}"
    assert "one deploys the ExternalSecret s too" in complaints(both)


def test_a_mistyped_shared_override_is_refused():
    found = complaints("""
        shared: {domain: a, domains: [], mqtt: {port: 1}, whole: {port: 1}}
        clusters:
          a: {shared: {domian: b, domains: [], spare: 1, mqtt: {prot: 2}, whole: {prot: 2}}}
        services:
          app: {values: {a: << shared.domain >>:<< shared.mqtt.port >>, b: << shared.whole >>}}
    """)
    unused = [line.split()[-1] for line in found.splitlines() if "nothing uses" in line]
    assert unused == ["shared.domian", "shared.mqtt.prot"]
    assert "did you mean domain?" in found


def test_overrides_that_are_indented_into_values_are_refused():
    assert "overrides nothing" in complaints("services: {app: {values: {overrides: {a: {x: 1}}}}}")
    assert not complaints("services: {app: {values: {overrides: {tenant: {x: 1}}}}}")
