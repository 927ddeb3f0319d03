import subprocess

import pytest

from support import run, tree, write
from support.specs import errors, warnings

SPEC = """
version: 1
project: {name: p, repo: "https://git.example.com/p.git"}
clusters: {a: }
services: {app: {chart: {path: charts/app}}}
"""
CHART = "apiVersion: v2\nname: %s\nversion: 1.0.0\n"


def test_a_chart_is_carried_with_its_local_dependencies_and_without_clutter(tmp_path):
    needs = "dependencies: [{name: lib, version: 1.0.0, repository: 'file://../lib'}]"
    files = {
        "gitopsmith.yaml": SPEC,
        "charts/app/Chart.yaml": CHART % "app" + needs,
        "charts/app/.helmignore": "*.bak\nci/\n/docs/*.md\n",
        "charts/app/fleet.yaml": "name: other",
        "charts/app/templates/old.yaml.bak": "{{ broken",
        "charts/app/ci/values.yaml": "",
        "charts/app/docs/a.md": "",
        "charts/app/files/logo.png": b"\x00\r\n",
        "charts/lib/Chart.yaml": CHART % "lib",
        "charts/lib/templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: lib}}",
    }
    run("generate", "-f", write(tmp_path, files))
    chart = tmp_path / "deploy/bundles/p-app/p-app"
    names = ["Chart.yaml", "charts/lib/Chart.yaml", "charts/lib/templates/a.yaml", "files/logo.png"]
    assert list(tree(chart)) == sorted(names, key=lambda name: name.split("/"))
    assert tree(chart)["files/logo.png"] == b"\x00\r\n"
    assert "name: lib" in subprocess.check_output(["helm", "template", chart], text=True)


def test_only_the_files_that_git_itself_reads_are_clutter(tmp_path):
    files = {"gitopsmith.yaml": SPEC, "charts/app/Chart.yaml": CHART % "app"}
    files |= {"charts/app/.gitignore": "*.tgz", "charts/app/files/.gitconfig": "[user]"}
    run("generate", "-f", write(tmp_path, files), "--engine", "argocd")
    assert list(tree(tmp_path / "deploy/sources/charts/app")) == ["Chart.yaml", "files/.gitconfig"]


@pytest.mark.parametrize(
    ("setting", "files", "message"),
    [
        ("chart: {path: c}", {"c/a.yaml": ""}, "it has no Chart.yaml"),
        ("kustomize: k", {"k/a.yaml": ""}, "k has no kustomization.yaml"),
        ("kustomize: k", {"k/kustomization.yaml": "resources: [../../x]"}, "outside the repo"),
        ("kustomize: k", {"k/kustomization.yaml": "resources: [../base]"}, "base does not exist"),
        ("manifests: k", {"k/kustomization.yaml": ""}, "use `kustomize`"),
    ],
)
def test_a_folder_that_cannot_work_is_refused(setting, files, message):
    assert message in errors(f"services: {{app: {{{setting}}}}}", files)


def test_a_reference_inside_a_chart_is_refused_unless_it_is_meant():
    body = "services: {app: {chart: {path: c}}}"
    files = {"c/Chart.yaml": "name: c", "c/values.yaml": "a: 1\nb: << shared.port >>"}
    assert "c/values.yaml:2:1: error: references are not filled in" in errors(body, files)
    assert not warnings(f"{body}  # gitopsmith: allow-literal", files)


def test_a_local_subchart_that_needs_a_download_is_refused():
    needs = "dependencies: [{name: %s, version: 1.0.0, repository: '%s'}]"
    files = {"c/Chart.yaml": needs % ("d", "file://../d")}
    files["d/Chart.yaml"] = needs % ("db", "https://charts.example.com")
    said = errors("services: {app: {chart: {path: c}}}", files)
    assert "error: no engine fetches what d needs" in said


def test_a_kustomization_may_be_both_a_root_and_a_base(tmp_path):
    service = "{kustomize: base}, other: {kustomize: overlay}"
    files = {
        "gitopsmith.yaml": SPEC.replace("{chart: {path: charts/app}}", service),
        "base/kustomization.yml": "configMapGenerator: [{name: made}]",
        "overlay/kustomization.yaml": "resources: [../base]",
    }
    run("generate", "-f", write(tmp_path, files), "--engine", "argocd")
    for folder in ("base", "overlay"):
        command = ["kustomize", "build", tmp_path / "deploy/sources" / folder]
        assert "name: made" in subprocess.check_output(command, text=True)
