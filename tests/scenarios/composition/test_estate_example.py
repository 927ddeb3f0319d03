"""examples/estate: two Argo CD hubs with add-ons by label, and shops on Fleet."""

import shutil
from collections import Counter

import pytest

from support import ROOT, run
from support.deployed import shown
from support.tools import fleet_cluster, fleet_model

EXAMPLE = ROOT / "examples/estate"


@pytest.fixture
def estate(tmp_path):
    repo = shutil.copytree(EXAMPLE, tmp_path / "estate")
    assert run("generate", "-f", repo).stderr == ""
    return repo


def test_it_is_short_and_says_nothing_twice():
    lines = (EXAMPLE / "gitopsmith.yaml").read_text().splitlines()
    assert len(lines) < 200
    said = [line.strip() for line in lines if line.strip()]
    assert max(Counter(zip(said, said[1:], strict=False)).values()) == 1


def test_each_installation_has_its_own_folder(estate):
    bootstraps = {path.parts[-3]: path.read_text() for path in estate.glob("deploy/*/bootstrap/*")}
    assert sorted(bootstraps) == ["edge", "live", "test"]
    assert "kind: GitRepo" in bootstraps["edge"]
    assert "namespace: gitops" in bootstraps["live"]
    assert "namespace: argocd" in bootstraps["test"]


def test_a_cluster_gets_each_add_on_that_it_has_a_label_for():
    for hub, logging in ("staging", "log"), ("production", "logs"):
        (services,) = shown(EXAMPLE, "--cluster", f"{hub}+with-keda+with-traefik").values()
        assert sorted(services) == ["keda", "traefik"]
        assert list(services["traefik"]["values"]) == [logging]


def test_a_shop_gets_what_its_labels_say(estate):
    shops = {
        "plain": {},
        "aarhus": {"hardware": "pi", "wave": "1", "country": "dk"},
        "airport": {"hardware": "server", "wave": "2", "country": "se", "shop": "0412"},
    }
    clusters = [fleet_cluster(name, {"kind": "shop"} | labels) for name, labels in shops.items()]
    deployed = fleet_model(estate, clusters)
    got = {}
    for name, bundles in deployed.items():
        values = bundles["acme-till"]["values"]
        got[name] = values["memory"], values["currency"], values["image"]["tag"], "debug" in values
    assert got == {
        "plain": ("512Mi", "EUR", "1.9.0", False),
        "aarhus": ("256Mi", "DKK", "2.0.0", True),
        "airport": ("2Gi", "USD", "1.9.0", False),
    }
