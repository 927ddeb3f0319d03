import json
import re
import subprocess

import pytest
import yaml

from gitopsmith.base.resources import TEMPLATES
from support import run, write
from support.deployed import from_lab, on_fleet
from support.editing import Repo
from support.tools import HELM, argocd_lab

CHART = TEMPLATES / "chart"
URL = "https://git.example.com/shop.git"
SPEC = f"version: 1\nproject: {{name: shop, repo: '{URL}'}}\n"
IMAGE = {"repository": "acme/app", "tag": "1"}
TEXTS = ["", "on", "1.10", "a: b #c", "x\n---\ny", "{{ a }} ${b}", "<no value>", "\x7f\x85é\"'\\"]


def helm(version, *args, values):
    command = [HELM[version] / "helm", *args, CHART, "-f", "-"]
    done = subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def objects(values, version=4, release="3.app"):
    values = {"image": IMAGE} | values
    rendered = yaml.safe_load_all(helm(version, "template", release, values=values))
    return {each["kind"]: each for each in rendered if each}


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("values", [{}, {"route": {"hostnames": ["a.example.com"]}}])
def test_it_passes_a_strict_lint(version, values):
    assert "0 chart(s) failed" in helm(version, "lint", "--strict", values=values)


@pytest.mark.parametrize("version", [3, 4])
def test_values_reach_the_container_as_they_were_given(version):
    texts = {f"T{index}": text for index, text in enumerate(TEXTS)}
    config = texts | {"BIG": 10_000_000, "on": True, "GONE": None}
    found = objects({"config": config, "args": TEXTS, "image": IMAGE | {"tag": 20240101}}, version)
    assert found["ConfigMap"]["data"] == texts | {"BIG": "10000000", "on": "true"}
    (container,) = found["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["args"] == TEXTS
    assert container["image"].endswith(":20240101")


@pytest.mark.parametrize("version", [3, 4])
def test_no_two_releases_share_a_name_or_select_each_others_pods(version):
    releases = ["web", "app", "a.b", "a-b", "3x", "app-3x", "3" * 53]
    route = {"route": {"hostnames": ["a.example.com"]}}
    rendered = {release: objects(route, version, release) for release in releases}
    for kind in ("ConfigMap", "Deployment", "Service", "HTTPRoute"):
        names = {kinds[kind]["metadata"]["name"] for kinds in rendered.values()}
        assert len(names) == len(releases)
        assert names >= {"web", "a-b"}
        assert all(re.fullmatch("[a-z][a-z0-9-]{0,62}", name) for name in names)
    pods = {
        release: kinds["Deployment"]["spec"]["template"]["metadata"]["labels"]
        for release, kinds in rendered.items()
    }
    for release, kinds in rendered.items():
        selector = kinds["Service"]["spec"]["selector"]
        assert selector == kinds["Deployment"]["spec"]["selector"]["matchLabels"]
        assert [name for name in pods if selector.items() <= pods[name].items()] == [release]


def test_a_release_that_names_no_image_does_not_run_another_one():
    with pytest.raises(AssertionError, match=r"set image\.repository"):
        objects({"image": {}})


def test_pods_restart_when_their_config_changes_and_only_then():
    first, same, other = (
        objects({"config": {"A": a}, "replicas": replicas})["Deployment"]["spec"]["template"]
        for a, replicas in [(1, 1), (1, 2), (2, 1)]
    )
    assert first == same != other


def added(root, engine, *settings):
    repo = Repo(write(root, {"gitopsmith.yaml": SPEC.replace("}", f", engine: {engine}}}")}))
    repo.edit("add", "cluster", "dev")
    repo.edit("add", "service", "web", "values.config.GREETING=${a} {{ b }}", *settings)
    return repo


def assert_runs_web(deployed):
    found = {each["kind"]: each for each in deployed["dev"]["shop", "web"].objects}
    assert found.keys() >= {"ConfigMap", "Deployment", "Service"}
    assert found["ConfigMap"]["data"] == {"GREETING": "${a} {{ b }}"}


def test_fleet_deploys_an_added_service_to_an_added_cluster(tmp_path):
    assert_runs_web(on_fleet(added(tmp_path, "fleet").root, ["dev"]))


def test_argo_cd_deploys_it_and_a_restricted_namespace_accepts_it(tmp_path):
    repo = added(tmp_path, "argocd", "values.healthPath=/", "values.envFromSecret=web")
    write(tmp_path, {"all.yaml": run("render", "--cluster", "dev", "-f", repo.spec).stdout})
    label = "pod-security.kubernetes.io/warn=restricted"
    script = (
        f"kubectl create namespace shop && kubectl label namespace shop {label} && "
        "kubectl apply -n shop --validate=strict --warnings-as-errors -f all.yaml"
    )
    report = argocd_lab(tmp_path, URL, ["dev"], "--exec", script)
    assert_runs_web(from_lab(report)["shop"])
    assert "deployment.apps/web created" in report["stderr"], json.dumps(report["errors"])
