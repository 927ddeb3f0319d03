"""The cases and the sample on real Fleet, with a stand-in for each remote chart."""

import json
import subprocess

import pytest

from support import CASE_NAMES, ROOT, copy_case, copy_case_for_fleet, edit, run, write
from support.cases import SHOPS, TARGETS, wanted, wanted_in_shops
from support.deployed import assert_deploys, shown
from support.fleet_lab import FleetLab, deployed
from support.objects import crd

PROJECTS = {"iot": "sensors", "literals": "literals", "two-envs": "reviews", "hub-spoke": "pattern"}
OWNERS = {"shop-2": 'a: b #c "d" ${e} {{ f }}\nü'}
# The kinds that each real chart brings, and that manifests use.
KINDS = {
    "cert-manager": [("cert-manager.io", "ClusterIssuer")],
    "external-secrets": [
        ("external-secrets.io", "ClusterSecretStore"),
        ("external-secrets.io", "ExternalSecret"),
    ],
    "traefik": [("gateway.networking.k8s.io", "HTTPRoute")],
}


def stand_ins(spec, folder):
    """{Helm repo: folder}, with a chart of the same name and version for each remote one."""
    charts = [each["chart"] for services in shown(spec).values() for each in services.values()]
    remote = {(each["repo"], each["name"], each["version"]) for each in charts if "repo" in each}
    mirrors = {}
    for repo, name, version in remote:
        files = {
            f"crds/{kind}.json": json.dumps(crd(group, kind)) for group, kind in KINDS.get(name, ())
        }
        files["Chart.yaml"] = f"{{apiVersion: v2, name: {name}, version: '{version}'}}"
        files["templates/mark.yaml"] = f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}"
        chart = write(folder / "charts" / version / name, files)
        mirror = mirrors.setdefault(repo, folder / str(len(mirrors)))
        subprocess.run(["helm", "package", chart, "-d", mirror], check=True, capture_output=True)
    return mirrors


def on_real_fleet(spec, clusters, project):
    run("generate", "-f", spec, "--engine", "fleet")
    mirrors = stand_ins(spec, spec.parent / "mirrors")
    with FleetLab(spec, clusters, mirrors=mirrors) as lab:
        return deployed(lab.state, project)


def assert_charts(releases, expected, targets):
    for entry, services in expected.items():
        for service in services.values():
            found = releases[targets.get(entry, entry)][service["namespace"], service["release"]]
            if "repo" in service["chart"]:
                assert found.raw["chart"] == "{name}-{version}".format_map(service["chart"])


@pytest.mark.parametrize("name", CASE_NAMES)
def test_each_case_deploys_exactly_what_is_expected(tmp_path, name):
    spec = copy_case_for_fleet(name, tmp_path)
    if name == "iot":
        edit(spec / "gitopsmith.yaml", "oci://", "https://")  # the lab has no registry
    if name == "two-envs":
        edit(spec / "teams/core.yaml", "auto: false", "auto: true")  # paused, it is not installed
    expected = wanted(name, spec)
    clusters = sorted({TARGETS.get(entry, entry) for entry in expected})
    releases = on_real_fleet(spec, clusters, PROJECTS[name])
    assert_deploys(releases, expected, TARGETS)
    assert_charts(releases, expected, TARGETS)


def test_the_sample_deploys_what_show_says(tmp_path):
    sample = (ROOT / "sample-config.yaml").read_bytes()
    spec = write(tmp_path / "sample", {"gitopsmith.yaml": sample})
    releases, expected = (
        on_real_fleet(spec, ["dev", "prod-eu", "c-m-7x2kq9"], "sensors"),
        shown(spec),
    )
    assert_deploys(releases, expected, {"prod-us": "c-m-7x2kq9"})
    assert_charts(releases, expected, {"prod-us": "c-m-7x2kq9"})


def test_selectors_fan_out_and_live_values_stay_text(tmp_path):
    spec, clusters = copy_case("selectors", tmp_path), []
    for name, (labels, _) in SHOPS.items():
        marks = labels | ({"@example.com/owner": OWNERS[name]} if name in OWNERS else {})
        clusters.append(f"{name}:" + ",".join(f"{key}={text}" for key, text in marks.items()))
    assert_deploys(on_real_fleet(spec, clusters, "shops"), wanted_in_shops(spec, OWNERS))
