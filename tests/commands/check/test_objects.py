"""The rules on rendered objects. test_against_api_server.py has the verdicts on single ones."""

import json

import pytest

from support import run
from support.checking import brief, chart, config_map, crd, findings, messages, spec

WIDGET = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}"
BUDGET = "{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: a}}"
DEPLOYMENT = """
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: {{ .Release.Name }}
    spec:
      selector: {matchLabels: {app: a}}
      template:
        metadata: {labels: {app: a}}
        spec:
          volumes: {{ toJson .Values.volumes }}
          containers:
            - name: app
              image: app:1
              env: {{ toJson .Values.env }}
              resources: {{ toJson .Values.resources }}
"""
ARGOCD = "--engine=argocd"


def test_a_bad_field_leads_back_to_the_manifest_or_the_value(root):
    body = """
        services:
          app:
            chart: {path: chart}
            manifests: service.yaml
            values:
              resources:
                limts:
                  cpu: 1
                requests: {memory: 1GB}
    """
    service = "apiVersion: v1\nkind: Service\nmetadata: {name: a}\nspec:\n  prots:\n    - port: 1\n"
    found = findings(spec(root, body, chart(DEPLOYMENT) | {"service.yaml": service}))
    resources = "Deployment app: spec.template.spec.containers.0.resources"
    assert [(x["file"], x["line"], x["message"]) for x in found] == [
        ("gitopsmith.yaml", 7, f"{resources}.limts is not a field: did you mean limits?"),
        (
            "gitopsmith.yaml",
            9,
            f"{resources}.requests.memory must be a quantity, such as 500m or 1Gi",
        ),
        ("service.yaml", 5, "Service a: spec.prots is not a field: did you mean ports?"),
    ]


def test_each_cluster_is_held_to_its_own_version(root):
    body = """
        groups: {old: {kubernetes: 1.20}}
        clusters:
          a: {groups: [old]}
          b: {groups: [old], kubernetes: v1.25.3}
          c:
        services: {app: {manifests: a.yaml}}
    """
    root = spec(root, body, {"a.yaml": BUDGET})
    (found,) = findings(root)
    assert found["clusters"] == ["b", "c"]
    assert found["message"].endswith("policy/v1beta1 was removed in Kubernetes 1.25")
    assert findings(root, "--kube-version=1.24") == []
    said = run("check", "-f", root, code=1).stderr
    assert "1.20 is checked with the schemas of 1.25" in said
    assert "is assumed\n  on c" in said


def test_charts_see_the_version_and_the_kinds_of_their_cluster(root, each_helm):
    tests = ("policy/v1/PodDisruptionBudget", "example.com/v1")
    template = "".join(
        f'{{{{ if not (.Capabilities.APIVersions.Has "{x}") }}}}{{{{ fail "{x}" }}}}{{{{ end }}}}'
        for x in tests
    )
    files = chart(template + config_map("minor: '{{ .Capabilities.KubeVersion.Minor }}'"))
    body = """
        clusters: {a: {kubernetes: "1.30"}, b: }
        services:
          app: {chart: {path: chart}}
          operator: {only: [a], manifests: crd.json}
    """
    (found,) = findings(spec(root, body, files | {"crd.json": crd()}))
    assert (found["rule"], found["clusters"]) == ("render-failed", ["b"])
    assert findings(spec(root, body, None, "check: {provided: [example.com]}")) == []
    apis = f"--api-versions={','.join(tests)}"
    assert 'minor: "30"' in run("render", "app", "-f", root, "--cluster=a", apis).stdout


@pytest.mark.parametrize(
    ("services", "project", "wanted"),
    [
        ("{}", "", "unknown-kind"),
        ("{}", "check: {provided: ['*.com']}", ""),
        ("{}", "check: {schemas: [crds/]}", ""),
        ("{op: {manifests: crds, only: []}}", "", "unknown-kind"),
        ("{op: {manifests: crds}}", "", "crd-order"),
        ("{op: {manifests: crds}, first: {manifests: b.yaml, dependsOn: [op]}}", "", ""),
    ],
)
def test_a_kind_needs_a_crd_that_comes_first(root, services, project, wanted):
    app = "app: {manifests: a.yaml, dependsOn: [{name: first, optional: true}]}"
    first = "" if "first" in services else "first: {manifests: b.yaml}, "
    others = f"{services[1:-1]}, " if services != "{}" else ""
    files = {"a.yaml": WIDGET, "b.yaml": config_map("a: b", "b"), "crds/a.json": crd()}
    root = spec(root, f"services: {{{others}{first}{app}}}", files, project)
    assert brief(root) == ([f"{wanted} a.yaml:1 app"] if wanted else [])


@pytest.mark.parametrize(
    ("folder", "engine", "wanted"),
    [("templates", "fleet", ["crd-order"]), ("templates", "argocd", []), ("crds", "fleet", [])],
)
def test_helm_cannot_install_a_kind_in_the_release_of_its_crd(
    root, each_helm, folder, engine, wanted
):
    files = chart(WIDGET) | {f"chart/{folder}/b.yaml": f"---\n{crd('Other')}\n---\n{crd()}"}
    root = spec(root, "services: {app: {chart: {path: chart}}}", files)
    assert [each["rule"] for each in findings(root, "--engine", engine)] == wanted


@pytest.mark.parametrize("entry", ["missing/", "a.yaml"])
def test_schemas_that_hold_no_crd_are_an_error(root, entry):
    project = f"check: {{schemas: [{entry}]}}"
    root = spec(root, "services: {app: {manifests: a.yaml}}", {"a.yaml": WIDGET}, project)
    assert entry.rstrip("/") in run("check", "-f", root, code=1).stderr


def test_a_crd_cannot_make_us_open_what_it_refers_to(root):
    (root.parent / "other.json").write_text('{"type": "string"}')
    schema = {"$ref": (root.parent / "other.json").as_uri(), "type": "integer"}
    files = {"a.yaml": WIDGET[:-1] + ", spec: 1}", "crd.json": crd(schema=schema)}
    root = spec(root, "services: {app: {manifests: a.yaml}}", files, "check: {schemas: [crd.json]}")
    assert findings(root) == []


def reading(key, optional=False, name="app-secrets", source="secretKeyRef"):
    reference = {"name": name, "key": key, "optional": optional}
    return {"env": [{"name": "A", "valueFrom": {source: reference}}]}


@pytest.mark.parametrize(
    ("values", "secrets", "is_missing"),
    [
        (reading("PASSWORD"), "", False),
        (reading("PASWORD"), "", True),
        (reading("PASWORD", optional=True), "", False),
        (reading("PASWORD", name="from-elsewhere"), "", False),
        (reading("other"), "spec: {dataFrom: [{extract: {key: a}}]}", False),
        (reading("url"), "spec: {target: {template: {data: {url: a}}}}", False),
        (reading("PASSWORD"), "spec: {target: {template: {data: {url: a}}}}", True),
        (reading("level", name="settings", source="configMapKeyRef"), "", False),
        (reading("levle", name="settings", source="configMapKeyRef"), "", True),
        (
            {
                "volumes": [
                    {
                        "name": "a",
                        "configMap": {"name": "settings", "items": [{"key": "x", "path": "x"}]},
                    }
                ]
            },
            "",
            True,
        ),
    ],
)
def test_a_pod_must_find_the_keys_that_it_reads(root, values, secrets, is_missing):
    body = f"""
        services:
          settings: {{manifests: a.yaml}}
          app:
            chart: {{path: chart}}
            values: {json.dumps(values)}
            secrets: {{store: s, keys: {{PASSWORD: a}}, {secrets}}}
    """
    files = chart(DEPLOYMENT) | {"a.yaml": config_map("level: a", "settings")}
    root = spec(root, body, files, "check: {provided: [external-secrets.io]}")
    assert brief(root) == (["missing-key gitopsmith.yaml:5 app"] if is_missing else [])


def test_two_releases_on_one_cluster_cannot_own_one_object(root):
    role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}}"
    body = """
        clusters: {a: {target: x}, b: {target: x}, c: }
        services:
          one: {only: [a, c], chart: {path: chart}, namespace: one}
          two: {only: [b], chart: {path: chart}, namespace: two}
    """
    root = spec(root, body, chart(f"{role}\n---\n{config_map('a: b', 'same')}"))
    (found,) = findings(root)
    assert (found["service"], found["clusters"]) == ("two", ["b"])
    assert found["message"] == "ClusterRole a is also rendered by one of a"
    assert brief(root, "one") == ["object-conflict gitopsmith.yaml:3 one"]


@pytest.mark.parametrize(
    ("engine", "settings", "is_refused"),
    [
        ("argocd", "", True),
        ("argocd", "sync: {serverSide: true}", False),
        ("argocd", "argocd: {syncPolicy: {syncOptions: [Replace=true]}}", False),
        ("fleet", "", False),
    ],
)
def test_a_large_object_needs_a_server_side_apply(root, engine, settings, is_refused):
    files = chart(config_map('a: {{ repeat 300000 "x" }}'))
    root = spec(root, f"services: {{app: {{chart: {{path: chart}}, {settings}}}}}", files)
    wanted = ["oversized-object gitopsmith.yaml:1 app"] if is_refused else []
    assert brief(root, "--engine", engine) == wanted


@pytest.mark.parametrize(
    ("expression", "settings", "is_unstable"),
    [
        (".Values.key | default (randAlpha 9)", "", True),
        ("now | unixEpoch", "", True),
        (".Values.key | default (randAlpha 9)", "values: {key: fixed}", False),
        ("randAlpha 9", "ignoreDrift: [{apiVersion: v1, kind: ConfigMap, paths: [/data]}]", False),
        ("randAlpha 9", "ignoreDrift: [{apiVersion: v1, kind: ConfigMap, paths: [/data/b]}]", True),
    ],
)
def test_on_argocd_a_chart_must_render_alike_each_time(root, expression, settings, is_unstable):
    files = chart(config_map(f"a: '{{{{ {expression} }}}}'"))
    root = spec(root, f"services: {{app: {{chart: {{path: chart}}, {settings}}}}}", files)
    wanted = "ConfigMap app differs on each render, in data.a, so it changes with each sync"
    for _ in ("cold", "from the cache"):
        assert messages(root, ARGOCD) == ([wanted] if is_unstable else [])
    assert findings(root) == []


def test_live_values_get_a_stand_in_that_is_valid(root):
    body = "clusters: {shops: {selector: {}}}\nservices: {app: {manifests: a.yaml}}"
    labels = '{a: "<< live.name >>", b: "<< live.labels.store >>"}'
    manifest = f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a, labels: {labels}}}}}"
    assert findings(spec(root, body, {"a.yaml": manifest})) == []


def test_a_bad_field_of_a_kustomization_is_found_in_its_file(root):
    files = {
        "k/kustomization.yaml": "namePrefix: my-\nresources: [a.yaml]",
        "k/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndta: {a: b}\n",
    }
    root = spec(root, "services: {app: {kustomize: k}}", files)
    assert brief(root) == ["invalid-object k/a.yaml:4 app"]


def test_a_service_that_fails_hides_no_unknown_kind(root):
    body = "services: {app: {manifests: a.yaml}, bad: {chart: {path: chart}}}"
    spec(root, body, chart('{{ fail "no" }}') | {"a.yaml": WIDGET})
    (found,) = findings(root, "--ignore=render-failed")
    assert (found["rule"], found["help"]) == (
        "unknown-kind",
        "its CRD may be in what does not render: bad",
    )


@pytest.mark.parametrize(("labels", "count"), [("{}", 1), ("{a.io/inject-ca: 'true'}", 0)])
def test_an_empty_config_map_lacks_every_key_unless_one_is_injected(root, labels, count):
    values = json.dumps(reading("a", name="empty", source="configMapKeyRef"))
    body = f"services: {{app: {{chart: {{path: chart}}, manifests: a.yaml, values: {values}}}}}"
    empty = f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: empty, labels: {labels}}}}}"
    assert len(findings(spec(root, body, chart(DEPLOYMENT) | {"a.yaml": empty}))) == count
