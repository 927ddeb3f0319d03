"""examples/company, on the Fleet model and on real Argo CD."""

import shutil

import pytest

from support import ROOT, edit, run
from support.deployed import ECHO, assert_deploys, from_lab, on_fleet, shown
from support.preview import refusal
from support.tools import argocd_lab

EXAMPLE = ROOT / "examples/company"
URL = "https://git.example.com/acme/gitops.git"


@pytest.fixture
def company(tmp_path):
    """Its chart also tells its values, and has no defaults to mix with them."""
    repo = shutil.copytree(EXAMPLE, tmp_path / "company")
    shutil.copytree(ECHO / "templates", repo / "charts/app/templates", dirs_exist_ok=True)
    (repo / "charts/app/values.yaml").unlink()
    return repo


def test_it_is_as_large_as_it_says_and_gives_no_warning():
    assert run("show", "-f", EXAMPLE).stderr == ""
    found = shown(EXAMPLE)
    names = {name for services in found.values() for name in services}
    tenants = {name for name in names if name.startswith("portal-")}
    assert (len(found), len(tenants), len(names) - 2 * len(tenants)) == (6, 10, 30)
    assert found["prod-eu"]["portal-initech"]["values"]["env"] == [
        {"name": "LOG_LEVEL", "value": "info"},
        {"name": "REGION", "value": "eu"},
        {"name": "PLAN", "value": "gold"},
        {"name": "SEATS", "value": "500"},
        {"name": "DATA_RESIDENCY", "value": "eu"},
    ]


def test_fleet_deploys_what_show_says(company):
    run("generate", "-f", company, "--engine", "fleet")
    wanted = shown(company, "--engine", "fleet")
    assert_deploys(on_fleet(company, list(wanted)), wanted)


def test_argocd_deploys_what_show_says_and_keeps_a_team_in_its_project(company):
    run("generate", "-f", company)
    wanted = shown(company)
    # `generate` refuses such a service, so it is moved by hand.
    edit(company / "deploy/apps/reports.yaml", "namespace: data", "namespace: shop")
    report = argocd_lab(company, URL, list(wanted), errors=True)
    refused = {"acme-reports-dev", "acme-reports-warehouse"}
    assert {name for name in report["applications"] if name in str(report["errors"])} == refused
    assert all("do not match any of the allowed destinations" in each for each in report["errors"])

    for name in refused:
        del report["applications"][name], wanted[name.rpartition("-")[2]]["reports"]
    deployed = {name: {} for name in wanted}
    for project, clusters in from_lab(report).items():
        for cluster, releases in clusters.items():
            deployed[cluster] |= releases
            teams = {each.raw["metadata"]["labels"]["team"] for each in releases.values()}
            assert teams == {"platform" if project == "acme" else project}
    assert_deploys(deployed, wanted)


def test_a_service_outside_its_teams_project_is_refused(company):
    edit(company / "teams/data/team.yaml", "  queue: {", "  queue: {namespace: shop, ")
    said = refusal(company, "generate")
    assert said.startswith("teams/data/team.yaml:")
    assert "the AppProject data does not allow the namespace shop" in said
