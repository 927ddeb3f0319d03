import json

import pytest

from gitopsmith import pipeline
from gitopsmith.analysis.data import deployment_data
from gitopsmith.analysis.trace.explain import Explainer
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import Problems
from gitopsmith.spec.references import KeyPath
from support import CASE_NAMES, CASES, run
from support.preview import data, refusal, spec, text

LAYERS = """
    shared: {port: 1, url: "tcp://h:<< shared.port >>"}
    groups:
      g: {shared: {port: 2}, defaults: {values: {url: group}}}
    clusters:
      a: {groups: [g], shared: {port: 3}}
    services:
      app:
        valuesFiles: [v.yaml]
        values: {url: << shared.nowhere >>}
        overrides:
          a: {values: {url: << shared.url >>}}
"""
OBJECT = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: %s}}"


def leaves(tree, path=()):
    if not tree or not isinstance(tree, dict | list):
        yield KeyPath(path), tree
        return
    for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield from leaves(item, (*path, str(key)))


def typed_on(root, origin):
    """What starts on an origin's line, read afresh from its file."""

    def walk(node):
        yield node
        if isinstance(node.data, dict | list):
            for child in node.data.values() if isinstance(node.data, dict) else node.data:
                yield from walk(child)

    documents = read_documents((root / origin["file"]).read_bytes(), "", Problems())
    return [node for each in documents for node in walk(each) if node.line == origin["line"]]


def explained(root, key, service="app"):
    return data(root, "explain", service, key, "--cluster", "a")


def brief(origins):
    return [(each["line"], each["value"]) for each in origins]


@pytest.mark.parametrize("case", [*CASE_NAMES, "selectors", "production"])
def test_every_leaf_has_the_value_of_show_and_a_line_that_defines_it(case):
    root, checked = CASES / case, 0
    estate = pipeline.resolve_file(root / "gitopsmith.yaml", Problems())
    for deployment in (each for here in estate.clusters.values() for each in here.values()):
        explainer = Explainer(estate, deployment)
        for key, shown in leaves(deployment_data(deployment)):
            found = explainer.explain(key).as_data()
            assert json.dumps(found["value"]) == json.dumps(shown), key
            first, *others = found["origins"]
            assert all(each["key"] for each in others), key
            if first["layer"] != "default" and key[0] != "externalSecret":
                nodes = typed_on(root, first)
                assert any(
                    node.plain() == shown or node.text == shown or "<<" in node.text
                    for node in nodes
                ), key
                checked += 1
    assert checked > 30


def test_references_are_followed_and_each_lists_what_it_overrode(tmp_path):
    found = explained(spec(tmp_path, LAYERS, {"v.yaml": "\n# a file\nurl: file"}), "values.url")
    assert found["value"] == "tcp://h:3"
    assert [(each["line"], each["layer"], each.get("key")) for each in found["origins"]] == [
        (11, "services.app.overrides.a", None),
        (1, "shared", "shared.url"),
        (5, "clusters.a.shared", "shared.port"),
    ]
    assert brief(found["origins"][2]["overridden"]) == [(3, 2), (1, 1)]
    assert brief(found["overridden"]) == [(9, "<< shared.nowhere >>"), (2, "file"), (3, "group")]
    assert found["overridden"][1]["file"] == "v.yaml"


@pytest.mark.parametrize(
    ("low", "middle", "high", "key", "lost"),
    [
        (
            "values: {m: {k: 1}}",
            "values: {m: null}",
            "values: {m: {k: 3}}",
            "values.m.k",
            [None, 1],
        ),
        ("values: {l: [1, 2]}", "values: {}", "values: {l: [3]}", "values.l[0]", [[1, 2]]),
        ("values: {m: {k: 1}}", "values: {m: {j: 2}}", "values: {}", "values.m", []),
        ("values: {k: 1}", "values: null", "values: {k: 3}", "values.k", [1]),
        ("sync: {auto: false}", "sync: null", "sync: {prune: no}", "sync.auto", [None, False]),
        ("sync: {timeout: 1}", "sync: {timeout: 2}", "protect: true", "sync.timeout", [1]),
        ("namespace: x", "namespace: z", "protect: true", "namespace", ["x"]),
        ("protect: true", "chart: {version: 2.0.0}", "protect: true", "chart.version", ["1.0.0"]),
        (
            "secrets: {store: s, keys: {k: old}}",
            "secrets: {keys: {k: new}}",
            "protect: true",
            "externalSecret.spec.data.0.remoteRef.key",
            ["old"],
        ),
        ("secrets: {store: s}", "secrets: {store: t}", "protect: true", "secrets.store", ["s"]),
        ("enabled: false", "enabled: true", "protect: true", "enabled", [False]),
    ],
)
def test_what_was_overridden_comes_highest_first(tmp_path, low, middle, high, key, lost):
    body = f"""
        groups: {{g: }}
        clusters: {{a: {{groups: [g]}}}}
        services:
          app:
            {low}
            overrides:
              g: {{{middle}}}
              a: {{{high}}}
    """
    assert [each["value"] for each in explained(spec(tmp_path, body), key)["overridden"]] == lost


def test_an_object_overrides_the_one_that_it_replaces(tmp_path):
    files = {"m/1.yaml": OBJECT % "old", "m/2.yaml": OBJECT % "new"}
    root = spec(tmp_path, "services: {app: {manifests: [m/1.yaml, m/2.yaml]}}", files)
    found = explained(root, 'manifests["ConfigMap/c"].data.k')
    assert found == explained(root, "manifests[0].data.k")
    assert (found["value"], found["origins"][0]["file"]) == ("new", "m/2.yaml")
    assert [(each["file"], each["value"]) for each in found["overridden"]] == [("m/1.yaml", "old")]


def test_a_leaf_of_a_referenced_map_is_followed_by_its_own_key(tmp_path):
    body = """
        shared:
          base: {x: true, z: true}
          copy: << shared.base >>
        services: {app: {values: {m: << shared.copy >>, j: << shared.base | to_json >>}}}
    """
    root = spec(tmp_path, body)
    for key, keys in [
        ("values.m.z", ["shared.copy.z", "shared.base.z"]),
        ("values.j", ["shared.base.x", "shared.base.z"]),
    ]:
        assert [each["key"] for each in explained(root, key)["origins"][1:]] == keys
    assert list(explained(root, "values.m")["leaves"]) == ["values.m.x", "values.m.z"]


def test_another_services_value_is_followed_through_that_services_layers(tmp_path):
    body = """
        services:
          db:
            values: {host: old}
            overrides: {a: {values: {host: << service.name >>}}}
          app: {values: {to: << services.db.values.host >>}}
    """
    _, host, name = explained(spec(tmp_path, body), "values.to")["origins"]
    assert brief(host["overridden"]) == [(3, "old")]
    assert (name["key"], name["value"]) == ("service.name", "db")


def test_a_default_says_that_nobody_set_it(tmp_path):
    root = spec(tmp_path, "")
    for key, value in {"sync.prune": True, "protect": False, "namespace": "p"}.items():
        found = explained(root, key)
        assert (found["value"], found["origins"][0]["layer"]) == (value, "default")


def test_a_namespace_label_leads_to_the_service_that_sets_it(tmp_path):
    body = "services:\n  app: {namespaceLabels: {x: one}}\n  db: {namespaceLabels: {z: two}}"
    [origin] = explained(spec(tmp_path, body), "namespaceLabels.z")["origins"]
    assert (origin["line"], origin["layer"]) == (3, "services.db")


def test_without_a_key_every_leaf_has_a_line():
    arguments = CASES / "iot", "explain", "emqx", "--cluster", "dev"
    lines, found = text(*arguments).splitlines(), data(*arguments)
    in_use = [
        key
        for key, each in found.items()
        if each["value"] or each["origins"][0]["layer"] != "default"
    ]
    assert [line.partition(": ")[0] for line in lines] == in_use
    assert "protect" in found.keys() - in_use
    assert found["values.service.mqtt"] == data(*arguments, "values.service.mqtt")


def test_a_live_value_is_a_placeholder():
    shown = text(CASES / "selectors", "explain", "probe", "values.store")
    assert shown.startswith('values.store: "<< live.labels.store >>"')
    assert "live.labels.store is filled in by the engine" in shown


def test_values_read_on_the_cluster_are_said_to_outrank():
    arguments = "explain", "-f", CASES / "production", "legacy", "--cluster", "prod"
    assert "legacy-tuning on the cluster outranks" in run(*arguments, "values.replicas").stderr
    assert "outranks" not in run(*arguments, "namespace").stderr


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ("values.imgae.tag", "did you mean values.image.tag?"),
        ("image.tag", "did you mean values.image.tag?"),
        ("values.tag", "did you mean values.image.tag?"),
        ("values.notes.a.b", 'did you mean values.notes["a.b"]?'),
        ("values.l.5", "values.l is a list of length 1"),
        ("values.gone.k", "values.gone is null"),
        ("values.zzz", "services.app (with v.yaml), defaults"),
        ("values..x", "is not a path"),
        ("shared.x", "write: gitopsmith explain shared.x"),
    ],
)
def test_a_key_that_is_not_set_gets_the_layers_and_the_nearest_key(tmp_path, key, said):
    values = "{image: {tag: x}, notes: {a.b: 1}, l: [1], gone: null}"
    root = spec(tmp_path, "services: {app: {valuesFiles: [v.yaml]}}", {"v.yaml": values})
    assert said in refusal(root, "explain", "app", key)


def test_a_key_that_is_not_set_points_at_a_local_charts_default():
    said = refusal(CASES / "iot", "explain", "backend", "values.port", "--cluster", "dev")
    assert "charts/app/values.yaml:2" in said


def test_a_service_on_several_clusters_needs_one_named():
    assert "--cluster" in refusal(CASES / "iot", "explain", "emqx", code=2)


def test_a_shared_value_lists_every_user():
    users = data(CASES / "iot", "explain", "shared.mqtt.port")["users"]
    everywhere = ["traefik", "emqx", "telegraf", "backend"]
    assert {cluster: list(services) for cluster, services in users.items()} == {
        "dev": [*everywhere, "embedded"],
        "prod-eu": everywhere,
        "prod-us": everywhere,
    }


@pytest.mark.parametrize(
    ("service", "keys"),
    [
        ("values: {v: << shared.m.k >>, w: << shared.m.other >>}", ["values.v"]),
        ("values: {v: << shared.m >>}", ["values.v.k"]),
        ("values: {v: << shared.copy >>}", ["values.v.k"]),
        ("values: {v: << shared.m | to_json >>}", ["values.v"]),
        ("values: {v: << shared.m.k >>}, overrides: {a: {values: {v: 1}}}", None),
        ("values: {<< shared.text >>: 1}, overrides: {a: {values: {v: 1}}}", ["values"]),
        ("valuesFiles: [<< shared.m.k >>.yaml]", ["valuesFiles"]),
        ("valuesFiles: [keyed.yaml]", ["values"]),
        ("namespace: << shared.text >>", ["namespace"]),
        ("manifests: m.yaml", ['manifests["ConfigMap/c"].data.k']),
        ("secrets: {store: s, keys: {k: << shared.m.k >>}}", ["secrets.keys.k"]),
        (
            "release: << shared.text >>, secrets: {store: s, keys: {k: v}}",
            ["release", "externalSecret.metadata.name"],
        ),
    ],
)
def test_a_use_counts_however_it_is_reached(tmp_path, service, keys):
    body = f"""
        shared:
          m: {{k: one, other: one}}
          copy: << shared.m >>
          text: x-<< shared.m.k >>
        services: {{app: {{{service}}}}}
    """
    files = {
        "one.yaml": "v: 1",
        "keyed.yaml": "<< shared.m.k >>: 1",
        "m.yaml": OBJECT % "<< shared.m.k >>",
    }
    users = data(spec(tmp_path, body, files), "explain", "shared.m.k")["users"]
    assert users == ({"a": {"app": keys}} if keys else {})


def test_a_service_that_a_shared_value_switches_off_is_one_of_its_users(tmp_path):
    root = spec(
        tmp_path, "shared: {wanted: false}\nservices: {app: {enabled: << shared.wanted >>}}"
    )
    assert data(root, "explain", "shared.wanted")["users"] == {"a": {"app": ["enabled"]}}


def test_an_undefined_shared_value_has_users_where_a_default_stands_in(tmp_path):
    root = spec(tmp_path, "services: {app: {values: {v: << shared.k | default(1) >>}}}")
    found = data(root, "explain", "shared.k")
    assert found == {"definitions": [], "users": {"a": {"app": ["values.v"]}}}


def test_an_unknown_shared_value_gets_the_nearest_one():
    said = refusal(CASES / "iot", "explain", "shared.mqtt.prot")
    assert "did you mean shared.mqtt.port?" in said


def test_shared_alone_stands_for_every_shared_value_unless_a_service_has_that_name(tmp_path):
    body = "shared: {k: 1}\nservices: {%s: {values: {v: << shared.k >>}}}"
    found = data(spec(tmp_path, body % "app"), "explain", "shared")
    assert found["users"] == {"a": {"app": ["values.v"]}}
    assert data(spec(tmp_path, body % "shared"), "explain", "shared", "values.v")["value"] == 1


@pytest.mark.parametrize("typed", ["app.values.v", "services.app.values.v"])
def test_a_service_and_a_key_in_one_word_get_the_right_spelling(tmp_path, typed):
    assert "gitopsmith explain app values.v" in refusal(spec(tmp_path, ""), "explain", typed)
