"""The cases and the sample on real Fleet. Several projects share a lab, which is slow to start."""

import json
import shutil
import subprocess

import pytest

from support import CASE_NAMES, ROOT, copy_case, edit, run, write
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


def generate_into(repo, spec):
    """Generate a project into a folder of the repo that has the name of the spec's."""
    edit(spec / "gitopsmith.yaml", "project:\n", f"project:\n  path: {spec.name}\n")
    run("generate", "-f", spec, "--engine", "fleet")
    shutil.copytree(spec / spec.name, repo / spec.name)
    return f"{spec.name}/bootstrap"


def assert_charts(releases, expected, targets):
    for entry, services in expected.items():
        for service in services.values():
            found = releases[targets.get(entry, entry)][service["namespace"], service["release"]]
            if "repo" in service["chart"]:
                assert found.raw["chart"] == "{name}-{version}".format_map(service["chart"])


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    specs = [copy_case(name, folder) for name in CASE_NAMES]
    edit(folder / "iot/gitopsmith.yaml", "oci://", "https://")  # the lab has no registry
    roots = [generate_into(folder / "repo", spec) for spec in specs]
    clusters = {TARGETS.get(entry, entry) for spec in specs for entry in shown(spec)}
    mirrors = stand_ins(folder / "iot", folder / "mirrors")
    with FleetLab(folder / "repo", sorted(clusters), apply=roots, mirrors=mirrors) as lab:
        return folder, lab.state


@pytest.fixture(scope="module")
def sample_and_shops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    sample = write(
        folder / "sample", {"gitopsmith.yaml": (ROOT / "sample-config.yaml").read_bytes()}
    )
    specs = [sample, copy_case("selectors", folder)]
    roots = [generate_into(folder / "repo", spec) for spec in specs]
    clusters = ["dev", "prod-eu", "c-m-7x2kq9"]
    for name, (labels, _) in SHOPS.items():
        marks = labels | ({"@example.com/owner": OWNERS[name]} if name in OWNERS else {})
        clusters.append(f"{name}:" + ",".join(f"{key}={text}" for key, text in marks.items()))
    mirrors = stand_ins(sample, folder / "mirrors")
    with FleetLab(folder / "repo", clusters, apply=roots, mirrors=mirrors) as lab:
        return folder, lab.state


@pytest.mark.parametrize("name", CASE_NAMES)
def test_each_case_deploys_exactly_what_is_expected(cases, name):
    folder, state = cases
    releases, expected = deployed(state, PROJECTS[name]), wanted(name, folder / name)
    assert_deploys(releases, expected, TARGETS)
    assert_charts(releases, expected, TARGETS)


def test_the_sample_deploys_what_show_says(sample_and_shops):
    folder, state = sample_and_shops
    releases, expected = deployed(state, "sensors"), shown(folder / "sample")
    assert_deploys(releases, expected, {"prod-us": "c-m-7x2kq9"})
    assert_charts(releases, expected, {"prod-us": "c-m-7x2kq9"})


def test_selectors_fan_out_and_live_values_stay_text(sample_and_shops):
    folder, state = sample_and_shops
    assert_deploys(deployed(state, "shops"), wanted_in_shops(folder / "selectors", OWNERS))
