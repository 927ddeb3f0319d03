"""diff --manifests."""

import base64
import json

import pytest

from support import copy_case, edit, run, write
from support.preview import commit, data, spec, text

OBJECT = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {k: %s}}"
SECRET = """
    apiVersion: v1
    kind: Secret
    metadata: {name: db, labels: {team: {{ .Values.team | default "a" }} }}
    data:
      password: {{ .Values.password | default (randAlphaNum 20) | b64enc }}
    stringData:
      url: postgres://app:{{ .Values.login }}@db
"""
UNSTEADY = """
    {{- $ca := genCA "webhook" 1 }}
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: job-{{ randAlpha 12 | lower }}
    data:
      ca: {{ quote $ca.Cert }}
      at: {{ now | unixEpoch | quote }}
      size: {{ quote .Values.size }}
      config: |
        token = {{ uuidv4 }}
        port = {{ .Values.port }}
"""


def fields(root, *args):
    found = (field for each in data(root, "diff", *args) for field in each["fields"])
    return {field["key"]: (field["old"], field["new"]) for field in found}


def with_chart(root, template, *settings):
    """Commits the first settings of a service, and leaves the last in the work tree."""
    files = {"c/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}"}
    files["c/templates/a.yaml"] = template
    old, new = (f"defaults: {{chart: {{path: c}}, {each}}}" for each in settings)
    return spec(commit(spec(root, old, files)), new)


def test_manifests_compares_what_helm_renders(tmp_path):
    iot = commit(copy_case("iot", tmp_path))
    edit(iot / "gitopsmith.yaml", 'tag: "2.9"', 'tag: "3.0", unused: 1')
    edit(iot / "gitopsmith.yaml", "tag: 1.4.2", "tag: 1.4.2, unused: 1")
    found = data(iot, "diff", "--manifests")
    assert [(each["service"], each["cluster"]) for each in found] == [
        ("backend", "prod-eu"),
        ("backend", "prod-us"),
    ]
    key = 'objects["Deployment/backend"].spec.template.spec.containers.0.image'
    image = "ghcr.io/acme/backend"
    assert found[0]["fields"] == [{"key": key, "old": f"{image}:2.9", "new": f"{image}:3.0"}]


def test_manifests_renders_the_old_side_with_the_old_chart(tmp_path):
    files = {"c/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}"}
    files["c/templates/c.yaml"] = OBJECT % ("c", "old")
    root = commit(spec(tmp_path, "defaults: {chart: {path: c}}", files))
    write(root, {"c/templates/c.yaml": OBJECT % ("c", "new")})
    spec(root, "defaults: {chart: {path: c}, protect: true}")
    assert fields(root, "--manifests") == {
        "protect": (False, True),
        'objects["ConfigMap/c"].data.k': ("old", "new"),
    }
    spec(root, "defaults: {chart: {path: c}}\nservices: {}")
    [(key, (old, new))] = fields(root, "--manifests").items()
    assert (key, old["data"], new) == ('objects["ConfigMap/c"]', {"k": "old"}, None)


def test_a_secrets_key_is_said_to_change_and_its_value_is_not(tmp_path):
    values = "values: {password: hunter%s, login: sesame%s, team: %s}"
    root = with_chart(tmp_path, SECRET, values % (1, 1, "a"), values % (2, 2, "b"))
    assert fields(root, "--manifests") == {
        'objects["Secret/db"].metadata.labels.team': ("a", "b"),
        'objects["Secret/db"].data.password': ("(hidden)", "(hidden)"),
        'objects["Secret/db"].stringData.url': ("(hidden)", "(hidden)"),
    }


@pytest.mark.parametrize("form", ["text", "markdown", "json"])
@pytest.mark.parametrize("step", [1, -1], ids=["added", "removed"])
def test_a_secret_that_comes_or_goes_shows_only_its_keys(tmp_path, form, step):
    settings = ["enabled: false", "values: {password: hunter2, login: sesame}"][::step]
    shown = text(with_chart(tmp_path, SECRET, *settings), "diff", "--manifests", "--format", form)
    assert "password" in shown and "url" in shown
    assert "sesame" not in shown and base64.b64encode(b"hunter2").decode() not in shown


@pytest.mark.parametrize("flags", [[], ["--manifests"]])
def test_a_secret_among_the_manifests_is_hidden_too(tmp_path, flags):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}
    files = {"s.json": json.dumps(secret | {"stringData": {"a": "one"}})}
    commit(spec(tmp_path, "defaults: {manifests: s.json}", files))
    write(tmp_path, {"s.json": json.dumps(secret | {"stringData": {"a": "two", "b": "new"}})})
    assert fields(tmp_path, *flags) == {
        'manifests["Secret/s"].stringData.a': ("(hidden)", "(hidden)"),
        'manifests["Secret/s"].stringData.b': (None, "(hidden)"),
    }


def test_what_differs_on_each_render_is_named_and_not_compared(tmp_path):
    root = with_chart(tmp_path, UNSTEADY, *(f"values: {{size: {n}, port: {n}}}" for n in (1, 2)))
    result = run("diff", "-f", root, "--manifests", "--format", "json")
    [change] = json.loads(result.stdout)
    data_key = 'objects["ConfigMap/(random)"].data'
    assert [tuple(each.values()) for each in change["fields"]] == [
        (f"{data_key}.size", "1", "2"),
        (f"{data_key}.config", "(random)\nport = 1\n", "(random)\nport = 2\n"),
    ]
    assert "differs on each render" in result.stderr
    assert f"{data_key}.ca, {data_key}.at" in result.stderr


def test_a_random_password_changes_only_once_it_is_set(tmp_path):
    root = with_chart(tmp_path, SECRET, "values: {}", "values: {team: b}")
    assert list(fields(root, "--manifests")) == ['objects["Secret/db"].metadata.labels.team']
    spec(root, "defaults: {chart: {path: c}, values: {password: x}}")
    assert list(fields(root, "--manifests")) == ['objects["Secret/db"].data.password']


def test_a_value_that_changes_no_object_here_gets_a_warning(tmp_path):
    gated = '{{ if and .Values.watch (.Capabilities.APIVersions.Has "a.b/v1") }}%s{{ end }}'
    root = with_chart(tmp_path, gated % (OBJECT % ("c", "v")), "", "values: {watch: true}")
    shown = text(root, "diff", "--manifests", "--format", "markdown")
    assert "No rendered object changes" in shown
    assert "nothing that they render does\n  in service app, on a" in shown


def test_an_object_that_moves_to_another_part_is_a_change(tmp_path):
    files = {f"{name}.yaml": OBJECT % (name, "v") for name in "abc"}
    body = "defaults: {manifestsBefore: [a.yaml%s], manifests: [c.yaml%s]}"
    root = spec(commit(spec(tmp_path, body % (", b.yaml", ""), files)), body % ("", ", b.yaml"))
    keys = ['manifestsBefore["ConfigMap/b"]', 'manifests["ConfigMap/b"]']
    assert list(fields(root, "--manifests")) == keys
