"""No file is skipped, changed or shipped broken without a word."""

import json

import pytest

from support import run, tree, write
from support.preview import refusal, spec
from support.specs import complaints, errors, resolved, warnings

CHART = {"c/Chart.yaml": "apiVersion: v2\nname: c\nversion: 1.0.0\n"}
LOCAL_CHART = "services: {app: {chart: {path: c}}}"
CONFLICT = "<<<<<<< HEAD\none\n=======\ntwo\n>>>>>>> other\n"
CONFIG_MAP = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("body", "path"),
    [
        (LOCAL_CHART, "c/templates/a.yaml"),
        (LOCAL_CHART, "c/files/nginx.conf"),
        ("services: {app: {kustomize: k}}", "k/patch.yaml"),
        ("services: {app: {valuesFiles: [v.yaml]}}", "v.yaml"),
        ("include: [more.yaml]", "more.yaml"),
    ],
)
def test_conflict_markers_are_refused_also_where_yaml_takes_them_for_text(body, path, newline):
    text = f'x-a: "\n{CONFLICT}"'.replace("\n", newline)
    found = errors(body, CHART | {"k/kustomization.yaml": "", path: text})
    assert f"{path}:2:1: error: this file has conflict markers" in found


@pytest.mark.parametrize(
    "text", ["Options\n=======\n", "Options\n=======\n>>>>>>> quoted\n<<<<<<< a", f"\0\n{CONFLICT}"]
)
def test_an_underline_is_no_conflict(text):
    assert not warnings(LOCAL_CHART, CHART | {"c/README.md": text})


def test_only_text_loses_its_carriage_returns(tmp_path):
    files = {"c/a.der": b"\x30\x82\r\n\xff", "c/a.txt": "é\r\n".encode()}
    run("generate", "-f", spec(tmp_path, LOCAL_CHART, CHART | files), "--engine", "argocd")
    carried = tree(tmp_path / "deploy/sources/c")
    assert (carried["a.der"], carried["a.txt"]) == (files["c/a.der"], "é\n".encode())
    write(tmp_path, {"c/a.der": b"\x30\x82\n\xff"})
    run("generate", "-f", tmp_path, "--engine", "argocd", "--check", code=1)


@pytest.mark.parametrize(
    ("body", "link"),
    [
        ("services: {app: {manifests: m}}", "m/b.yaml"),
        ("services: {app: {manifests: m}}", "m/folder"),
        (LOCAL_CHART, "c/values.yaml"),
        ("services: {app: {valuesFiles: [{path: m/b.yaml, optional: true}]}}", "m/b.yaml"),
        ("include: [c/*.json]", "c/b.json"),
    ],
)
def test_a_dangling_symlink_is_refused_unless_it_is_meant(tmp_path, body, link):
    root = spec(tmp_path, body, CHART | {"m/a.yaml": CONFIG_MAP % "a"})
    (root / link).symlink_to("gone")
    assert f"error: {link} is a dangling symlink" in refusal(root, "generate")
    run("show", "-f", spec(root, f"{body}  # gitopsmith: allow-dangling-link"))


def test_a_named_dangling_symlink_is_refused_as_one(tmp_path):
    (tmp_path / "v.yaml").symlink_to("gone")
    root = spec(tmp_path, "services: {app: {valuesFiles: [v.yaml]}}")
    assert "it is a dangling symlink" in refusal(root, "show")


def test_the_link_by_which_emacs_marks_an_open_file_does_not_warn(tmp_path):
    (spec(tmp_path, LOCAL_CHART, CHART) / "c/.#Chart.yaml").symlink_to("user@host.1")
    assert "warning" not in run("show", "-f", tmp_path).stderr


@pytest.mark.parametrize(
    ("asked", "found"),
    [("env/a/extra", "env/A/extra"), ("env/a/extra", "Env/a/extra"), ("a/m.yaml", "A/m.yml")],
)
def test_an_optional_path_through_a_folder_in_another_case_is_refused(asked, found):
    body = f"services: {{app: {{manifests: [{{path: {asked}, optional: true}}]}}}}"
    file = found if found.endswith(".yml") else f"{found}/m.yaml"
    said = errors(body, {file: CONFIG_MAP % "a", "env/b/m.yaml": ""})
    assert f"{found} is not read: this asks for {asked}" in said


@pytest.mark.parametrize("name", ["app", "'<< service.name >>'", "app, namespace: p"])
def test_an_object_in_two_files_of_a_folder_is_refused(name):
    files = {"m/a.yaml": CONFIG_MAP % "app, labels: {a: b}", "m/b.yaml": CONFIG_MAP % name}
    said = complaints("services: {app: {manifests: m}}", files)
    assert said.startswith("m/b.yaml:1:")
    assert "replaces the one on line 1 of m/a.yaml" in said


def test_a_later_entry_is_meant_to_replace_an_object():
    files = {"m/a.yaml": CONFIG_MAP % "a", "n/a.yaml": CONFIG_MAP % "a"}
    assert not warnings("services: {app: {manifests: [m, n, m]}}", files)


def test_include_does_not_read_what_is_generated(tmp_path):
    root = spec(tmp_path, "include: ['**/*.yaml']", {"teams/b.yaml": "services: {b: }"})
    run("generate", "-f", root, "-o", root / "out")
    run("generate", "-f", root)
    run("generate", "-f", root, "--check")
    (root / "deploy/.gitopsmith.lock").unlink()
    shown = json.loads(run("show", "-f", root, "--format", "json").stdout)
    assert set(shown["a"]) == {"app", "b"}


@pytest.mark.parametrize("paths", ["[m.yaml]", "[{path: m.yaml}]"])
def test_one_anchor_may_list_both_values_and_manifests(paths):
    body = "services: {app: {valuesFiles: %s, manifests: %s}}"
    files = {"m.yaml": CONFIG_MAP % "a"}
    assert resolved(body % (f"&f {paths}", "*f"), files) == resolved(body % (paths, paths), files)
